/* A plain model of the promise: what one subscriber may be told next, and must have been told by
 * now. It goes by the broker's records, and shares no logic with the core. */
#pragma once

#include "bridge/subscription/event.h"
#include "tests/unit/simulation/node.h"

struct wishes {
    unsigned keys[FEED_COUNT]; /* a bit for each key that its patterns match */
    bool wants[FEED_COUNT];
    unsigned colours; /* a bit for each that `where` names */
    bool only_urgent;
    bool tests_data; /* which an empty body lacks */
    bool snapshot;
    unsigned recent, latest_ms;
};

/* What it knows of one feed. */
struct knowledge {
    enum {
        UNSTARTED,
        RECALLING, /* "now" is fixed, but not yet which messages are the recent ones */
        FLOATING,  /* a snapshot that has shown nothing yet may still be taken later */
        STARTED,
    } stage;
    const struct stream *stream;
    unsigned life;
    uint64_t start;       /* "now", when it subscribed or had its last gap */
    uint64_t may_from;    /* no message from before this may come, but in a snapshot */
    uint64_t must_from;   /* every matching one from here on must come */
    uint64_t safe;        /* the node knows that nothing is owed before this */
    uint64_t ceiling;     /* its cursor is no further than this */
    uint64_t backlog_end; /* on a resumed stream, `ready` must follow all before this */
    unsigned recent_owed; /* how many of the recent messages have yet to come */
    bool is_loading, told_down;
    bool may_repeat_down;       /* a stream has resumed, and has had no status since */
    uint64_t after[KEY_COUNT];  /* the offset after each key's last message; 0 for none */
    bool has_row[KEY_COUNT];    /* that message was no removal, so a page still shows it */
    int64_t came_ms[KEY_COUNT]; /* when that came; 0 if before `ready` */
};

/* Copied with each cursor, so that a resume can go on from there. */
struct promise {
    struct wishes wishes;
    struct knowledge feeds[FEED_COUNT];
    bool ready_owed;
    bool is_resuming; /* a stream has resumed, and has not had `ready` since */
};

/* An event as a subscriber sees it. */
struct told {
    enum event_type type;
    enum gap_reason reason;
    unsigned feed, body, variant;
    uint64_t offset;
    bool snapshot, up, removed, stale, partial;
    char cursor[120];
};

/* A subscription has been made on this node, new or from the cursor that goes with the promise. */
void promise_open(struct promise *promise, const struct node *node);

/* A cursor has been given, after an event (NULL for none), which is judged. */
void promise_hear(struct promise *promise, const struct node *node, const struct told *told,
                  const char *cursor, int64_t now_ms);

/* Whether the node can serve it in this feed without finding the end afresh. */
bool promise_is_servable(const struct promise *promise, const struct node *node, unsigned feed);

/* It was owed nothing, and its loop has looked at the feed up to `head`. */
void promise_keep_up(struct promise *promise, unsigned feed, uint64_t head);

/* Nothing is on its way on this node, and nothing is held back: all must have been told. */
void promise_audit(const struct promise *promise, const struct node *node);
