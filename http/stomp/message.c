#include "http/stomp/message.h"

#include <sodium.h>

#include "bridge/subscription/subscription.h"
#include "bridge/util/list.h"
#include "bridge/util/text.h"

/* An entry's cached encoding is this struct, then the key, then the rest of the frame's head. For a
 * carrier that escapes, it is the whole rest of the frame, escaped. */
struct summary {
    uint16_t key_len;
    uint16_t is_text;
};

struct making {
    enum stomp_version version;
    void (*escape)(struct buffer *out, struct slice text); /* the carrier's, or NULL */
    struct slice correlation_id;                           /* instead of the message's own */
    bool hides_time; /* the publisher's header of that name, because ours is sent */
};

static const char *const own_headers[] = {
    "subscription",
    "destination",
    "message-id",
    "redelivered",
    "ack",
    "content-length",
    "cursor",
    "snapshot",
    "too-large",
    "removed",
    "stale",
    "unreadable",
    "content-transfer-encoding",
};

static const struct {
    const char *amqp, *stomp;
} property_names[] = {
    {"priority", "priority"},
    {"correlation_id", "correlation-id"},
    {"reply_to", "reply-to"},
    {"expiration", "expiration"},
    {"message_id", "amqp-message-id"},
    {"timestamp", "timestamp"},
    {"type", "type"},
    {"user_id", "user-id"},
    {"app_id", "app-id"},
};

/* The entry's properties under Web-STOMP's names, as an object of strings. */
static json_t *list_properties(const struct entry *entry, struct slice correlation_id)
{
    json_t *listed = json_object();
    if (entry->content_type.at > 0)
        json_object_set_new(listed, "content-type",
                            text_to_json(entry_slice(entry, entry->content_type)));
    if (entry->content_encoding.at > 0)
        json_object_set_new(listed, "content-encoding",
                            text_to_json(entry_slice(entry, entry->content_encoding)));

    json_t *exposed = NULL;
    if (entry->properties.len > 0)
        exposed = json_loadb(entry_slice(entry, entry->properties).data, entry->properties.len,
                             JSON_ALLOW_NUL, NULL);
    if (json_integer_value(json_object_get(exposed, "delivery_mode")) == 2)
        json_object_set_new(listed, "persistent", json_string("true"));
    for (size_t i = 0; exposed != NULL && i < COUNT_OF(property_names); i++) {
        json_t *value = json_object_get(exposed, property_names[i].amqp);
        if (json_is_string(value))
            json_object_set(listed, property_names[i].stomp, value);
        else if (json_is_integer(value))
            json_object_set_new(listed, property_names[i].stomp,
                                json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)));
    }
    json_decref(exposed);
    if (correlation_id.data != NULL)
        json_object_set_new(listed, "correlation-id", text_to_json(correlation_id));
    return listed;
}

/* stompjs trims names, and some clients keep the last of a repeated header. */
static bool is_taken(struct slice name, const json_t *properties, const struct making *making)
{
    name = slice_trim(name);
    if (making->hides_time && slice_is(name, "time"))
        return true;
    for (size_t i = 0; i < COUNT_OF(own_headers); i++)
        if (slice_is(name, own_headers[i]))
            return true;
    return json_object_getn(properties, name.data, name.len) != NULL;
}

static void add_headers(struct buffer *out, const struct entry *entry, const struct making *making)
{
    json_t *properties = list_properties(entry, making->correlation_id);
    const char *key;
    json_t *property;
    json_object_foreach (properties, key, property)
        stomp_add_header(out, making->version, slice_of(key), text_of_json(property));

    struct slice rest = entry_slice(entry, entry->fields);
    struct slice name;
    struct slice value;
    while (entry_next_header(&rest, &name, &value))
        if (!is_taken(name, properties, making))
            stomp_add_header(out, making->version, name, value);
    json_decref(properties);
}

/* Some clients, such as React Native's, cut a text message at its first NUL. */
static bool can_go_as_text(struct slice body)
{
    return body.len == 0 || (memchr(body.data, '\0', body.len) == NULL && text_is_utf8(body));
}

