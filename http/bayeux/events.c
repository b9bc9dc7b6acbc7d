#include "http/bayeux/events.h"

#include <stdio.h>

#include "http/bayeux/name.h"

#define OPENING ",{\"channel\":\""

static void add_extra(struct buffer *out, size_t start, const char *name, struct slice json)
{
    if (json.data == NULL)
        return;
    buffer_printf(out, "%s\"%s\":", out->len == start ? ",\"ext\":{" : ",", name);
    buffer_add(out, json);
}

static void add_up_to_data(struct buffer *out, const struct entry *entry)
{
    size_t start = out->len;
    add_extra(out, start, "headers", entry_slice(entry, entry->headers));
    add_extra(out, start, "properties", entry_slice(entry, entry->properties));
    if (entry->too_large)
        add_extra(out, start, "error", SLICE("\"too_large\""));
    else if (entry->is_unreadable)
        add_extra(out, start, "error", SLICE("\"unreadable\""));
    else if (entry->is_base64)
        add_extra(out, start, "encoding", SLICE("\"base64\""));
    else if (entry->is_removal)
        add_extra(out, start, "removed", SLICE("true"));
    buffer_add_text(out, out->len > start ? "},\"data\":" : ",\"data\":");
}

/* Clients drop an event that has no `data` at all. */
static void add_data(struct output *out, struct entry *entry)
{
    output_share(out, entry->data.data == NULL ? SLICE("null") : entry->data, &entry->refcount);
    buffer_add_byte(&out->bytes, '}');
}

/* The data is not in the cached part, so that the history does not hold it twice. */
static void make_head(const struct entry *entry, struct buffer *out, const void *feed_name)
{
    buffer_add(out, SLICE(OPENING));
    bayeux_name_add(out, slice_of(feed_name), entry->key);
    buffer_add_byte(out, '"');
    add_up_to_data(out, entry);
}

static struct slice head_of(const struct event *event)
{
    static const struct entry_format format = {make_head};
    return entry_encoding(event->entry, &format, event->feed->name);
}

static void add_event(struct output *out, const struct event *event)
{
    output_share(out, head_of(event), &event->entry->refcount);
    add_data(out, event->entry);
}

/* The name lives as long as the event's entry. */
static struct slice channel_of(const struct event *event)
{
    const char *name = head_of(event).data + strlen(OPENING);
    return (struct slice){name, (size_t)((const char *)rawmemchr(name, '"') - name)};
}

void bayeux_add_payload(struct output *out, struct entry *entry)
{
    add_up_to_data(&out->bytes, entry);
    add_data(out, entry);
}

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
        self->channels->is_ready = true;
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
        add_event(writer->out, event);
    else
        note_event(writer, event);
}

/* Whether `prefix` and then `wildcard` is a channel that was there when the entry arrived. */
static bool had(const struct bayeux_channels *channels, struct slice prefix, struct slice wildcard,
                const struct entry *entry)
{
    char name[BAYEUX_NAME_MAX];
    if (prefix.len + wildcard.len > sizeof name)
        return false;
    memcpy(name, prefix.data, prefix.len);
    memcpy(name + prefix.len, wildcard.data, wildcard.len);
    return bayeux_channels_had(channels, (struct slice){name, prefix.len + wildcard.len},
                               entry->offset);
}

static bool is_wanted(const struct bayeux_channels *channels, const struct event *event)
{
    struct slice name = channel_of(event);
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
    if (!has_more && channels->is_ready)
        channels->is_behind = false;
    return !self.has_ended;
}
