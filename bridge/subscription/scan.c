#include "bridge/subscription/scan.h"

#include "bridge/match/match_bitset.h"

enum {
    /* How many messages one call looks at. Once a turn of the event loop has reached its limit,
     * calls get the minimum: a thousand subscriptions cannot hold up the worker, and each makes
     * progress. */
    EXAMINED_MAX = 8192,
    EXAMINED_MIN = 128,
    TURN_EXAMINED_MAX = 16 * EXAMINED_MAX,
    EFFORT_EACH = 16, /* steps of matching that count as one more message */

    PICKED_MAX = SUBSCRIPTION_TOPICS_MAX, /* by following chains */
};

struct picks {
    size_t count;
    uint64_t indexes[PICKED_MAX];
};

/* Consecutive messages often have the same key, so the last result is remembered. */
struct matcher {
    const struct filter *filter;
    const struct history_key *key;
    bool key_matches;
};

static bool matches_key(struct matcher *matcher, const struct history_slot *slot)
{
    if (slot->key != matcher->key) {
        matcher->key = slot->key;
        matcher->key_matches = filter_matches_key(matcher->filter, slot->entry->key);
    }
    return matcher->key_matches;
}

/* The steps that this worker has spent on matching keys and testing data. */
static uint64_t effort_of(const struct filter *filter)
{
    return match_bitset_effort() + filter->data_cache->effort;
}

struct allowance {
    const struct filter *filter;
    uint64_t *examined, until, effort;
};

static struct allowance take_allowance(const struct scan *scan)
{
    uint64_t most = *scan->examined < TURN_EXAMINED_MAX ? EXAMINED_MAX : EXAMINED_MIN;
    return (struct allowance){scan->filter, scan->examined, *scan->examined + most,
                              effort_of(scan->filter)};
}

/* Counts one more message, and what matching the last one cost. */
static bool may_examine(struct allowance *allowance)
{
    uint64_t extra = (effort_of(allowance->filter) - allowance->effort) / EFFORT_EACH;
    allowance->effort += extra * EFFORT_EACH;
    *allowance->examined += extra;
    return (*allowance->examined)++ < allowance->until;
}

static int by_index(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* Finds the indexes in [from, end) that give events, back to the newest `each` of each key that
 * pass. False if the filter has wildcards, or if they are so many that looking at every message
 * costs no more. */
static bool pick_by_chains(const struct history *history, const struct filter *filter,
                           uint64_t from, uint64_t end, uint64_t each, struct picks *picks)
{
    uint64_t steps = (end - from) / 8;
    if (!filter->is_literal || steps <= filter->pattern_count)
        return false;
    steps = steps < PICKED_MAX ? steps : PICKED_MAX;
    uint64_t effort_max = effort_of(filter) + (uint64_t)EXAMINED_MAX * EFFORT_EACH;
    picks->count = 0;
    for (size_t i = 0; i < filter->pattern_count; i++) {
        const struct history_key *key = history_find_key(history, filter->patterns[i].text);
        uint64_t index = key != NULL ? key->newest : NO_INDEX;
        for (uint64_t found = 0; index != NO_INDEX && index >= from && found < each;) {
            const struct history_slot *slot = history_at(history, index);
            if (steps-- == 0 || effort_of(filter) > effort_max)
                return false;
            if (index < end && filter_gives_event(filter, history, index)) {
                picks->indexes[picks->count++] = index;
                found += filter_passes(filter, slot->entry);
            }
            index = slot->back > 0 ? index - slot->back : NO_INDEX;
        }
    }
    qsort(picks->indexes, picks->count, sizeof *picks->indexes, by_index);
    return true;
}

/* Finds the indexes in [from, end) that give events among those that the view has noted. False if
 * its notes do not reach back that far. */
static bool pick_noted(const struct filter *filter, uint64_t from, uint64_t end,
                       struct picks *picks)
{
    const struct filter_events *events = filter->events;
    if (events == NULL || from < events->complete_from)
        return false;
    uint64_t oldest = events->count > FILTER_EVENTS_KEPT ? events->count - FILTER_EVENTS_KEPT : 0;
    uint64_t at = events->count;
    while (at > oldest && events->indexes[(at - 1) % FILTER_EVENTS_KEPT] >= from)
        at--;
    picks->count = 0;
    for (; at < events->count && events->indexes[at % FILTER_EVENTS_KEPT] < end; at++)
        picks->indexes[picks->count++] = events->indexes[at % FILTER_EVENTS_KEPT];
    return true;
}

/* Writes the entry, or a removal in its place, whether or not the writer is full. */
static void write_entry(struct scan *scan, struct entry *entry)
{
    bool is_removed = scan->filter->sends_removals && !filter_passes(scan->filter, entry);
    if (scan->first_ms == 0)
        scan->first_ms = entry->arrived_ms;
    scan->event.entry = is_removed ? entry_new_removal(scan->event.feed, entry) : entry;
    writer_put(scan->writer, &scan->event);
    if (is_removed)
        refcount_release(&scan->event.entry->refcount);
}

/* No cursor lies between the two halves of a move. So they go in one batch, and a reader that is
 * cut off after the removal gets both again. `move` is that removal, or NULL. */
static bool put(struct scan *scan, struct entry *move, struct entry *entry, uint64_t *next)
{
    *next = entry->offset;
    if (writer_is_full(scan->writer))
        return false;
    if (move != NULL)
        write_entry(scan, move);
    *next = entry->offset + 1;
    write_entry(scan, entry);
    return true;
}

static bool put_value(struct scan *scan, const struct last_value *value, uint64_t *next)
{
    scan->event.stale = value->missed_until > 0;
    bool is_put = put(scan, NULL, value->entry, next);
    scan->event.stale = false;
    return is_put;
}

static bool is_superseded(const struct scan *scan, uint64_t index, uint64_t end)
{
    for (uint32_t step; (step = history_at(scan->history, index)->forward) > 0;) {
        index += step;
        if (index >= end)
            return false;
        if (filter_gives_event(scan->filter, scan->history, index))
            return true;
    }
    return false;
}

static bool is_owed(const struct scan *scan, struct matcher *matcher, uint64_t index, uint64_t end)
{
    return matches_key(matcher, history_at(scan->history, index)) &&
           filter_gives_event(scan->filter, scan->history, index) &&
           !(scan->newest_only && is_superseded(scan, index, end));
}

bool scan_log(struct scan *scan, uint64_t *next, uint64_t until)
{
    const struct history *history = scan->history;
    uint64_t from = history_seek(history, *next);
    uint64_t end = history_seek(history, until);
    end = end < scan->filter->quiet_from ? end : scan->filter->quiet_from;
    end = end > from ? end : from;

    struct picks picks;
    struct matcher matcher = {.filter = scan->filter};
    bool picked = pick_noted(scan->filter, from, end, &picks) ||
                  pick_by_chains(history, scan->filter, from, end,
                                 scan->newest_only ? 1 : UINT64_MAX, &picks);
    uint64_t count = picked ? picks.count : end - from;
    struct allowance allowance = take_allowance(scan);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t index = picked ? picks.indexes[i] : from + i;
        const struct history_slot *slot = history_at(history, index);
        if (slot->offset < *next)
            continue; /* It was written with the first half of its move. */
        if (!may_examine(&allowance)) {
            *next = slot->offset;
            return false;
        }
        if (!is_owed(scan, &matcher, index, end))
            continue;
        bool is_pair = slot->entry->begins_move && is_owed(scan, &matcher, index + 1, end);
        struct entry *entry = history_at(history, index + is_pair)->entry;
        if (!put(scan, is_pair ? slot->entry : NULL, entry, next))
            return false;
    }
    *next = until > *next ? until : *next;
    return true;
}

