/* SEND. Each waits in the session's outbox for the broker's confirm, or for the reply if it has a
 * `/temp-queue/` reply-to, and then until the client has been told. */
#pragma once

#include "http/stomp/session.h"

bool stomp_send(struct stomp_session *session, const struct stomp_frame *frame,
                struct refusal *why);

/* Appends receipts and replies, as a protocol's `fill`. A SEND that failed ends the session. */
bool stomp_sends_fill(struct stomp_session *session, struct output *out, size_t limit);
