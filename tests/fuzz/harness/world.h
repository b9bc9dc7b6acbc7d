/* A node without sockets, made afresh for each input: one worker, a user, and a stand-in broker.
 *
 *   m       public, with last values, the header `region`, and a history with a hole and a floor
 *   orders  on amq.topic; the user may read user.{sub}.# and publish cmd.#
 *   jobs    a work feed, which hands each subscriber three messages
 *   late    has not caught up */
#pragma once

#include "http/client/client.h"

enum {
    WORLD_EPOCH = 0xe,
    WORLD_HEAD = 0x20, /* of m */
};

struct world {
    struct server server;
    struct broker_api broker_api;
    struct worker *worker;
    struct feed_set *feed_set;
    uint64_t next_offset, last_tag;
};

/* The same for every world. */
struct settings *world_settings(void);

void world_open(struct world *world);

/* Its user's `sub` is "ann". */
void world_add_client(struct world *world, struct client *client, const struct client_kind *kind);

/* Turns the worker until nothing is left to do at present. */
void world_settle(struct world *world);

/* Dismisses the clients that are left, which must then close. */
void world_close(struct world *world);