/* Finds the indexes, among the last values, of the keys that the filter names. */
static void pick_values(const struct history *history, const struct filter *filter, size_t from,
                        size_t end, struct picks *picks)
{
    const struct last_values *values = &history->values;
    picks->count = 0;
    for (size_t i = 0; i < filter->pattern_count; i++) {
        const struct history_key *key = history_find_key(history, filter->patterns[i].text);
        if (key == NULL || key->value == NULL)
            continue;
        size_t index = last_values_seek(values, key->value->offset);
        if (index >= from && index < end && values->items[index].entry == key->value)
            picks->indexes[picks->count++] = index;
    }
    qsort(picks->indexes, picks->count, sizeof *picks->indexes, by_index);
}

bool scan_values(struct scan *scan, uint64_t *next, uint64_t until)
{
    const struct last_values *values = &scan->history->values;
    const struct filter *filter = scan->filter;
    size_t from = last_values_seek(values, *next);
    size_t end = last_values_seek(values, until);
    end = end > from ? end : from;

    struct picks picks;
    bool picked = filter->is_literal;
    if (picked)
        pick_values(scan->history, filter, from, end, &picks);
    size_t count = picked ? picks.count : end - from;
    struct allowance allowance = take_allowance(scan);
    for (size_t i = 0; i < count; i++) {
        const struct last_value *value = &values->items[picked ? picks.indexes[i] : from + i];
        if (!may_examine(&allowance)) {
            *next = value->offset;
            return false;
        }
        if (value->entry == NULL || !filter_matches_key(filter, value->entry->key))
            continue;
        if (!filter_passes(filter, value->entry))
            scan->is_partial = scan->is_partial || filter_cannot_test(filter, value->entry);
        else if (!put_value(scan, value, next))
            return false;
    }
    *next = until > *next ? until : *next;
    return true;
}

/* A search can stop only between offsets, so it takes only one half of a move. */
static bool is_moved_within(const struct scan *scan, uint64_t index)
{
    if (!history_at(scan->history, index)->entry->begins_move)
        return false;
    struct entry *moved = history_at(scan->history, index + 1)->entry;
    return filter_matches_key(scan->filter, moved->key) && filter_passes(scan->filter, moved);
}

bool scan_back(const struct scan *scan, struct backward_search *search)
{
    const struct history *history = scan->history;
    const struct filter *filter = scan->filter;
    uint64_t first = history_seek(history, search->from);
    uint64_t end = history_seek(history, search->before);
    end = end > first ? end : first;

    struct picks picks;
    struct matcher matcher = {.filter = filter};
    bool picked = pick_by_chains(history, filter, first, end, search->wanted, &picks);
    bool follows_chain = !picked && filter->is_literal && filter->pattern_count == 1;
    struct allowance allowance = take_allowance(scan);
    for (uint64_t left = picked ? picks.count : end - first; left > 0 && search->wanted > 0;) {
        left--;
        uint64_t index = picked ? picks.indexes[left] : first + left;
        const struct history_slot *slot = history_at(history, index);
        if (!may_examine(&allowance) && !slot->entry->begins_move)
            return false;
        search->before = slot->offset;
        if (!matches_key(&matcher, slot))
            continue;
        if (filter_passes(filter, slot->entry) && !is_moved_within(scan, index)) {
            search->wanted--;
            if (!search->take(slot->entry, search->context))
                break;
        }
        if (follows_chain)
            left = slot->back > 0 && slot->back <= left ? left - slot->back + 1 : 0;
    }
    return true;
}
