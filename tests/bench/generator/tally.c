/* A latency histogram with 64 buckets to each doubling, from a microsecond up. */
#include "tests/bench/generator/tally.h"

#include "tests/bench/generator/support.h"

#include <math.h>

uint64_t schedule_due(const struct schedule *schedule, double now)
{
    if (now < schedule->start)
        return 0;
    uint64_t due = (uint64_t)((now - schedule->start) * schedule->rate) + 1;
    return due < schedule->count ? due : schedule->count;
}

void tally_add(struct tally *tally, double seconds, uint64_t count)
{
    int bucket = (int)(log2(fmax(seconds * 1e6, 1)) * 64);
    tally->buckets[bucket < TALLY_BUCKETS ? bucket : TALLY_BUCKETS - 1] += count;
    tally->delivered += count;
    if (seconds > tally->limit)
        tally->late += count;
}

void tally_delivery(struct tally *tally, uint64_t oldest, uint64_t count)
{
    const struct schedule *schedule = &tally->schedule;
    uint64_t place = oldest - schedule->first;
    if (place >= schedule->count) {
        tally->delivered += count;
        return;
    }
    double seconds = support_now() - schedule->start - (double)place / schedule->rate;
    tally_add(tally, seconds, count);
    size_t third = 3 * place / schedule->count;
    tally->thirds[third].seconds += seconds * (double)count;
    tally->thirds[third].count += count;
}

/* The upper edge of the bucket that holds it. */
static double quantile(const struct tally *tally, double share)
{
    uint64_t seen = 0;
    int bucket = 0;
    while (bucket < TALLY_BUCKETS && (double)seen < share * (double)tally->delivered)
        seen += tally->buckets[bucket++];
    return exp2(bucket / 64.0) * 1e-6;
}

/* The first third is left out: it is where batches grow to their size. */
static double growth(const struct tally *tally)
{
    if (tally->thirds[1].count == 0 || tally->thirds[2].count == 0)
        return 0;
    double middle = tally->thirds[1].seconds / (double)tally->thirds[1].count;
    double last = tally->thirds[2].seconds / (double)tally->thirds[2].count;
    return (last - middle) * 3 * tally->schedule.rate / (double)tally->schedule.count;
}

json_t *tally_report(const struct tally *tally)
{
    return json_pack("{sIsfsfsf}", "delivered", (json_int_t)tally->delivered, "p50",
                     quantile(tally, 0.5), "p99", quantile(tally, 0.99), "growth", growth(tally));
}
