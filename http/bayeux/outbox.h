/* A session's publishes. A publish is answered when the broker has confirmed it. A request, which
 * goes to /service/FEED/…, is answered at once, because clients wait only seconds for that; its
 * outcome follows among the events. Thread: the session's worker's. */
#pragma once

#include "http/bayeux/session.h"

enum {
    BAYEUX_PUBLISHES_MAX = 2000
};

void bayeux_outbox_open(struct bayeux_session *session);
void bayeux_outbox_add(struct bayeux_session *session, struct bayeux_message *message);

/* Appends the outcomes that are ready, as part of this batch, until `out` has `limit` bytes. */
void bayeux_outbox_read(struct bayeux_session *session, struct output *out, size_t limit,
                        uint64_t batch);

/* The client says that it has this batch, so the outcomes in it go, even if a late connect has had
 * them sent again. */
void bayeux_outbox_drop_received(struct bayeux_session *session, uint64_t batch);

/* The client has the batches up to this one, and needs the outcomes in later ones again. */
void bayeux_outbox_acknowledge(struct bayeux_session *session, uint64_t received);
