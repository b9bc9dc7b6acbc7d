#include "amqp/refill.h"

struct waiting {
    struct entry *entry;
    uint64_t offset;
};

static struct waiting take_first(struct refill *refill)
{
    struct waiting first;
    memcpy(&first, refill->waiting.data + refill->first, sizeof first);
    refill->first += sizeof first;
    refill->bytes -= sizeof first + (first.entry ? first.entry->size : 0);
    if (refill->first * 2 >= refill->waiting.len) {
        refill->waiting.len -= refill->first;
        memmove(refill->waiting.data, refill->waiting.data + refill->first, refill->waiting.len);
        refill->first = 0;
    }
    return first;
}

static void pass_first(struct refill *refill, const struct survey *survey, int64_t time_ms)
{
    struct source *source = survey->source;
    struct waiting first = take_first(refill);
    if (first.entry == NULL) {
        feed_skip(source->feed, first.offset);
        return;
    }
    int64_t latest_ms = source->link->now_ms;
    if (survey_is_old(survey, first.offset))
        latest_ms -= source->settings->history_time_ms + 1;
    first.entry->arrived_ms = time_ms < latest_ms ? time_ms : latest_ms;
    feed_append(source->feed, first.entry, first.offset);
}

void refill_add(struct refill *refill, const struct survey *survey, struct entry *entry,
                uint64_t offset)
{
    struct waiting waiting = {entry, offset};
    buffer_add(&refill->waiting, (struct slice){(const char *)&waiting, sizeof waiting});
    refill->bytes += sizeof waiting + (entry ? entry->size : 0);

    /* What is this far back will not stay in the history anyway. */
    while (refill->bytes > survey->source->settings->history_size &&
           refill->waiting.len - refill->first > sizeof waiting)
        pass_first(refill, survey, refill->dated_ms);
}

void refill_date(struct refill *refill, const struct survey *survey, int64_t time_ms)
{
    refill->dated_ms = time_ms;
    while (refill->bytes > 0)
        pass_first(refill, survey, time_ms);
}

void refill_clear(struct refill *refill)
{
    while (refill->bytes > 0) {
        struct entry *entry = take_first(refill).entry;
        if (entry != NULL)
            shared_release(&entry->shared);
    }
    buffer_free(&refill->waiting);
    *refill = (struct refill){0};
}
