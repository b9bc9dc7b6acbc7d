/* The text of a cursor. Clients store it, so every later release must read it. It reveals nothing
 * about any message, and gives no access. docs/formats.md has the grammar. */
#pragma once

#include "bridge/store/checkpoints.h"
#include "bridge/util/buffer.h"

/* No feed has this epoch. It stands for a cursor that could not be read. */
#define EPOCH_UNREADABLE UINT64_MAX

/* The `shape` of a position in a stream that has no shaping. It tells that position from one of
 * release 0.1, which has 0 there whatever the feed's key_headers were. */
#define CURSOR_UNSHAPED 1U

/* The search back through the log for the messages that `recent` asks for. */
struct recent_search {
    uint64_t wanted; /* n: how many are still to be found */
    uint64_t before; /* b: the offset that the search has come down to */
    bool is_long;    /* it has taken more than one read; only then is it worth resuming */
};

/* Where a subscriber is in one feed. Zeroed, it has not started. */
struct position {
    uint64_t epoch;
    uint64_t next;                /* the first offset that it has not read */
    uint64_t snapshot_from;       /* s: the last values before this offset have been sent */
    uint64_t until;               /* u: where the running pass ends; 0 between passes */
    int64_t held_until_ms;        /* t: with `latest`, the earliest time for the next pass */
    struct checkpoint checkpoint; /* c, h: identifies the stream of these offsets */
    struct recent_search recent;  /* n, b */
    uint32_t shape;               /* k: the digest of the settings that shaped what it has read */
    bool has_offset;
    bool in_snapshot; /* s */
    bool loading;     /* l: the running pass is part of the snapshot or the recent messages */
    bool is_partial;  /* p: `ready` has yet to say that what came first may be incomplete */
    bool ready_owed;  /* r: `ready` has yet to be sent */
    bool told_down;   /* x: the last `status` said that the feed is down */
};

void cursor_add_position(struct buffer *out, struct slice feed, const struct position *position);

/* Finds this feed's position, which is zeroed if the cursor has none. False if any of the cursor is
 * unreadable. */
bool cursor_find_position(struct slice cursor, struct slice feed, struct position *position);
