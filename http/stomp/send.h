/* SEND. Each waits in session->sending for the broker's confirm, or with a `/temp-queue/` reply-to
 * for the reply, and then in session->answered until the client is told. */
#pragma once

#include "http/stomp/session.h"

enum {
    STOMP_SENDS_MAX = 10000,  /* of which the client has not been told */
    STOMP_REQUESTS_MAX = 100, /* the same, for those whose reply must be kept meanwhile */
};

bool stomp_send(struct stomp_session *session, const struct stomp_frame *frame,
                struct refusal *why);

/* As stomp_session_fill. A SEND that failed ends the session. */
bool stomp_sends_fill(struct stomp_session *session, struct output *out, size_t limit);

/* What has been handed to the broker's thread is still published. */
void stomp_sends_close(struct stomp_session *session);
