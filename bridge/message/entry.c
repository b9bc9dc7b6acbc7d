#include "bridge/message/entry.h"

#include <assert.h>

#include "bridge/message/body.h"
#include "bridge/util/list.h"
#include "bridge/util/memory.h"
#include "bridge/util/text.h"

static _Atomic uint64_t entries_made;

struct entry_cache {
    struct entry_cache *next;
    const struct entry_format *format;
    struct slice bytes; /* `own`, or the entry's JSON if that is the same */
    char own[];
};

/* Where a slice will be in the bytes behind the entry, which move until they are complete. */
struct span {
    size_t at, len;
    bool present;
};

struct layout {
    struct buffer bytes;
    struct span key, json, data, body, content_type, content_encoding, headers, properties, fields;
    struct span user, envelope, published_body, published_head, previous_key;
};

static bool is_removal(const struct feed_settings *feed, const struct message *message)
{
    return feed->last_value && message_is_empty(message) && !message->is_reply &&
           !message->is_unreadable && !message->has_no_key;
}

static struct span span_since(const struct buffer *bytes, size_t at)
{
    return (struct span){at, bytes->len - at, true};
}

static struct span add_copy(struct buffer *bytes, struct slice copied)
{
    if (copied.data == NULL)
        return (struct span){0};
    size_t at = bytes->len;
    buffer_add(bytes, copied);
    return span_since(bytes, at);
}

/* Finds the bytes at `guess`, or else adds them. */
static struct span share_or_add(struct buffer *bytes, size_t guess, struct slice wanted)
{
    if (wanted.len == 0)
        return (struct span){.present = true};
    if (guess + wanted.len <= bytes->len &&
        memcmp(bytes->data + guess, wanted.data, wanted.len) == 0)
        return (struct span){guess, wanted.len, true};
    return add_copy(bytes, wanted);
}

static struct span add_member(struct buffer *bytes, struct slice opening, const json_t *object)
{
    if (json_object_size(object) == 0)
        return (struct span){0};
    buffer_add(bytes, opening);
    size_t at = bytes->len;
    text_add_json(bytes, object);
    return span_since(bytes, at);
}

/* Returns where the key begins, if it needed no escapes. */
static size_t add_topic(struct buffer *bytes, const char *feed, struct slice key)
{
    struct buffer topic = {0};
    buffer_add_text(&topic, feed);
    buffer_add_byte(&topic, '/');
    buffer_add(bytes, SLICE("{\"topic\":"));
    size_t key_at = bytes->len + 1 + topic.len;
    buffer_add(&topic, key);
    text_add_json_string(bytes, buffer_slice(&topic));
    buffer_free(&topic);
    return key_at;
}

static enum body_form add_data(struct layout *layout, const struct message *message, size_t limit)
{
    struct buffer *bytes = &layout->bytes;
    size_t member_at = bytes->len;
    buffer_add(bytes, SLICE(",\"data\":"));
    size_t at = bytes->len;
    enum body_form form = body_add_data(bytes, message, limit);
    if (form == BODY_TOO_LARGE || form == BODY_UNREADABLE) {
        bytes->len = member_at;
        buffer_add(bytes, form == BODY_TOO_LARGE ? SLICE(",\"error\":\"too_large\"")
                                                 : SLICE(",\"error\":\"unreadable\""));
        return form;
    }
    layout->data = span_since(bytes, at);
    if (form == BODY_BASE64)
        buffer_add(bytes, SLICE(",\"encoding\":\"base64\""));
    return form;
}

/* Names and values in turn, each after its length. */
static struct span add_fields(struct buffer *bytes, json_t *headers)
{
    size_t at = bytes->len;
    struct buffer text = {0};
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        if (json_is_string(value)) {
            buffer_add_counted(bytes, slice_of(name));
            buffer_add_counted(bytes, text_of_json(value));
        } else if (json_is_number(value) || json_is_boolean(value)) {
            text.len = 0;
            text_add_json(&text, value);
            buffer_add_counted(bytes, slice_of(name));
            buffer_add_counted(bytes, buffer_slice(&text));
        }
    }
    buffer_free(&text);
    return span_since(bytes, at);
}

static bool has_body(const struct feed_settings *feed, const struct message *message)
{
    return !message->too_large &&
           (message->body.len <= feed->max_message || message->json.data != NULL);
}

static void add_bodies(struct layout *layout, const struct feed_settings *feed,
                       const struct message *message, enum body_form form)
{
    struct buffer *bytes = &layout->bytes;
    if (has_body(feed, message))
        layout->body = share_or_add(bytes, layout->data.at + (form == BODY_TEXT), message->body);
    if (message->published == NULL)
        layout->published_body = layout->body;
    else if (has_body(feed, message->published))
        layout->published_body = share_or_add(bytes, layout->body.at, message->published->body);
    layout->published_head = add_copy(bytes, message->published_head);
}

static enum body_form lay_out(struct layout *layout, const struct feed_settings *feed,
                              const struct message *message)
{
    struct buffer *bytes = &layout->bytes;
    buffer_reserve(bytes, message->body.len +
                              (message->published ? message->published->body.len : 0) + 512);
    size_t key_at = add_topic(bytes, feed->name, message->key);
    enum body_form form = add_data(layout, message, feed->max_message);
    layout->headers = add_member(bytes, SLICE(",\"headers\":"), message->headers);
    layout->properties = add_member(bytes, SLICE(",\"properties\":"), message->properties);
    buffer_add(bytes, is_removal(feed, message) ? SLICE(",\"removed\":true}") : SLICE("}"));
    layout->json = span_since(bytes, 0);

    layout->key = share_or_add(bytes, key_at, message->key);
    add_bodies(layout, feed, message, form);
    layout->content_type = add_copy(bytes, message->content_type);
    layout->content_encoding = add_copy(bytes, message->content_encoding);
    layout->fields = add_fields(bytes, message->headers);
    layout->previous_key = add_copy(bytes, message->previous_key);
    layout->user = add_copy(bytes, message->user);
    layout->envelope = add_copy(bytes, message->envelope);
    return form;
}

