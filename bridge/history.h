/* What a feed remembers: the bounded log of its messages, a chain through the log for each key,
 * and, on a last_value feed, each key's newest message. Guarded by the feed's lock.
 *
 * An index counts the messages that this node has logged, without holes; an offset is the
 * broker's number, and is what cursors hold. */
#pragma once

#include "bridge/entry.h"
#include "bridge/hash.h"
#include "bridge/values.h"

#define NO_INDEX UINT64_MAX

/* Lives while the key has a message in the log or a last value. */
struct history_key {
    UT_hash_handle hh;
    uint64_t newest;     /* an index; NO_INDEX when none is in the log */
    struct entry *value; /* borrowed from `values` */
    char text[];
};

struct history_slot {
    struct entry *entry;
    struct history_key *key;
    uint64_t offset;
    uint32_t back, forward; /* the distances to the key's neighbouring messages; 0 for none */
};

struct history {
    struct history_slot *slots; /* a ring */
    uint64_t capacity;          /* a power of two */
    uint64_t first, end;        /* indexes */
    uint64_t floor, head;       /* offsets: nothing from floor up to head is missing */
    size_t bytes;
    struct history_key *keys;

    bool keeps_values;
    struct values values;
    uint64_t deletion_floor; /* a key may have gone before this offset and left no trace */
};

static inline const struct history_slot *history_at(const struct history *history, uint64_t index)
{
    return &history->slots[index & (history->capacity - 1)];
}

/* The index of the first message at or after this offset; `end` if there is none. */
uint64_t history_seek(const struct history *history, uint64_t offset);

const struct history_key *history_find_key(const struct history *history, struct slice key);

/* Takes over the caller's reference. */
void history_append(struct history *history, struct entry *entry);

/* See feed_restore_value. Takes over the caller's reference. */
void history_restore_value(struct history *history, struct entry *entry, uint64_t as_of,
                           uint64_t copy_offset);

/* Neither may be called when there is nothing to drop. */
void history_drop_oldest_message(struct history *history);
void history_drop_oldest_value(struct history *history);

/* Frees everything. Indexes go on from where they were. */
void history_clear(struct history *history);
