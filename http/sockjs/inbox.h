/* A client's messages that its protocol has not yet taken. They arrive in arrays, and the protocol
 * may pause or end after any of them. Thread: the session's worker's. */
#pragma once

#include "http/session/session.h"

/* A zeroed one is empty. */
struct sockjs_inbox {
    struct buffer messages; /* as sockjs_read_messages appends them */
    size_t taken;
    bool is_paused, is_ended;
};

/* Hands over a bounded amount, so that no client holds up its worker. True if it should be called
 * again. */
bool sockjs_inbox_deliver(struct sockjs_inbox *inbox, struct session *session);

/* The bytes of the messages that have not been handed over. */
static inline size_t sockjs_inbox_waiting(const struct sockjs_inbox *inbox)
{
    return inbox->messages.len - inbox->taken;
}

/* The memory of the inbox and of what the protocol holds. */
size_t sockjs_inbox_held(const struct sockjs_inbox *inbox, struct session *session);
