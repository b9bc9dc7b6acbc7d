#include "bridge/store/feed_set.h"

#include "bridge/store/feed.h"
#include "bridge/store/revocations.h"
#include "bridge/util/list.h"
#include "bridge/util/memory.h"

static void destroy(struct refcount *refcount)
{
    struct feed_set *feed_set = CONTAINER_OF(refcount, struct feed_set, refcount);
    for (size_t i = 0; i < feed_set->feed_count; i++)
        feed_release(feed_set->feeds[i].feed);
    refcount_release(&feed_set->settings->refcount);
    free(feed_set->feeds);
    free(feed_set);
}

static int compare_name(const void *name, const void *feed)
{
    return slice_compare(*(const struct slice *)name,
                         slice_of(((const struct configured_feed *)feed)->settings->name));
}

static int by_name(const void *a, const void *b)
{
    struct slice name = slice_of(((const struct configured_feed *)a)->settings->name);
    return compare_name(&name, b);
}

static struct feed *take_over(const struct feed_set *previous, const struct feed_settings *settings)
{
    const struct configured_feed *old = feed_set_find(previous, slice_of(settings->name));
    if (old == NULL || !settings_same_source(old->settings, settings))
        return NULL;
    feed_retain(old->feed);
    return old->feed;
}

/* A feed that replaces one of the same name inherits its list, which so stays in force. */
static struct feed *make_feed(struct settings *owner, const struct feed_settings *settings,
                              const struct feed_set *previous)
{
    struct feed *feed = feed_new(owner, settings);
    if (!settings->is_revocations)
        return feed;
    if (previous && slice_is(slice_of(previous->settings->auth.revocations), settings->name)) {
        feed_fill_revocations(feed, previous->revocations);
    } else {
        struct revocations *list = revocations_new();
        feed_fill_revocations(feed, list);
        revocations_release(list);
    }
    return feed;
}

static struct feed_set *make_set(struct settings *settings, const struct feed_settings *feeds,
                                 size_t count, const struct feed_set *previous)
{
    struct feed_set *feed_set = memory_zeroed(sizeof *feed_set);
    refcount_init(&feed_set->refcount, destroy);
    refcount_retain(&settings->refcount);
    feed_set->settings = settings;
    feed_set->feed_count = count;
    feed_set->feeds = memory_zeroed(count * sizeof *feed_set->feeds);
    bool keeps_feeds = previous != NULL && settings_can_keep_feeds(previous->settings, settings);
    bool was_tried = previous != NULL && feed_set_was_tried(previous);
    for (size_t i = 0; i < count; i++) {
        struct feed *feed = keeps_feeds ? take_over(previous, &feeds[i]) : NULL;
        if (feed == NULL)
            feed = make_feed(settings, &feeds[i], previous);
        if (was_tried)
            feed_note_tried(feed);
        if (feeds[i].is_revocations)
            feed_set->revocations = feed_revocations(feed);
        feed_set->feeds[i] = (struct configured_feed){&feeds[i], feed};
    }
    qsort(feed_set->feeds, count, sizeof *feed_set->feeds, by_name);
    return feed_set;
}

struct feed_set *feed_set_new(struct settings *settings, const struct feed_set *previous)
{
    return make_set(settings, settings->feeds, settings->feed_count, previous);
}

struct feed_set *feed_set_new_for_revocations(struct settings *settings)
{
    const struct feed_settings *feed = settings->feeds;
    while (!feed->is_revocations)
        feed++;
    return make_set(settings, feed, 1, NULL);
}

const struct configured_feed *feed_set_find(const struct feed_set *feed_set, struct slice name)
{
    return bsearch(&name, feed_set->feeds, feed_set->feed_count, sizeof *feed_set->feeds,
                   compare_name);
}

bool feed_set_has_started(const struct feed_set *feed_set)
{
    for (size_t i = 0; i < feed_set->feed_count; i++) {
        struct feed_report report;
        feed_report(feed_set->feeds[i].feed, &report);
        if (report.state == FEED_STARTING)
            return false;
    }
    return true;
}

bool feed_set_was_tried(const struct feed_set *feed_set)
{
    for (size_t i = 0; i < feed_set->feed_count; i++)
        if (!feed_was_tried(feed_set->feeds[i].feed))
            return false;
    return true;
}

bool feed_set_knows_revocations(const struct feed_set *feed_set)
{
    struct revocations_report report = {.is_usable = true};
    if (feed_set->revocations != NULL)
        revocations_report(feed_set->revocations, &report);
    return report.is_usable;
}
