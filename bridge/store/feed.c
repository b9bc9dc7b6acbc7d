#include "bridge/store/feed.h"

#include "bridge/match/pattern.h"
#include "bridge/store/feed_private.h"
#include "bridge/store/revocations.h"

static void destroy(struct refcount *refcount)
{
    struct feed *feed = CONTAINER_OF(refcount, struct feed, refcount);
    assert(list_is_empty(&feed->watchers));
    if (feed->revocations != NULL)
        revocations_release(feed->revocations);
    history_clear(&feed->history);
    examples_free(&feed->examples);
    checkpoints_free(&feed->checkpoints);
    pthread_rwlock_destroy(&feed->lock);
    pthread_mutex_destroy(&feed->unknown_lock);
    refcount_release(&feed->owner->refcount);
    free(feed);
}

struct feed *feed_new(struct settings *owner, const struct feed_settings *settings)
{
    struct feed *feed = memory_zeroed(sizeof *feed);
    refcount_init(&feed->refcount, destroy);
    refcount_retain(&owner->refcount);
    feed->owner = owner;
    feed->settings = settings;
    feed->history.keeps_values = settings->last_value;
    feed->history.values_limit = settings->last_value_size;
    list_init(&feed->watchers);
    examples_init(&feed->examples);
    pthread_mutex_init(&feed->unknown_lock, NULL);

    /* Otherwise workers whose reads overlap could starve the broker's thread. */
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&feed->lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    return feed;
}

void feed_retain(struct feed *feed)
{
    refcount_retain(&feed->refcount);
}

void feed_release(struct feed *feed)
{
    refcount_release(&feed->refcount);
}

const struct feed_settings *feed_settings(const struct feed *feed)
{
    return feed->settings;
}

void feed_fill_revocations(struct feed *feed, struct revocations *list)
{
    revocations_retain(list);
    revocations_attach(list, feed);
    feed->revocations = list;
    feed->history.values_limit += REVOCATIONS_SPARE_BYTES;
}

struct revocations *feed_revocations(struct feed *feed)
{
    return feed->revocations;
}

struct feed_counters *feed_counters(struct feed *feed)
{
    return &feed->counters;
}

struct examples *feed_examples(struct feed *feed)
{
    return &feed->examples;
}

void feed_count_message(struct feed *feed, const struct entry *entry)
{
    feed->counters.messages_in++;
    if (entry->too_large) {
        feed->counters.too_large++;
    } else if (entry->is_unreadable || entry->has_no_key) {
        examples_keep(&feed->examples, EXAMPLE_UNREADABLE, entry);
        feed->counters.unreadable++;
    }
    if (entry->missing_word > 0) {
        examples_keep(&feed->examples, EXAMPLE_MISSING_WORD, entry);
        feed->counters.missing_words++;
    }
}

bool feed_is_caught_up(struct feed *feed)
{
    pthread_rwlock_rdlock(&feed->lock);
    bool caught_up = feed->caught_up;
    pthread_rwlock_unlock(&feed->lock);
    return caught_up;
}

void feed_note_tried(struct feed *feed)
{
    feed->was_tried = true;
}

bool feed_was_tried(const struct feed *feed)
{
    return feed->was_tried;
}

uint64_t feed_request_end_search(struct feed *feed, uint64_t epoch, uint64_t offset)
{
    feed_assert_locked(feed);
    /* One search decides all positions of another epoch. */
    struct unknown_position asked = {.epoch = epoch, .offset = epoch == feed->epoch ? offset : 0};
    pthread_mutex_lock(&feed->unknown_lock);
    for (size_t i = 0; i < UNKNOWN_POSITIONS_MAX && i < feed->unknown_count; i++)
        if (feed->unknown[i].epoch == asked.epoch && feed->unknown[i].offset == asked.offset)
            asked.search = feed->unknown[i].search;
    if (asked.search == 0) {
        if (!atomic_exchange(&feed->end_wanted, true) && feed->wake_writer != NULL)
            feed->wake_writer(feed->writer);
        asked.search = feed->searches_begun + 1;
        feed->unknown[feed->unknown_count++ % UNKNOWN_POSITIONS_MAX] = asked;
    }
    pthread_mutex_unlock(&feed->unknown_lock);
    return asked.search;
}

void feed_report(struct feed *feed, struct feed_report *report)
{
    const struct history *history = &feed->history;
    pthread_rwlock_rdlock(&feed->lock);
    *report = (struct feed_report){
        .state = feed->state,
        .history_bytes = history->bytes,
        .history_messages = history->end - history->first,
        .value_bytes = history->values.bytes,
        .value_count = history->values.count,
        .stale_count = history->coverage.stale_count,
        .is_partial = history->keeps_values && history_is_partial(history),
        .head = history->head,
    };
    memcpy(report->trouble, feed->trouble, sizeof report->trouble);
    if (history->first < history->end) {
        report->oldest_ms = history_at(history, history->first)->entry->arrived_ms;
        const struct entry *newest = history_at(history, history->end - 1)->entry;
        report->newest_ms = newest->arrived_ms;
        report->is_newest_refilled = newest->is_refilled;
    }
    pthread_rwlock_unlock(&feed->lock);
}

static struct entry *find_newest_match(const struct history *history, struct slice pattern)
{
    for (uint64_t index = history->end; index-- > history->first;) {
        const struct history_slot *slot = history_at(history, index);
        if (slot->forward == 0 && pattern_matches(pattern, slot->entry->key))
            return slot->entry;
    }
    for (size_t i = history->values.end; i-- > history->values.first;) {
        struct entry *entry = history->values.items[i].entry;
        if (entry != NULL && pattern_matches(pattern, entry->key))
            return entry;
    }
    return NULL;
}

struct entry *feed_newest_match(struct feed *feed, struct slice pattern)
{
    pthread_rwlock_rdlock(&feed->lock);
    struct entry *entry = find_newest_match(&feed->history, pattern);
    if (entry != NULL)
        refcount_retain(&entry->refcount);
    pthread_rwlock_unlock(&feed->lock);
    return entry;
}

void feed_watch(struct feed *feed, struct feed_watcher *watcher)
{
    list_init(&watcher->link);
    pthread_rwlock_wrlock(&feed->lock);
    watcher->seen = feed->history.end;
    list_append(&feed->watchers, &watcher->link);
    pthread_rwlock_unlock(&feed->lock);
}

void feed_unwatch(struct feed *feed, struct feed_watcher *watcher)
{
    pthread_rwlock_wrlock(&feed->lock);
    list_remove(&watcher->link);
    pthread_rwlock_unlock(&feed->lock);
}
