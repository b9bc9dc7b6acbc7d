#include "bridge/store/feed_writer.h"

#include <stdio.h>

#include "bridge/store/feed_private.h"
#include "bridge/store/revocations.h"
#include "bridge/store/value_recovery.h"
#include "bridge/util/log.h"

/* How far the history may outgrow its bound to keep what a busy worker has not looked at yet. */
enum {
    UNSEEN_BYTES_MAX = 32 << 20
};

static void begin_change(struct feed *feed)
{
    pthread_rwlock_wrlock(&feed->lock);
    feed->changed = true;
}

/* Takes the write lock. The first record after a restart sets where the history begins. */
static void begin_record(struct feed *feed, uint64_t offset)
{
    begin_change(feed);
    if (feed->history.has_begun)
        return;
    value_recovery_begin(&feed->history, offset);
    bool has_all = feed->settings->mode == FEED_STREAM && offset == 0 && feed->offset_reuses == 0;
    feed->history.missing_until_ms = has_all ? INT64_MIN : NEVER;
}

/* This thread is the only writer of the history, so it needs no lock to read that. */
static void reconcile_revocations(struct feed *feed)
{
    size_t lost = revocations_reconcile(feed->revocations, feed, &feed->history);
    if (lost > 0)
        log_line(LOG_LEVEL_ERROR,
                 "feed %s: its stream lacks %zu revocations that this node knows. They stay in "
                 "force, and are published again. Repeat any that were made in the meantime",
                 feed->settings->name, lost);
}

void feed_note_epoch(struct feed *feed, uint64_t epoch)
{
    if (feed->revocations != NULL)
        revocations_note_epoch(feed->revocations, feed, epoch);
}

void feed_add_checkpoint(struct feed *feed, uint64_t offset, uint32_t checksum)
{
    checkpoints_add(&feed->checkpoints, offset, checksum);
}

void feed_reserve(struct feed *feed, size_t bytes)
{
    feed->reserved = bytes;
}

void feed_append(struct feed *feed, struct entry *entry, uint64_t offset)
{
    entry->offset = offset;
    entry->is_refilled = !feed->caught_up && feed->settings->mode == FEED_STREAM;
    if (entry->is_refilled)
        feed->counters.refilled++;
    feed_count_message(feed, entry);
    if (feed->revocations != NULL)
        revocations_note_entry(feed->revocations, feed, entry);
    struct entry *move = entry->previous_key.len > 0 ? entry_new_move(feed->settings, entry) : NULL;
    begin_record(feed, offset);
    bool is_lost = entry_is_lost(entry);
    if (move != NULL)
        history_append(&feed->history, move, !feed->caught_up);
    history_append(&feed->history, entry, !feed->caught_up);
    if (is_lost)
        value_recovery_lose_newest(&feed->history);
    pthread_rwlock_unlock(&feed->lock);
}

void feed_skip(struct feed *feed, uint64_t offset)
{
    begin_record(feed, offset);
    feed->history.head = offset + 1;
    pthread_rwlock_unlock(&feed->lock);
}

void feed_restore_value(struct feed *feed, struct last_value copy)
{
    copy.entry->offset = copy.offset;
    copy.entry->is_refilled = true;
    begin_record(feed, copy.copy_offset);
    value_recovery_restore(&feed->history, copy);
    pthread_rwlock_unlock(&feed->lock);
    if (feed->revocations != NULL) {
        const struct history_key *key = history_find_key(&feed->history, copy.entry->key);
        if (key != NULL && key->value == copy.entry)
            revocations_note_entry(feed->revocations, feed, copy.entry);
    }
    refcount_release(&copy.entry->refcount);
}

void feed_note_unusable_value(struct feed *feed, uint64_t offset)
{
    begin_change(feed);
    value_recovery_note_unusable(&feed->history, offset);
    pthread_rwlock_unlock(&feed->lock);
}

uint64_t feed_values_complete_from(struct feed *feed)
{
    pthread_rwlock_wrlock(&feed->lock);
    last_values_sort(&feed->history.values);
    pthread_rwlock_unlock(&feed->lock);

    /* This thread is the only writer, so the long part needs no lock. */
    return value_recovery_complete_from(&feed->history);
}

void feed_confirm_values(struct feed *feed, uint64_t complete_from, bool is_presumed)
{
    size_t count = feed->history.values.count;
    begin_change(feed);
    if (!is_presumed || feed->history.coverage.stale_count == 0)
        value_recovery_confirm(&feed->history, complete_from);
    pthread_rwlock_unlock(&feed->lock);
    if (feed->revocations != NULL && feed->caught_up && feed->history.values.count != count)
        reconcile_revocations(feed);
}

void feed_restart(struct feed *feed, bool offsets_reused)
{
    if (feed->revocations != NULL)
        revocations_note_restart(feed->revocations, feed, offsets_reused);
    begin_change(feed);
    if (offsets_reused)
        history_clear(&feed->history);
    else
        value_recovery_keep_values(&feed->history);
    if (feed->settings->mode == FEED_STREAM)
        checkpoints_reset(&feed->checkpoints, feed->settings->history_size);
    feed->reserved = 0;
    feed->caught_up = false;
    feed->unknown_count = 0;
    feed->restarts++;
    feed->offset_reuses += offsets_reused;
    pthread_rwlock_unlock(&feed->lock);
}

uint64_t feed_restart_queue(struct feed *feed)
{
    bool has_run = feed->history.has_begun;
    uint64_t missed = feed->history.head;
    feed_restart(feed, false);
    if (!has_run || !feed->settings->last_value)
        return 0;

    /* One offset is left out, and stands for all that was missed. */
    feed_skip(feed, missed + 1);
    return missed + 2;
}

