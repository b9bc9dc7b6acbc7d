/* One snapshot of the settings, with the running feed for each configured one. Immutable, and
 * shared by all threads; a reload makes a new set that takes over the feeds that did not change. */
#pragma once

#include "bridge/config/settings.h"

struct configured_feed {
    const struct feed_settings *settings; /* current; use these for access rules */
    struct feed *feed;
};

struct feed_set {
    struct refcount refcount;
    struct settings *settings;
    struct configured_feed *feeds; /* sorted by name */
    size_t feed_count;
    struct revocations *revocations; /* borrowed from its feed; NULL without that setting */
};

/* Takes its own reference to `settings`. `previous` may be NULL. */
struct feed_set *feed_set_new(struct settings *settings, const struct feed_set *previous);

/* A set of nothing but the feed that `revocations` names, which must be set. */
struct feed_set *feed_set_new_for_revocations(struct settings *settings);

/* NULL when there is no such feed. */
const struct configured_feed *feed_set_find(const struct feed_set *feed_set, struct slice name);

/* Whether every feed has caught up or been reported down. */
bool feed_set_has_started(const struct feed_set *feed_set);

/* Whether every feed has been tried (see feed_note_tried). Once true, it stays so, whatever outages
 * and reloads follow. */
bool feed_set_was_tried(const struct feed_set *feed_set);

/* False while there is a list of revocations that cannot be used. */
bool feed_set_knows_revocations(const struct feed_set *feed_set);
