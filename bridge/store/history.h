/* A feed's messages in memory: the bounded log of its messages, a chain through the log for each
 * key, and, on a last_value feed, each key's newest message. Guarded by the feed's lock.
 *
 * An index counts the messages that this node has logged, without holes; an offset is the
 * broker's number, and is what cursors hold. A message that moves a row to another key takes two
 * indexes at its one offset: a removal of the previous key, and then itself. */
#pragma once

#include "bridge/limits/shares.h"
#include "bridge/message/entry.h"
#include "bridge/store/last_values.h"
#include "bridge/util/clock.h"
#include "bridge/util/hash.h"

#define NO_INDEX UINT64_MAX

/* Lives while the key has a message in the log or a last value. */
struct history_key {
    UT_hash_handle hh;
    uint64_t newest;                   /* an index; NO_INDEX when none is in the log */
    struct entry *value;               /* borrowed from `values` */
    struct client_value *client_value; /* owned; NULL unless a client published the value */
    char text[];
};

struct history_slot {
    struct entry *entry;
    struct history_key *key;
    struct entry *replaced; /* owned, or NULL: see history_release_replaced */
    uint64_t offset;
    uint32_t back, forward; /* the distances to the key's neighbouring messages; 0 for none */
    bool is_first;          /* the key is known to have had no last value before */
    bool is_refill;         /* it was read at the start, so its time of arrival is an estimate */
};

enum {
    KEY_GROUPS = 1024
};

/* How far the last values can be trusted. bridge/store/value_recovery.h has the rules. */
struct coverage {
    uint64_t first_read;    /* where this node first began to read the stream */
    uint64_t previous_head; /* how far it had read before it started again; or 0 */
    uint64_t read_from;     /* it has read every record from here on */
    uint64_t trusted_from;  /* and has used every copy of a value from here on */
    uint64_t lacks_from;    /* with lacks_values: a reader from here could still learn them */
    uint64_t stale_count;   /* how many values it has kept across records that it missed */
    bool lacks_values;      /* some were dropped for room, or could not be used */
    bool has_hole;          /* keys may have been written in records that it has not read */

    /* For each group of keys, by hash: one of them was forgotten before this offset. */
    uint64_t forgotten_until[KEY_GROUPS];
};

struct history {
    struct history_slot *slots; /* a ring */
    uint64_t capacity;          /* a power of two */
    uint64_t first, end;        /* indexes */
    uint64_t floor, head;       /* offsets: nothing from floor up to head is missing */
    uint64_t lost_until;        /* the offset after the last message whose key was unknown */
    uint64_t replaced_from;     /* an index: no slot before it has `replaced` */
    size_t bytes;
    struct history_key *keys;

    bool has_begun; /* `floor` has been set */

    /* No message before `floor` arrived later than this. It is NEVER until that is known. */
    int64_t missing_until_ms;

    size_t values_limit; /* in bytes */
    bool keeps_values;
    struct last_values values;
    struct shares client_values; /* which user holds how much of `values` */
    size_t values_dropped;       /* for room, since the feed last counted them */
    struct coverage coverage;
    uint64_t deletion_floor; /* a key may have been deleted before this offset, unrecorded */
};

static inline const struct history_slot *history_at(const struct history *history, uint64_t index)
{
    return &history->slots[index & (history->capacity - 1)];
}

/* The index of the first message at or after this offset; `end` if there is none. */
uint64_t history_seek(const struct history *history, uint64_t offset);

struct history_start {
    uint64_t offset;
    bool is_partial; /* messages that are no longer in the history may have arrived as late */
};

/* Where the messages that arrived at or after this time begin. Among those of a refill, the result
 * may be early. */
struct history_start history_seek_time(const struct history *history, int64_t time_ms);

struct history_key *history_find_key(const struct history *history, struct slice text);

/* Finds the value that the message at this index replaced, which is NULL if the key had none. False
 * if that is not known. */
bool history_find_previous(const struct history *history, uint64_t index, struct entry **previous);

/* Whether a snapshot may lack keys. */
static inline bool history_is_partial(const struct history *history)
{
    return history->coverage.has_hole || history->coverage.lacks_values;
}

/* Takes over the caller's reference. During a refill, older values may be yet to come. The
 * entry's time of arrival is raised to that of the one before it, if that is later. */
void history_append(struct history *history, struct entry *entry, bool is_refill);

/* A message keeps the last value that it replaced, if that is no longer in the log, until the
 * workers have looked at the message. Otherwise each change to an old row would bring a spare
 * removal to every subscriber with `where`. This lets go of those before the index. */
void history_release_replaced(struct history *history, uint64_t before);

void history_drop_oldest_message(struct history *history);

/* Drops last values until they fit. Clients' values go before the back end's: the largest of the
 * user who holds most. Of the back end's, the one that was written longest ago goes. */
void history_trim_values(struct history *history);

/* ---- For bridge/store/value_recovery.c ---- */

static inline size_t history_key_group(struct slice key)
{
    return hash_bytes(key.data, key.len) % KEY_GROUPS;
}

/* Finds or adds the key. One that is added must get a message or a value. */
struct history_key *history_take_key(struct history *history, struct slice text);

/* Both free the key if it is left with no message and no value. A value that could not fit even in
 * place of all those that it may evict is dropped at once. */
void history_set_value(struct history *history, struct history_key *key, struct last_value value);
void history_remove_value(struct history *history, struct history_key *key);

/* The history lacks a value that a reader of the stream from this offset would learn. */
void history_note_missing_value(struct history *history, uint64_t offset);

/* Frees everything. Indexes go on from where they were. */
void history_clear(struct history *history);