/* Percent-encodes the routing key as Web-STOMP does. */
static void add_key(struct buffer *out, enum stomp_version version, struct slice key)
{
    for (size_t i = 0; i < key.len; i++) {
        unsigned char byte = (unsigned char)key.data[i];
        if (byte == '/' || byte == '%' || byte < ' ' || byte > 127)
            buffer_printf(out, "%%%02X", byte);
        else
            stomp_add_escaped(out, version, (struct slice){&key.data[i], 1});
    }
}

static void add_rest_of_head(struct buffer *out, const struct entry *entry,
                             const struct making *making, size_t body_len)
{
    if (entry->too_large && entry->body.data == NULL)
        buffer_add_text(out, "\ntoo-large:true");
    if (entry->is_unreadable)
        buffer_add_text(out, "\nunreadable:true");
    if (entry->is_removal)
        buffer_add_text(out, "\nremoved:true");
    buffer_printf(out, "\ncontent-length:%zu", body_len);
    add_headers(out, entry, making);
    buffer_add_text(out, "\n\n");
}

/* Such a carrier moves only text, so any other body goes as base64. */
static void add_escaped_rest(struct buffer *out, const struct entry *entry,
                             const struct making *making)
{
    struct buffer rest = {0};
    if (can_go_as_text(entry->body)) {
        add_rest_of_head(&rest, entry, making, entry->body.len);
        buffer_add(&rest, entry->body);
    } else {
        size_t room = sodium_base64_encoded_len(entry->body.len, sodium_base64_VARIANT_ORIGINAL);
        buffer_add_text(&rest, "\ncontent-transfer-encoding:base64");
        add_rest_of_head(&rest, entry, making, room - 1);
        sodium_bin2base64(buffer_reserve(&rest, room), room, (const uint8_t *)entry->body.data,
                          entry->body.len, sodium_base64_VARIANT_ORIGINAL);
        rest.len += room - 1;
    }
    buffer_add_byte(&rest, '\0');
    making->escape(out, buffer_slice(&rest));
    buffer_free(&rest);
}

static void make(const struct entry *entry, struct buffer *out, const void *context)
{
    const struct making *making = context;
    struct summary summary = {0};
    buffer_add(out, (struct slice){(const char *)&summary, sizeof summary});

    add_key(out, making->version, entry->key);
    summary.key_len = (uint16_t)(out->len - sizeof summary);
    if (making->escape != NULL)
        add_escaped_rest(out, entry, making);
    else
        add_rest_of_head(out, entry, making, entry->body.len);

    summary.is_text =
        making->escape == NULL && can_go_as_text(entry->body) &&
        text_is_utf8((struct slice){out->data + sizeof summary, out->len - sizeof summary});
    memcpy(out->data, &summary, sizeof summary);
}

void stomp_envelope_fill(struct stomp_envelope *envelope, struct slice id, struct slice name,
                         struct slice destination)
{
    struct buffer *bytes = &envelope->bytes;
    buffer_add_text(bytes, "MESSAGE");
    stomp_add_header(bytes, envelope->version, SLICE("subscription"), id);
    buffer_add_text(bytes, "\ndestination:");
    stomp_add_escaped(bytes, envelope->version, destination);
    envelope->opening_len = bytes->len;
    stomp_add_escaped(bytes, envelope->version, name);
    buffer_add_text(bytes, STOMP_ID_SEPARATOR);
}

/* Appends a header whose value is a copy of bytes earlier in the buffer. */
static void repeat(struct buffer *bytes, struct slice opening, size_t from, size_t to)
{
    buffer_reserve(bytes, opening.len + to - from);
    buffer_add(bytes, opening);
    buffer_add(bytes, (struct slice){bytes->data + from, to - from});
}

