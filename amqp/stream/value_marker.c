#include "amqp/stream/value_marker.h"

#include "amqp/stream/value_marker_v1.h"

enum {
    FLAG_TOO_LARGE = 1,
    FLAG_REDUCED = 2,

    ENVELOPE_MAX = 1 << 20, /* a message's properties fit one AMQP frame */
};

void value_marker_add(struct buffer *batch, const struct last_value *value)
{
    const struct entry *entry = value->entry;
    marker_add_number(batch, value->offset);
    marker_add_number(batch, (uint64_t)entry->arrived_ms);
    marker_add_number(batch, (entry->published_body.at == 0 ? FLAG_TOO_LARGE : 0U) |
                                 (entry->is_reduced ? FLAG_REDUCED : 0U));
    marker_add_number(batch, value->missed_until);
    marker_add_bytes(batch, entry_slice(entry, entry->envelope));
    marker_add_bytes(batch, entry_slice(entry, entry->published_body));
}

void value_marker_add_claim(struct buffer *rest, struct feed *feed)
{
    marker_add_number(rest, feed_values_complete_from(feed));
}

static bool take_numbers(struct slice *rest, struct last_value *copy, struct stored_message *stored,
                         uint64_t *flags)
{
    uint64_t arrived_ms;
    if (!marker_take_number(rest, &copy->offset) || !marker_take_number(rest, &arrived_ms) ||
        !marker_take_number(rest, flags) || arrived_ms > INT64_MAX)
        return false;
    *stored = (struct stored_message){.arrived_ms = (int64_t)arrived_ms,
                                      .too_large = *flags & FLAG_TOO_LARGE};
    return copy->offset < copy->known_until;
}

static void restore(struct feed *feed, struct last_value copy, const struct stored_message *stored,
                    bool is_reduced)
{
    bool is_usable = is_reduced
                         ? value_marker_v1_make_entry(feed_settings(feed), stored, &copy.entry)
                         : intake_stored(feed_settings(feed), stored, &copy.entry);
    if (!is_usable)
        feed_note_unusable_value(feed, copy.offset);
    else if (copy.entry != NULL)
        feed_restore_value(feed, copy);
}

static void restore_batch(struct feed *feed, const struct batch_of_values *batch, uint64_t seen)
{
    struct slice rest = buffer_slice(&batch->bytes);
    struct last_value copy = {.copy_offset = batch->first, .known_until = seen};
    struct stored_message stored;
    uint64_t flags;
    while (take_numbers(&rest, &copy, &stored, &flags) &&
           marker_take_number(&rest, &copy.missed_until) &&
           marker_take_bytes(&rest, &stored.envelope)) {
        /* A large value is alone in its batch, and we keep no more of it than max_message. */
        bool has_body = marker_take_bytes(&rest, &stored.body);
        if (!has_body && batch->received == batch->bytes.len)
            return;
        stored.too_large = stored.too_large || !has_body;
        restore(feed, copy, &stored, flags & FLAG_REDUCED);
        if (!has_body)
            return;
    }
}

static void restore_reduced(struct feed *feed, const struct marker *marker, uint64_t offset)
{
    struct slice rest = marker->rest;
    struct slice settings;
    if (!value_marker_v1_take_settings(&rest, &settings))
        return;
    struct last_value copy = {.copy_offset = offset, .known_until = marker->seen};
    struct stored_message stored;
    struct buffer envelope = {0};
    struct slice fields;
    uint64_t flags;
    while (take_numbers(&rest, &copy, &stored, &flags) &&
           value_marker_v1_take_fields(&rest, &fields) && marker_take_bytes(&rest, &stored.body)) {
        envelope.len = 0;
        buffer_add(&envelope, settings);
        buffer_add(&envelope, fields);
        stored.envelope = buffer_slice(&envelope);
        restore(feed, copy, &stored, true);
    }
    buffer_free(&envelope);
}

/* Release 0.1 says nothing of its values. It carried them as long as it kept up with the stream. */
static void take_claim(struct feed *feed, const struct marker *marker)
{
    struct slice rest = marker->rest;
    uint64_t complete_from = marker->seen;
    bool is_stated = marker_take_number(&rest, &complete_from);
    feed_confirm_values(feed, complete_from, !is_stated);
}

void value_marker_take(struct feed *feed, struct value_pieces *pieces, const struct marker *marker,
                       uint64_t offset)
{
    struct batch_of_values batch;
    size_t limit = feed_settings(feed)->max_message + ENVELOPE_MAX;
    if (!feed_settings(feed)->last_value || marker->seen > offset)
        return;
    if (marker->kind == MARKER_CLAIM) {
        take_claim(feed, marker);
    } else if (marker->kind == MARKER_REDUCED_VALUES) {
        restore_reduced(feed, marker, offset);
    } else if (marker->kind == MARKER_VALUES &&
               value_pieces_take(pieces, marker->rest, offset, limit, &batch)) {
        restore_batch(feed, &batch, marker->seen);
        buffer_free(&batch.bytes);
    }
}
