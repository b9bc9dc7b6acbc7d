/* What a session's subscriptions are owed, as MESSAGE, RECEIPT and ERROR frames. */
#pragma once

#include "http/stomp/session.h"

/* As stomp_session_fill. A gap, or the loss of a grant, ends the session. */
bool stomp_delivery_fill(struct stomp_session *session, struct output *out, size_t limit);