static void add_identity(struct buffer *bytes, const struct stomp_envelope *envelope,
                         const struct event *event)
{
    buffer_add(bytes, SLICE("\nmessage-id:"));
    size_t id_at = bytes->len;
    buffer_add(bytes, (struct slice){envelope->bytes.data + envelope->opening_len,
                                     envelope->bytes.len - envelope->opening_len});
    size_t cursor_at = bytes->len;
    if (event->subscription != NULL)
        subscription_add_cursor(event->subscription, bytes);
    else
        buffer_add_hex(bytes, event->tag);
    size_t end = bytes->len;

    buffer_add(bytes,
               event->redelivered ? SLICE("\nredelivered:true") : SLICE("\nredelivered:false"));
    if (envelope->shows_ack)
        repeat(bytes, SLICE("\nack:"), id_at, end);
    if (event->subscription != NULL)
        repeat(bytes, SLICE("\ncursor:"), cursor_at, end);
    if (event->shows_time)
        buffer_printf(bytes, "\ntime:%jd", (intmax_t)event->entry->arrived_ms);
    if (event->snapshot)
        buffer_add(bytes, SLICE("\nsnapshot:true"));
    if (event->stale)
        buffer_add(bytes, SLICE("\nstale:true"));
}

static void add_destination(struct buffer *bytes, const struct stomp_envelope *envelope,
                            struct slice key)
{
    struct slice word;
    for (unsigned i = 0; i < envelope->hidden_words; i++)
        slice_split(&key, '.', &word);
    size_t trimmed = envelope->trims_separator && key.len == 0;
    buffer_add(bytes, (struct slice){envelope->bytes.data, envelope->opening_len - trimmed});
    if (!envelope->shows_key)
        return;
    buffer_add(bytes, key);
    for (size_t at = bytes->len - key.len; envelope->joins_by_slash && at < bytes->len; at++)
        if (bytes->data[at] == '.')
            bytes->data[at] = '/';
}

/* The entry keeps the encoding. */
static void add_frame(struct output *out, const struct carrier *carrier,
                      const struct stomp_envelope *envelope, const struct event *event,
                      struct slice encoding)
{
    struct refcount *owner = &event->entry->refcount;
    struct summary summary;
    memcpy(&summary, encoding.data, sizeof summary);
    struct slice key = {encoding.data + sizeof summary, summary.key_len};
    struct slice rest = {key.data + key.len, encoding.len - sizeof summary - key.len};

    struct output_mark mark = output_mark(out);
    add_destination(&out->bytes, envelope, key);
    add_identity(&out->bytes, envelope, event);
    if (carrier->escape != NULL) {
        carrier->frame_escaped(out, mark, rest, owner);
        return;
    }
    output_share(out, rest, owner);
    output_share(out, event->entry->body, owner);
    buffer_add_byte(&out->bytes, '\0');
    carrier->frame(out, mark, summary.is_text);
}

void stomp_message_add(struct output *out, const struct carrier *carrier,
                       const struct stomp_envelope *envelope, const struct event *event)
{
    /* There is one for each version, plain and escaped, with and without the header `time`. */
    static const struct entry_format formats[][4] = {{{make}, {make}, {make}, {make}},
                                                     {{make}, {make}, {make}, {make}},
                                                     {{make}, {make}, {make}, {make}}};
    struct making making = {
        .version = envelope->version, .escape = carrier->escape, .hides_time = event->shows_time};
    size_t variant = (making.escape != NULL ? 2U : 0U) + making.hides_time;
    struct slice encoding =
        entry_encoding(event->entry, &formats[making.version][variant], &making);
    add_frame(out, carrier, envelope, event, encoding);
}

/* A reply has only this reader, so the correlation id may be kept with it. */
void stomp_message_add_reply(struct output *out, const struct carrier *carrier,
                             const struct stomp_envelope *envelope, const struct event *event,
                             struct slice correlation_id)
{
    static const struct entry_format format = {make};
    struct making making = {
        .version = envelope->version, .escape = carrier->escape, .correlation_id = correlation_id};
    add_frame(out, carrier, envelope, event, entry_encoding(event->entry, &format, &making));
}
