/* One pass over what a feed needs in the broker: its queue, its exchanges and their bindings. It
 * has a channel to itself, since a refusal closes that. Thread: the link's. */
#pragma once

#include "amqp/channel.h"
#include "amqp/layout.h"

struct topology {
    struct link *link;
    const struct feed_settings *feed;
    const struct layout *layout;

    /* `code` is 0 for success, or else the broker's. */
    void (*done)(struct topology *topology, unsigned code, const char *text);

    struct channel *channel; /* not NULL while a pass runs */
    bool has_queue, is_creating;
};

/* False when the connection has no channel left. */
bool topology_start(struct topology *topology);
