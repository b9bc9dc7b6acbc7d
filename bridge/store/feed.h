/* A feed: its history and state, which one broker thread writes (bridge/store/feed_writer.h) and
 * the workers read (bridge/subscription/). A position in it is an epoch and an offset. Offsets
 * rise, and may skip. Thread: any; these functions take the feed's lock where they need it. */
#pragma once

#include "bridge/store/examples.h"
#include "bridge/util/counters.h"

struct feed;
struct revocations;

enum feed_state {
    FEED_STARTING,
    FEED_UP,
    FEED_DOWN,
};

struct feed_report {
    enum feed_state state;
    char trouble[256]; /* why it is down */
    size_t history_bytes, history_messages, value_bytes, value_count;
    int64_t oldest_ms, newest_ms; /* 0 when the history is empty */
    bool is_newest_refilled;      /* so newest_ms is an estimate */
    uint64_t head;                /* the offset after the last record */
    uint64_t stale_count;         /* last values that have become stale so far */
    bool is_partial;              /* a snapshot may lack keys */
};

/* The caller has the first reference. The feed retains `owner`, which holds `settings`. */
struct feed *feed_new(struct settings *owner, const struct feed_settings *settings);
void feed_retain(struct feed *feed);
void feed_release(struct feed *feed);

/* The settings that it was made with. A reload may have changed its access rules since, so take
 * those from the feed set. */
const struct feed_settings *feed_settings(const struct feed *feed);

/* Makes a new feed the one that fills this list. Call it before the feed has a writer. */
void feed_fill_revocations(struct feed *feed, struct revocations *list);

/* That list, or NULL. */
struct revocations *feed_revocations(struct feed *feed);

struct feed_counters *feed_counters(struct feed *feed);
struct examples *feed_examples(struct feed *feed);

/* Counts a message from the broker, and keeps it as an example if shaping had trouble with it. */
void feed_count_message(struct feed *feed, const struct entry *entry);

void feed_report(struct feed *feed, struct feed_report *report);

/* Whether its epoch is known and its history refilled, so that a subscriber can start from now. */
bool feed_is_caught_up(struct feed *feed);

/* A feed has been tried once it has come up, or has failed on a working connection to its broker.
 * A connection that fails says nothing about the feed. */
void feed_note_tried(struct feed *feed);
bool feed_was_tried(const struct feed *feed);

/* The newest message or last value that matches, with a reference for the caller; or NULL. */
struct entry *feed_newest_match(struct feed *feed, struct slice pattern);
