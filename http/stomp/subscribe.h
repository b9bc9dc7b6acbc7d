/* A session's subscriptions: SUBSCRIBE, UNSUBSCRIBE, ACK and NACK, and what they are owed. */
#pragma once

#include "http/stomp/session.h"

/* Each sends the frame's receipt, now or once the frame has taken effect. */
bool stomp_subscribe(struct stomp_session *session, const struct stomp_frame *frame,
                     struct refusal *why);
bool stomp_unsubscribe(struct stomp_session *session, const struct stomp_frame *frame,
                       struct refusal *why);
bool stomp_settle(struct stomp_session *session, const struct stomp_frame *frame,
                  struct refusal *why); /* ACK and NACK */

/* As stomp_session_fill. A gap, or the loss of a grant, ends the session. */
bool stomp_subscriptions_fill(struct stomp_session *session, struct output *out, size_t limit);

void stomp_subscriptions_close(struct stomp_session *session);
