#include "http/bayeux/events.h"

#include <stdio.h>

#include "http/bayeux/encoding.h"
#include "http/bayeux/name.h"

struct channel_writer {
    struct writer writer;
    struct bayeux_channels *channels;
    struct bayeux_ending *ending;
    bool has_ended;
};

static void note_event(struct writer *writer, const struct event *event)
{
    struct channel_writer *self = CONTAINER_OF(writer, struct channel_writer, writer);
    struct bayeux_ending *ending = self->ending;
    if (event->type == EVENT_READY)
        self->channels->is_placed = true;
    if (self->has_ended || (event->type != EVENT_GAP && event->type != EVENT_CLOSED))
        return;
    self->has_ended = true;
    writer->limit = 0;
    if (event->type == EVENT_CLOSED)
        *ending = (struct bayeux_ending){.why = *event->why};
    else
        (void)snprintf(ending->gap, sizeof ending->gap,
                       "410:gap,%s,%s:The session has ended at a gap where messages were missed",
                       event->feed->name, gap_labels[event->reason]);
}

static void write_all(struct writer *writer, const struct event *event)
{
    if (event->type == EVENT_MESSAGE)
        bayeux_add_event(writer->out, event);
    else
        note_event(writer, event);
}

/* Whether `prefix` and then `wildcard` is a channel that was there when the entry arrived. */
static bool had(const struct bayeux_channels *channels, struct slice prefix, struct slice wildcard,
                const struct entry *entry)
{
    char name[BAYEUX_NAME_MAX + 2];
    memcpy(name, prefix.data, prefix.len);
    memcpy(name + prefix.len, wildcard.data, wildcard.len);
    return bayeux_channels_had(channels, (struct slice){name, prefix.len + wildcard.len},
                               entry->offset);
}

static bool is_wanted(const struct bayeux_channels *channels, const struct event *event)
{
    struct slice name = bayeux_event_channel(event);
    if (had(channels, name, SLICE(""), event->entry))
        return true;
    bool is_last = true;
    for (; name.len > 1; name.len--) {
        if (name.data[name.len - 1] != '/')
            continue;
        if (had(channels, name, SLICE("**"), event->entry) ||
            (is_last && had(channels, name, SLICE("*"), event->entry)))
            return true;
        is_last = false;
    }
    return false;
}

static void write_wanted(struct writer *writer, const struct event *event)
{
    const struct channel_writer *self = CONTAINER_OF(writer, struct channel_writer, writer);
    if (event->type != EVENT_MESSAGE || is_wanted(self->channels, event))
        write_all(writer, event);
}

bool bayeux_events_are_owed(const struct bayeux_channels *channels)
{
    return reader_next_owed(channels->client) != NULL;
}

bool bayeux_events_read(struct bayeux_channels *channels, struct output *out, size_t limit,
                        struct bayeux_ending *ending)
{
    if (!bayeux_events_are_owed(channels))
        return true;
    bool wants_all = !channels->is_behind && channels->inexact_count == 0;
    struct channel_writer self = {
        .writer = {.write = wants_all ? write_all : write_wanted,
                   .out = out,
                   .limit = limit,
                   .shareable = wants_all},
        .channels = channels,
        .ending = ending,
    };
    bool has_more = reader_read(&channels->reader, &self.writer);
    if (!has_more && channels->is_placed)
        channels->is_behind = false;
    return !self.has_ended;
}