void feed_mark_up(struct feed *feed, uint64_t epoch)
{
    begin_record(feed, 0);
    last_values_sort(&feed->history.values);
    if (feed->revocations != NULL)
        reconcile_revocations(feed);
    feed->state = FEED_UP;
    feed->trouble[0] = '\0';
    feed->caught_up = true;
    feed->epoch = epoch;
    pthread_rwlock_unlock(&feed->lock);
}

void feed_mark_down(struct feed *feed, const char *trouble)
{
    begin_change(feed);
    feed->state = FEED_DOWN;
    (void)snprintf(feed->trouble, sizeof feed->trouble, "%s", trouble);
    pthread_rwlock_unlock(&feed->lock);
}

static uint64_t first_unseen(const struct feed *feed)
{
    uint64_t first = feed->history.end;
    if (!feed->caught_up)
        return first;
    LIST_EACH (link, &feed->watchers) {
        uint64_t seen = CONTAINER_OF(link, struct feed_watcher, link)->seen;
        first = seen < first ? seen : first;
    }
    return first;
}

static void evict_messages(struct feed *feed, int64_t now_ms)
{
    struct history *history = &feed->history;
    const struct feed_settings *settings = feed->settings;
    uint64_t unseen = first_unseen(feed);
    history_release_replaced(history, unseen);
    while (history->first < history->end) {
        size_t slack = history->first >= unseen ? UNSEEN_BYTES_MAX : 0;
        bool is_newest = history_at(history, history->first)->offset ==
                         history_at(history, history->end - 1)->offset;
        bool over_size =
            history->bytes + feed->reserved > settings->history_size + slack && !is_newest;
        bool over_age = slack == 0 && history_at(history, history->first)->entry->arrived_ms <
                                          now_ms - settings->history_time_ms;
        if (!over_size && !over_age)
            break;

        /* What a refill has no room for is appended before its time is known, with an early one. */
        bool is_undated = over_size && history_at(history, history->first)->is_refill;
        history_drop_oldest_message(history);
        if (is_undated)
            history->missing_until_ms = NEVER;
    }
}

void feed_commit(struct feed *feed, int64_t now_ms)
{
    pthread_rwlock_wrlock(&feed->lock);
    evict_messages(feed, now_ms);
    if (feed->caught_up && feed->history.missing_until_ms == NEVER)
        feed->history.missing_until_ms = now_ms;
    history_trim_values(&feed->history);
    size_t dropped = feed->history.values_dropped;
    feed->history.values_dropped = 0;
    bool changed = feed->changed;
    feed->changed = false;
    feed->version += changed;
    pthread_rwlock_unlock(&feed->lock);

    /* Under the read lock, so that a worker that runs at once does not find the feed locked. */
    if (changed) {
        pthread_rwlock_rdlock(&feed->lock);
        LIST_EACH (link, &feed->watchers) {
            struct feed_watcher *watcher = CONTAINER_OF(link, struct feed_watcher, link);
            watcher->wake(watcher->context);
        }
        pthread_rwlock_unlock(&feed->lock);
    }
    if (dropped > 0 && feed->revocations != NULL) {
        revocations_note_overflow(feed->revocations, feed);
        log_line(LOG_LEVEL_ERROR,
                 "feed %s: there is no room for more revocations, so nobody gets into a private "
                 "feed; raise last_value_size and reload",
                 feed->settings->name);
    }
    if (dropped > 0) {
        feed->counters.values_dropped += dropped;
        log_line(LOG_LEVEL_WARNING,
                 "feed %s: last values are past last_value_size, so some were dropped (%ju so far) "
                 "and snapshots are partial; raise it, or delete keys with empty bodies",
                 feed->settings->name, (uintmax_t)atomic_load(&feed->counters.values_dropped));
    }
}

void feed_on_end_search_wanted(struct feed *feed, void (*wake)(void *context), void *context)
{
    pthread_rwlock_wrlock(&feed->lock);
    feed->wake_writer = wake;
    feed->writer = context;
    pthread_rwlock_unlock(&feed->lock);
}

bool feed_wants_end_search(const struct feed *feed)
{
    return feed->end_wanted;
}

uint64_t feed_begin_end_search(struct feed *feed)
{
    pthread_rwlock_wrlock(&feed->lock);
    feed->end_wanted = false;
    uint64_t search = ++feed->searches_begun;
    pthread_rwlock_unlock(&feed->lock);
    return search;
}

void feed_finish_end_search(struct feed *feed, uint64_t search)
{
    begin_change(feed);
    if (search > feed->searches_done)
        feed->searches_done = search;
    pthread_rwlock_unlock(&feed->lock);
}

size_t feed_values_to_carry(struct feed *feed, uint64_t from, uint64_t before,
                            struct last_value *due, size_t room, uint64_t *as_of)
{
    const struct last_values *values = &feed->history.values;
    size_t count = 0;
    pthread_rwlock_rdlock(&feed->lock);
    for (size_t i = last_values_seek(values, from);
         i < values->end && values->items[i].offset < before && count < room; i++) {
        const struct last_value *value = &values->items[i];
        if (value->entry == NULL || value->copy_offset >= before)
            continue;
        refcount_retain(&value->entry->refcount);
        due[count++] = *value;
    }
    *as_of = feed->history.head;
    pthread_rwlock_unlock(&feed->lock);
    return count;
}
