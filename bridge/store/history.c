#include "bridge/store/history.h"

#include <assert.h>

#include "bridge/util/list.h"

enum {
    FIRST_CAPACITY = 64,

    /* A refill dates a message by the next marker. That was written a moment before it reached the
     * stream, and by another node's clock, so the message may have arrived this much later. */
    REFILL_DOUBT_MS = 5000,
};

struct client_value {
    struct holding holding;
    struct history_key *key;
};

static struct history_slot *slot_at(struct history *history, uint64_t index)
{
    return &history->slots[index & (history->capacity - 1)];
}

/* The memory that a message takes, counted as if no other message had its key. */
static size_t cost_of(const struct entry *entry)
{
    return entry->size + sizeof(struct history_slot) + sizeof(struct history_key) + entry->key.len;
}

uint64_t history_seek(const struct history *history, uint64_t offset)
{
    if (offset >= history->head)
        return history->end;

    /* An offset has at most two entries, so a live reader searches only the last few. */
    uint64_t high = history->end;
    uint64_t low = history->first;
    if (history->head - offset < (high - low) / 2)
        low = high - 2 * (history->head - offset);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (history_at(history, middle)->offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t first_arrived_since(const struct history *history, int64_t time_ms)
{
    uint64_t low = history->first;
    uint64_t high = history->end;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (history_at(history, middle)->entry->arrived_ms < time_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct history_start history_seek_time(const struct history *history, int64_t time_ms)
{
    uint64_t index = first_arrived_since(history, time_ms);
    if (index > history->first && history_at(history, index - 1)->is_refill)
        index = first_arrived_since(history, time_ms - REFILL_DOUBT_MS);
    return (struct history_start){
        .offset = index < history->end ? history_at(history, index)->offset : history->head,
        .is_partial = index == history->first && time_ms <= history->missing_until_ms,
    };
}

struct history_key *history_find_key(const struct history *history, struct slice text)
{
    struct history_key *key;
    HASH_FIND(hh, history->keys, text.data ? text.data : "", text.len, key);
    return key;
}

struct history_key *history_take_key(struct history *history, struct slice text)
{
    struct history_key *key = history_find_key(history, text);
    if (key != NULL)
        return key;
    key = memory_zeroed(sizeof *key + text.len);
    key->newest = NO_INDEX;
    if (text.len > 0)
        memcpy(key->text, text.data, text.len);
    HASH_ADD_KEYPTR(hh, history->keys, key->text, text.len, key);
    return key;
}

static void drop_key_if_unused(struct history *history, struct history_key *key)
{
    if (key->newest != NO_INDEX || key->value != NULL)
        return;
    HASH_DELETE(hh, history->keys, key);
    free(key);
}

static void grow(struct history *history)
{
    uint64_t capacity = history->capacity > 0 ? history->capacity * 2 : FIRST_CAPACITY;
    struct history_slot *slots = memory_resize(NULL, capacity * sizeof *slots);
    for (uint64_t index = history->first; index < history->end; index++)
        slots[index & (capacity - 1)] = *history_at(history, index);
    free(history->slots);
    history->slots = slots;
    history->capacity = capacity;
}

static void release(struct entry *entry, bool still_kept)
{
    if (still_kept)
        refcount_release(&entry->refcount);
    else
        refcount_orphan(&entry->refcount, entry->size);
}

static void note_lost_key(struct history *history, const struct entry *entry)
{
    if (!history->keeps_values)
        return;
    uint64_t *forgotten_until = &history->coverage.forgotten_until[history_key_group(entry->key)];
    if (history->deletion_floor <= entry->offset)
        history->deletion_floor = entry->offset + 1;
    if (*forgotten_until <= entry->offset)
        *forgotten_until = entry->offset + 1;
}

void history_note_missing_value(struct history *history, uint64_t offset)
{
    struct coverage *coverage = &history->coverage;
    if (!coverage->lacks_values || offset < coverage->lacks_from)
        coverage->lacks_from = offset;
    coverage->lacks_values = true;
}

static void note_dropped_value(struct history *history, const struct history_key *key,
                               const struct last_value *value)
{
    history->values_dropped++;
    history_note_missing_value(history, value->known_until);
    if (key->newest == NO_INDEX)
        note_lost_key(history, value->entry);
}

static void clear_value(struct history *history, struct history_key *key)
{
    if (key->value == NULL)
        return;
    last_values_remove(&history->values, key->value);
    release(key->value, key->value->offset >= history->floor);
    key->value = NULL;
    if (key->client_value != NULL) {
        shares_remove(&history->client_values, &key->client_value->holding);
        free(key->client_value);
        key->client_value = NULL;
    }
}

void history_remove_value(struct history *history, struct history_key *key)
{
    clear_value(history, key);
    drop_key_if_unused(history, key);
}

static bool can_fit(const struct history *history, const struct entry *entry)
{
    size_t back_end_bytes = history->values.bytes - history->client_values.total;
    return entry->size + (entry->user.at > 0 ? back_end_bytes : 0) <= history->values_limit;
}

void history_set_value(struct history *history, struct history_key *key, struct last_value value)
{
    struct entry *entry = value.entry;
    clear_value(history, key);
    if (!can_fit(history, entry)) {
        note_dropped_value(history, key, &value);
        drop_key_if_unused(history, key);
        return;
    }
    key->value = entry;
    last_values_add(&history->values, value);
    if (entry->user.at > 0) {
        key->client_value = memory_zeroed(sizeof *key->client_value);
        key->client_value->key = key;
        shares_set(&history->client_values, &key->client_value->holding,
                   holder_id_of(entry_slice(entry, entry->user), NULL), entry->size);
    }
}

/* The key's last value with a reference, if it is known to be the newest and to be whole. */
static struct entry *keep_value(struct history *history, const struct history_key *key)
{
    if (key->value->is_reduced || last_values_find(&history->values, key->value)->missed_until > 0)
        return NULL;
    refcount_retain(&key->value->refcount);
    return key->value;
}

static void release_replaced(struct history_slot *slot)
{
    if (slot->replaced != NULL)
        refcount_release(&slot->replaced->refcount);
    slot->replaced = NULL;
}

void history_release_replaced(struct history *history, uint64_t before)
{
    if (history->replaced_from < history->first)
        history->replaced_from = history->first;
    for (; history->keeps_values && history->replaced_from < before; history->replaced_from++)
        release_replaced(slot_at(history, history->replaced_from));
}

bool history_find_previous(const struct history *history, uint64_t index, struct entry **previous)
{
    const struct history_slot *slot = history_at(history, index);
    *previous = slot->back > 0 ? history_at(history, index - slot->back)->entry : slot->replaced;
    if (*previous == NULL)
        return slot->is_first;
    if ((*previous)->is_removal)
        *previous = NULL;
    return true;
}

void history_append(struct history *history, struct entry *entry, bool is_refill)
{
    if (history->end - history->first == history->capacity)
        grow(history);
    struct history_key *key = history_take_key(history, entry->key);
    bool knows_all_keys =
        !history_is_partial(history) && (!is_refill || history->coverage.read_from == 0);

    if (history->end > history->first) {
        int64_t previous_ms = history_at(history, history->end - 1)->entry->arrived_ms;
        entry->arrived_ms = entry->arrived_ms > previous_ms ? entry->arrived_ms : previous_ms;
    }

    struct history_slot *slot = slot_at(history, history->end);
    *slot = (struct history_slot){.entry = entry,
                                  .key = key,
                                  .offset = entry->offset,
                                  .is_first = knows_all_keys && key->value == NULL,
                                  .is_refill = is_refill};
    if (key->newest != NO_INDEX)
        slot->back = slot_at(history, key->newest)->forward =
            (uint32_t)(history->end - key->newest);
    else if (key->value != NULL && !is_refill)
        slot->replaced = keep_value(history, key);
    key->newest = history->end++;
    history->head = entry->offset + 1;
    history->bytes += cost_of(entry);

    if (entry->is_removal)
        clear_value(history, key);
    else if (history->keeps_values && !entry->has_no_key)
        history_set_value(history, key,
                          (struct last_value){.offset = entry->offset,
                                              .copy_offset = entry->offset,
                                              .known_until = entry->offset,
                                              .entry = entry});
}

static void drop_oldest_slot(struct history *history)
{
    assert(history->first < history->end);
    uint64_t index = history->first++;
    release_replaced(slot_at(history, index));
    struct history_slot slot = *history_at(history, index);
    history->floor = slot.offset + 1;
    history->missing_until_ms = slot.entry->arrived_ms + (slot.is_refill ? REFILL_DOUBT_MS : 0);
    history->bytes -= cost_of(slot.entry);
    if (slot.forward > 0) {
        slot_at(history, index + slot.forward)->back = 0;
    } else {
        slot.key->newest = NO_INDEX;
        if (slot.key->value == NULL)
            note_lost_key(history, slot.entry);
    }
    release(slot.entry, slot.key->value == slot.entry);
    drop_key_if_unused(history, slot.key);
}

void history_drop_oldest_message(struct history *history)
{
    if (history_at(history, history->first)->entry->begins_move)
        drop_oldest_slot(history);
    drop_oldest_slot(history);
}

void history_trim_values(struct history *history)
{
    struct last_values *values = &history->values;
    last_values_sort(values);
    while (values->bytes > history->values_limit) {
        struct holding *largest = shares_largest(&history->client_values);
        struct history_key *key =
            largest != NULL ? CONTAINER_OF(largest, struct client_value, holding)->key
                            : history_find_key(history, values->items[values->first].entry->key);
        note_dropped_value(history, key, last_values_find(values, key->value));
        history_remove_value(history, key);
    }
}

void history_clear(struct history *history)
{
    while (history->first < history->end)
        history_drop_oldest_message(history);
    struct history_key *key = history->keys;
    HASH_CLEAR(hh, history->keys);
    while (key != NULL) {
        struct history_key *next = key->hh.next;
        if (key->client_value != NULL)
            shares_remove(&history->client_values, &key->client_value->holding);
        free(key->client_value);
        free(key);
        key = next;
    }
    last_values_clear(&history->values);
    free(history->slots);
    *history = (struct history){.first = history->end,
                                .end = history->end,
                                .keeps_values = history->keeps_values,
                                .values_limit = history->values_limit};
}
