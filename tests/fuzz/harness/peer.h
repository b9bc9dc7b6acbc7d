/* The client at the far end of one protocol's session, in a world of its own. The target gives the
 * carrier, which checks what the client is sent, and sets `has_ended` in its `end`. */
#pragma once

#include "http/session/session.h"
#include "tests/fuzz/harness/world.h"

extern struct peer {
    struct world world;
    struct carrier carrier;
    struct session *session;
    bool is_awake, has_ended;
} peer;

/* It supplies the carrier's `wake` and `pause`. */
void peer_open(const struct protocol *protocol, struct carrier carrier);

/* Gives the protocol one message, and takes all the output that follows. */
void peer_send(struct slice message);

void peer_close(void);
