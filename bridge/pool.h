/* The memory that clients make a node hold: subscriptions, unfinished input and unsent output.
 * Each holder has a small share for free, and draws the rest from one pool of max_client_memory
 * bytes. So greedy clients can use up the pool, and still not shut out ordinary ones. Thread: any.
 */
#pragma once

#include "bridge/refusal.h"
#include "bridge/settings.h"

enum {
    POOL_SHARE = 16 << 10
};

/* The holder now needs `bytes` in all. `*drawn` is its account, which starts at 0. False, and
 * nothing changes, if that is more than before and the pool cannot give it. */
bool pool_hold(const struct settings *settings, size_t *drawn, size_t bytes);
void pool_release(size_t *drawn);

/* For after a failed pool_hold. Returns false. */
bool pool_refuse(struct refusal *why);

/* How much to put into one write: `usual`, or what fits a share while the pool is low. */
size_t pool_batch(const struct settings *settings, size_t usual);

size_t pool_drawn(void);
