/* `publish` and `send`. Each waits in the session's outbox for the broker's confirm, or for the
 * reply if it has a `replyAddress`. */
#pragma once

#include "http/vertx/session.h"

bool vertx_send(struct vertx_session *session, const struct vertx_frame *frame,
                struct refusal *why);

/* Appends replies and queues errors, as a protocol's `fill`. */
bool vertx_sends_fill(struct vertx_session *session, struct output *out, size_t limit);
