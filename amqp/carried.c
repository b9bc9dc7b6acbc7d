#include "amqp/carried.h"

#include "bridge/pattern.h"

static void add_strings(struct buffer *out, const struct strings *strings)
{
    marker_add_number(out, strings->count);
    for (size_t i = 0; i < strings->count; i++)
        marker_add_bytes(out, slice_of(strings->items[i]));
}

void carried_begin(struct buffer *out, const struct feed_settings *feed)
{
    add_strings(out, &feed->key_headers);
    add_strings(out, &feed->bind);
}

void carried_add(struct buffer *out, const struct entry *entry)
{
    marker_add_number(out, entry->offset);
    marker_add_number(out, (uint64_t)entry->arrived_ms);
    marker_add_number(out, entry->too_large);
    struct slice parts[] = {entry->key,     entry->content_type, entry->content_encoding,
                            entry->headers, entry->properties,   entry->body};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        marker_add_bytes(out, parts[i]);
}

static bool take_same_keys(struct slice *rest, const struct feed_settings *feed)
{
    uint64_t count;
    struct slice name;
    bool same = marker_take_number(rest, &count) && count == feed->key_headers.count;
    for (size_t i = 0; same && i < count; i++)
        same = marker_take_bytes(rest, &name) && slice_is(name, feed->key_headers.items[i]);
    return same;
}

static bool is_covered(const struct feed_settings *feed, struct slice pattern)
{
    struct refusal why;
    if (!pattern_check(pattern, &why))
        return false;
    for (size_t i = 0; i < feed->bind.count; i++)
        if (pattern_covers(slice_of(feed->bind.items[i]), pattern))
            return true;
    return feed->bind.count == 0;
}

/* With key_headers the routing keys are gone, so the writer's `bind` must lie within ours. */
static bool take_bind(struct slice *rest, const struct feed_settings *feed)
{
    uint64_t count;
    struct slice pattern;
    bool by_key = feed->key_headers.count == 0;
    bool fits =
        marker_take_number(rest, &count) && (by_key || count > 0 || is_covered(feed, SLICE("#")));
    for (uint64_t i = 0; fits && i < count; i++)
        fits = marker_take_bytes(rest, &pattern) && (by_key || is_covered(feed, pattern));
    return fits;
}

static json_t *expose(const struct strings *names, struct slice text)
{
    if (text.len == 0 || names->count == 0)
        return NULL;
    json_t *all = json_loadb(text.data, text.len, JSON_ALLOW_NUL, NULL);
    json_t *exposed = json_object();
    for (size_t i = 0; i < names->count; i++)
        json_object_set(exposed, names->items[i], json_object_get(all, names->items[i]));
    json_decref(all);
    if (json_object_size(exposed) > 0)
        return exposed;
    json_decref(exposed);
    return NULL;
}

struct value_fields {
    uint64_t offset, arrived_ms, too_large;
    struct slice key, content_type, content_encoding, headers, properties, body;
};

static bool take_value(struct slice *rest, struct value_fields *value)
{
    return marker_take_number(rest, &value->offset) &&
           marker_take_number(rest, &value->arrived_ms) &&
           marker_take_number(rest, &value->too_large) && marker_take_bytes(rest, &value->key) &&
           marker_take_bytes(rest, &value->content_type) &&
           marker_take_bytes(rest, &value->content_encoding) &&
           marker_take_bytes(rest, &value->headers) &&
           marker_take_bytes(rest, &value->properties) && marker_take_bytes(rest, &value->body) &&
           value->key.len <= KEY_MAX && value->content_type.len <= SHORT_STRING_MAX &&
           value->content_encoding.len <= SHORT_STRING_MAX && value->arrived_ms <= INT64_MAX;
}

static struct slice absent_if_empty(struct slice text)
{
    return text.len > 0 ? text : (struct slice){0};
}

static struct entry *make_entry(const struct feed_settings *feed, const struct value_fields *value)
{
    bool too_large = value->too_large != 0 || value->body.len > feed->max_message;
    struct message message = {
        .key = value->key,
        .body = too_large ? (struct slice){0} : value->body,
        .too_large = too_large,
        .content_type = absent_if_empty(value->content_type),
        .content_encoding = absent_if_empty(value->content_encoding),
        .headers = expose(&feed->headers, value->headers),
        .properties = expose(&feed->properties, value->properties),
    };
    struct entry *entry = entry_new(feed, &message, (int64_t)value->arrived_ms);
    json_decref(message.headers);
    json_decref(message.properties);
    return entry;
}

void carried_restore(struct feed *feed, const struct marker *marker, uint64_t offset)
{
    const struct feed_settings *settings = feed->settings;
    struct slice rest = marker->rest;
    struct value_fields value;
    if (!settings->last_value || marker->seen > offset || !take_same_keys(&rest, settings) ||
        !take_bind(&rest, settings))
        return;
    while (take_value(&rest, &value) && value.offset < marker->seen)
        if (settings->key_headers.count > 0 || settings_binds(settings, value.key))
            feed_restore_value(feed, make_entry(settings, &value), value.offset, marker->seen,
                               offset);
}