static struct entry_part part_of(struct span span)
{
    return (struct entry_part){span.present ? (uint32_t)(sizeof(struct entry) + span.at) : 0,
                               (uint32_t)span.len};
}

static struct slice locate(const struct entry *entry, struct span span)
{
    return entry_slice(entry, part_of(span));
}

static void destroy(struct refcount *refcount)
{
    struct entry *entry = CONTAINER_OF(refcount, struct entry, refcount);
    for (struct entry_cache *cache = entry->caches, *next; cache != NULL; cache = next) {
        next = cache->next;
        free(cache);
    }
    free(entry);
}

struct entry *entry_new(const struct feed_settings *feed, const struct message *message,
                        int64_t arrived_ms)
{
    struct layout layout = {0};
    enum body_form form = lay_out(&layout, feed, message);

    size_t size = sizeof(struct entry) + layout.bytes.len;
    assert(size <= UINT32_MAX); /* by the bounds of max_message */
    struct entry *entry = memory_resize(NULL, size);
    *entry = (struct entry){
        .serial = atomic_fetch_add_explicit(&entries_made, 1, memory_order_relaxed) + 1,
        .arrived_ms = arrived_ms,
        .size = size,
        .key = locate(entry, layout.key),
        .json = locate(entry, layout.json),
        .data = locate(entry, layout.data),
        .body = locate(entry, layout.body),
        .content_type = part_of(layout.content_type),
        .content_encoding = part_of(layout.content_encoding),
        .headers = part_of(layout.headers),
        .properties = part_of(layout.properties),
        .fields = part_of(layout.fields),
        .user = part_of(layout.user),
        .envelope = part_of(layout.envelope),
        .published_body = part_of(layout.published_body),
        .published_head = part_of(layout.published_head),
        .previous_key = part_of(layout.previous_key),
        .missing_word = message->missing_word,
        .is_unreadable = form == BODY_UNREADABLE,
        .has_no_key = message->has_no_key,
        .is_removal = is_removal(feed, message),
        .is_reduced = message->is_reduced,
        .too_large = form == BODY_TOO_LARGE,
        .is_base64 = form == BODY_BASE64,
        .is_text = form == BODY_TEXT,
    };
    refcount_init(&entry->refcount, destroy);
    memcpy(entry + 1, layout.bytes.data, layout.bytes.len);
    buffer_free(&layout.bytes);
    return entry;
}

static struct entry *new_removal_of(struct slice key, const struct feed_settings *feed,
                                    const struct entry *entry)
{
    struct entry *removal = entry_new(feed, &(struct message){.key = key}, entry->arrived_ms);
    removal->offset = entry->offset;
    return removal;
}

struct entry *entry_new_removal(const struct feed_settings *feed, const struct entry *entry)
{
    return new_removal_of(entry->key, feed, entry);
}

struct entry *entry_new_move(const struct feed_settings *feed, const struct entry *entry)
{
    struct entry *removal = new_removal_of(entry_slice(entry, entry->previous_key), feed, entry);
    removal->is_refilled = entry->is_refilled;
    removal->begins_move = true;
    return removal;
}

bool entry_next_header(struct slice *fields, struct slice *name, struct slice *value)
{
    if (fields->len == 0)
        return false;
    *name = slice_take_counted(fields);
    *value = slice_take_counted(fields);
    return true;
}

struct slice entry_header(const struct entry *entry, struct slice name)
{
    struct slice rest = entry_slice(entry, entry->fields);
    struct slice its_name;
    struct slice its_value;
    while (entry_next_header(&rest, &its_name, &its_value))
        if (slice_equal(its_name, name))
            return its_value;
    return (struct slice){0};
}

bool entry_has_header(const struct entry *entry, struct slice name, struct slice value)
{
    struct slice its_value = entry_header(entry, name);
    return its_value.data != NULL && slice_equal(its_value, value);
}

static const struct entry_cache *find_cache(const struct entry_cache *cache,
                                            const struct entry_format *format)
{
    while (cache != NULL && cache->format != format)
        cache = cache->next;
    return cache;
}

static struct entry_cache *cache_new(const struct entry *entry, const struct entry_format *format,
                                     struct slice made)
{
    bool is_json = slice_equal(made, entry->json);
    struct entry_cache *cache = memory_resize(NULL, sizeof *cache + (is_json ? 0 : made.len));
    cache->format = format;
    cache->bytes = is_json ? entry->json : (struct slice){cache->own, made.len};
    if (!is_json)
        memcpy(cache->own, made.data, made.len);
    return cache;
}

struct slice entry_encoding(struct entry *entry, const struct entry_format *format,
                            const void *context)
{
    struct entry_cache *first = atomic_load_explicit(&entry->caches, memory_order_acquire);
    const struct entry_cache *found = find_cache(first, format);
    if (found != NULL)
        return found->bytes;

    struct buffer made = {0};
    format->make(entry, &made, context);
    struct entry_cache *cache = cache_new(entry, format, buffer_slice(&made));
    buffer_free(&made);
    do {
        cache->next = first;
        if (atomic_compare_exchange_strong(&entry->caches, &first, cache))
            return cache->bytes;
    } while ((found = find_cache(first, format)) == NULL);
    free(cache);
    return found->bytes;
}
