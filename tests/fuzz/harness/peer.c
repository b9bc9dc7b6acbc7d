#include "tests/fuzz/harness/peer.h"

#include "bridge/util/memory.h"
#include "tests/fuzz/harness/fuzz.h"

struct peer peer;

static void pause_input(struct session *session, bool paused)
{
    (void)session;
    require(!paused); /* no keys are fetched here */
}

static void wake(struct session *session)
{
    (void)session;
    peer.is_awake = true;
}

void peer_open(const struct protocol *protocol, struct carrier carrier)
{
    carrier.wake = wake;
    carrier.pause = pause_input;
    peer = (struct peer){.carrier = carrier, .session = memory_zeroed(protocol->size)};
    world_open(&peer.world);
    *peer.session = (struct session){.protocol = protocol, .carrier = &peer.carrier};
    world_add_client(&peer.world, &peer.session->client, &protocol->kind);
    protocol->open(peer.session);
}

void peer_send(struct slice message)
{
    const struct protocol *protocol = peer.session->protocol;
    struct output out = {0};
    protocol->message(peer.session, message, false);
    for (world_settle(&peer.world); peer.is_awake && !peer.has_ended; world_settle(&peer.world)) {
        peer.is_awake = false;
        if (protocol->fill(peer.session, &out, 300))
            peer.is_awake = true;
        output_clear(&out);
    }
    output_free(&out);
}

void peer_close(void)
{
    session_close(peer.session, CLOSE_DONE);
    world_close(&peer.world);
}
