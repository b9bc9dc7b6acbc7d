#include "bridge/history.h"

enum {
    FIRST_CAPACITY = 64
};

static struct history_slot *slot_at(struct history *history, uint64_t index)
{
    return &history->slots[index & (history->capacity - 1)];
}

/* As if every message had a key of its own. */
static size_t cost_of(const struct entry *entry)
{
    return entry->size + sizeof(struct history_slot) + sizeof(struct history_key) + entry->key.len;
}

uint64_t history_seek(const struct history *history, uint64_t offset)
{
    if (offset >= history->head)
        return history->end;

    /* There are no more messages than offsets, so a live reader searches only the last few. */
    uint64_t high = history->end;
    uint64_t low = history->first;
    if (history->head - offset < high - low)
        low = high - (history->head - offset);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (history_at(history, middle)->offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct history_key *find_key(const struct history *history, struct slice text)
{
    struct history_key *key;
    HASH_FIND(hh, history->keys, text.data ? text.data : "", text.len, key);
    return key;
}

const struct history_key *history_find_key(const struct history *history, struct slice key)
{
    return find_key(history, key);
}

static struct history_key *add_key(struct history *history, struct slice text)
{
    struct history_key *key = memory_zeroed(sizeof *key + text.len);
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
        shared_release(&entry->shared);
    else
        shared_orphan(&entry->shared, entry->size);
}

/* `entry` may be NULL. */
static void set_value(struct history *history, struct history_key *key, struct entry *entry,
                      uint64_t copy_offset)
{
    if (key->value != NULL) {
        values_remove(&history->values, key->value);
        release(key->value, key->value->offset >= history->floor);
    }
    key->value = entry;
    if (entry != NULL)
        values_add(&history->values, entry, copy_offset);
}

void history_append(struct history *history, struct entry *entry)
{
    if (history->end - history->first == history->capacity)
        grow(history);
    struct history_key *key = find_key(history, entry->key);
    if (key == NULL)
        key = add_key(history, entry->key);

    struct history_slot *slot = slot_at(history, history->end);
    *slot = (struct history_slot){.entry = entry, .key = key, .offset = entry->offset};
    if (key->newest != NO_INDEX)
        slot->back = slot_at(history, key->newest)->forward =
            (uint32_t)(history->end - key->newest);
    key->newest = history->end++;
    history->head = entry->offset + 1;
    history->bytes += cost_of(entry);

    if (history->keeps_values)
        set_value(history, key, entry_is_empty(entry) ? NULL : entry, entry->offset);
}

void history_restore_value(struct history *history, struct entry *entry, uint64_t as_of,
                           uint64_t copy_offset)
{
    /* The carrier vouches for the key up to as_of, and our log for what came after. */
    if (history->keeps_values && as_of >= history->deletion_floor && !entry_is_empty(entry)) {
        struct history_key *key = find_key(history, entry->key);
        if (key == NULL)
            set_value(history, add_key(history, entry->key), entry, copy_offset);
        else if (key->value != NULL && key->value->offset == entry->offset)
            values_find(&history->values, key->value)->copy_offset = copy_offset;
    }
    shared_release(&entry->shared);
}

static void note_lost_key(struct history *history, uint64_t offset)
{
    if (history->deletion_floor <= offset)
        history->deletion_floor = offset + 1;
}

void history_drop_oldest_message(struct history *history)
{
    uint64_t index = history->first++;
    struct history_slot slot = *history_at(history, index);
    history->floor = slot.offset + 1;
    history->bytes -= cost_of(slot.entry);
    if (slot.forward > 0) {
        slot_at(history, index + slot.forward)->back = 0;
    } else {
        slot.key->newest = NO_INDEX;
        if (slot.key->value == NULL)
            note_lost_key(history, slot.offset);
    }
    release(slot.entry, slot.key->value == slot.entry);
    drop_key_if_unused(history, slot.key);
}

void history_drop_oldest_value(struct history *history)
{
    values_settle(&history->values);
    const struct entry *entry = history->values.items[history->values.first].entry;
    struct history_key *key = find_key(history, entry->key);
    if (key->newest == NO_INDEX)
        note_lost_key(history, entry->offset);
    set_value(history, key, NULL, 0);
    drop_key_if_unused(history, key);
}

void history_clear(struct history *history)
{
    while (history->first < history->end)
        history_drop_oldest_message(history);
    struct history_key *key = history->keys;
    HASH_CLEAR(hh, history->keys);
    while (key != NULL) {
        struct history_key *next = key->hh.next;
        free(key);
        key = next;
    }
    values_clear(&history->values);
    free(history->slots);
    *history = (struct history){
        .first = history->end, .end = history->end, .keeps_values = history->keeps_values};
}
