#include "bridge/store/value_recovery.h"

void value_recovery_keep_values(struct history *history)
{
    while (history->first < history->end)
        history_drop_oldest_message(history);
    if (history->has_begun)
        history->coverage.previous_head = history->head;
    history->has_begun = false;
    history->head = 0;
    history->floor = UINT64_MAX;
}

static void remove_value(struct history *history, const struct last_value *value)
{
    history_remove_value(history, history_take_key(history, value->entry->key));
}

void value_recovery_begin(struct history *history, uint64_t offset)
{
    struct coverage *coverage = &history->coverage;
    struct last_values *values = &history->values;
    bool has_hole = offset > coverage->previous_head;
    last_values_sort(values);
    for (size_t i = values->first; i < values->end; i++) {
        struct last_value *value = &values->items[i];
        if (value->entry != NULL && value->offset >= offset) {
            remove_value(history, value); /* It is about to be read again. */
        } else if (value->entry != NULL && has_hole) {
            value->missed_until = offset;
            coverage->stale_count++;
        }
    }
    last_values_rebuild(values); /* Holes at later offsets would make each new value a late one. */
    if (coverage->previous_head == 0)
        coverage->first_read = offset;
    for (size_t group = 0; group < KEY_GROUPS; group++)
        if (coverage->forgotten_until[group] > offset)
            coverage->forgotten_until[group] = offset;
    coverage->has_hole = coverage->has_hole || has_hole;
    coverage->read_from = coverage->trusted_from = offset;
    history->floor = history->deletion_floor = offset;
    history->has_begun = true;
}

void value_recovery_lose_newest(struct history *history)
{
    uint64_t after = history->head;
    value_recovery_keep_values(history);
    history->coverage.previous_head = after - 1;
    value_recovery_begin(history, after);
    history->head = history->lost_until = after;
}

/* Whether this node may have read the deletion of a key that is no longer in its history. */
static bool may_have_seen_deleted(const struct coverage *coverage, const struct last_value *copy)
{
    uint64_t forgotten_until = coverage->forgotten_until[history_key_group(copy->entry->key)];
    if (forgotten_until > copy->known_until)
        return true;
    if (copy->missed_until == 0)
        return false;
    return !coverage->has_hole ||
           (coverage->first_read < copy->missed_until && forgotten_until > copy->offset);
}

/* Merges a copy of a value that this node has too. A stale or reduced copy does not count as
 * carrying ours forward, so ours is still written again. */
static void merge_copy(struct history *history, struct history_key *key, struct last_value copy)
{
    struct last_value *own = last_values_find(&history->values, key->value);
    bool is_less_fresh = copy.missed_until > 0 && own->missed_until == 0;
    if (copy.missed_until == 0)
        own->missed_until = 0;
    if (is_less_fresh || (copy.entry->is_reduced && !own->entry->is_reduced))
        return;
    if (own->entry->is_reduced && !copy.entry->is_reduced) {
        history_set_value(history, key, copy);
        return;
    }
    own->copy_offset = copy.copy_offset;
    if (own->known_until < copy.known_until)
        own->known_until = copy.known_until;
}

/* A node with other settings carried as a value what deletes its key under ours. */
static void restore_removal(struct history *history, struct slice deleted, uint64_t offset)
{
    struct history_key *key = history_find_key(history, deleted);
    if (key != NULL && key->value != NULL && key->value->offset < offset)
        history_remove_value(history, key);
}

void value_recovery_restore(struct history *history, struct last_value copy)
{
    struct coverage *coverage = &history->coverage;
    if (entry_is_lost(copy.entry))
        value_recovery_note_unusable(history, copy.offset);
    if (!history->keeps_values || copy.entry->has_no_key)
        return;
    if (copy.entry->previous_key.len > 0)
        restore_removal(history, entry_slice(copy.entry, copy.entry->previous_key), copy.offset);
    if (copy.entry->is_removal) {
        restore_removal(history, copy.entry->key, copy.offset);
        return;
    }
    if (copy.known_until < coverage->read_from)
        copy.missed_until = coverage->read_from;

    const struct history_key *known = history_find_key(history, copy.entry->key);
    if (known == NULL && may_have_seen_deleted(coverage, &copy)) {
        /* If the key was not deleted after all, only a later copy can make up for this one. */
        if (copy.missed_until == 0)
            coverage->trusted_from = copy.copy_offset;
        return;
    }
    if (known != NULL && (known->value == NULL || known->value->offset > copy.offset))
        return;

    struct history_key *key = history_take_key(history, copy.entry->key);
    if (key->value != NULL && key->value->offset == copy.offset)
        merge_copy(history, key, copy);
    else if (key->newest == NO_INDEX)
        history_set_value(history, key, copy);
}

void value_recovery_note_unusable(struct history *history, uint64_t offset)
{
    if (offset < history->coverage.read_from)
        history_note_missing_value(history, offset);
}

uint64_t value_recovery_complete_from(const struct history *history)
{
    const struct last_values *values = &history->values;
    if (!history->keeps_values || history->coverage.has_hole)
        return 0;
    uint64_t from = history->coverage.lacks_values ? history->coverage.lacks_from : history->head;
    for (size_t i = values->first; i < values->end; i++)
        if (values->items[i].entry != NULL && values->items[i].known_until < from)
            from = values->items[i].known_until;
    return from;
}

void value_recovery_confirm(struct history *history, uint64_t complete_from)
{
    struct coverage *coverage = &history->coverage;
    struct last_values *values = &history->values;
    if (!coverage->has_hole || complete_from < coverage->trusted_from)
        return;
    coverage->has_hole = false;
    last_values_sort(values);
    for (size_t i = values->first; i < values->end; i++)
        if (values->items[i].entry != NULL && values->items[i].missed_until > 0)
            remove_value(history, &values->items[i]);
}
