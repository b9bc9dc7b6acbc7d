/* The inside of a feed, which only bridge/ may include. */
#pragma once

#include <assert.h>
#include <pthread.h>

#include "bridge/store/checkpoints.h"
#include "bridge/store/feed.h"
#include "bridge/store/history.h"
#include "bridge/util/list.h"

/* A worker that is woken when the feed changes. */
struct feed_watcher {
    struct list link;
    void (*wake)(void *context); /* any thread, under the feed's lock: only signal */
    void *context;
    _Atomic uint64_t seen; /* the history's index up to which it has looked; see feed_commit */
};

/* A position that a cursor named before the history had it, and the end search that decides. */
struct unknown_position {
    uint64_t epoch, offset, search;
};

enum {
    UNKNOWN_POSITIONS_MAX = 256
};

struct feed {
    struct refcount refcount;
    struct settings *owner; /* keeps `settings` alive */
    const struct feed_settings *settings;
    struct feed_counters counters;
    struct revocations *revocations; /* NULL unless this feed fills that list */
    struct examples examples;
    atomic_bool was_tried;
    _Atomic uint64_t version; /* rises at every commit that changed something */

    /* The last few unknown positions are remembered, since a poller asks anew with each poll. */
    atomic_bool end_wanted;
    pthread_mutex_t unknown_lock; /* taken inside `lock` */
    struct unknown_position unknown[UNKNOWN_POSITIONS_MAX];
    uint64_t unknown_count;

    struct checkpoints checkpoints; /* in stream mode */
    size_t reserved;                /* see feed_reserve */

    pthread_rwlock_t lock; /* guards the rest */
    struct history history;
    enum feed_state state;
    char trouble[256];
    bool caught_up;
    uint64_t epoch;
    uint64_t restarts, offset_reuses, searches_begun, searches_done;
    bool changed;
    struct list watchers;
    void (*wake_writer)(void *context);
    void *writer;
};

/* Taking the write lock fails while any thread holds the lock, so this costs one failed attempt. */
static inline void feed_assert_locked(struct feed *feed)
{
    int status = pthread_rwlock_trywrlock(&feed->lock);
    assert(status != 0);
}

void feed_watch(struct feed *feed, struct feed_watcher *watcher);
void feed_unwatch(struct feed *feed, struct feed_watcher *watcher);

/* Asks the writer to search for the stream's end, unless that has been asked for this position.
 * The search is over when `searches_done` reaches the result. The caller holds the lock. */
uint64_t feed_request_end_search(struct feed *feed, uint64_t epoch, uint64_t offset);
