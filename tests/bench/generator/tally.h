/* The publishing schedule, and the count and latency of what arrived against it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum {
    TALLY_BUCKETS = 28 * 64
};

/* Message `first + i` is due at `start + i / rate`. */
struct schedule {
    uint64_t first;
    uint64_t count;
    double start;
    double rate;
};

struct tally {
    struct schedule schedule; /* a count of 0: deliveries are counted but not timed */
    double limit;             /* seconds */
    uint64_t delivered;
    uint64_t late; /* of those, past the limit */
    struct {
        double seconds;
        uint64_t count;
    } thirds[3]; /* latency by the place in the schedule, to show a growing backlog */
    uint64_t buckets[TALLY_BUCKETS];
};

/* How many of the schedule's messages are due by `now`. */
uint64_t schedule_due(const struct schedule *schedule, double now);

/* Counts `count` events that each took `seconds`. */
void tally_add(struct tally *tally, double seconds, uint64_t count);

/* Counts one read's messages, all with the latency of the oldest, which has the given number. */
void tally_delivery(struct tally *tally, uint64_t oldest, uint64_t count);

/* {delivered, p50, p99, growth}: latencies in seconds, and their rise for each second. */
json_t *tally_report(const struct tally *tally);
