#include "amqp/intake.h"

#include <sodium.h>

#include "amqp/fields.h"
#include "bridge/pattern.h"
#include "bridge/text.h"

enum {
    DIGEST_BYTES = 8
};

static json_t *expose(const struct strings *names, const amqp_basic_properties_t *properties,
                      json_t *(*find)(const amqp_basic_properties_t *, const char *))
{
    json_t *object = NULL;
    for (size_t i = 0; i < names->count; i++) {
        json_t *value = find(properties, names->items[i]);
        if (value == NULL)
            continue;
        if (object == NULL)
            object = json_object();
        json_object_set_new(object, names->items[i], value);
    }
    return object;
}

struct entry *intake_as(const struct feed_settings *feed, const struct delivery *delivery,
                        struct slice key, int64_t now_ms)
{
    const amqp_basic_properties_t *properties = delivery->properties;
    bool too_large = delivery->too_large || delivery->body_size > feed->max_message;
    struct message message = {
        .key = key,
        .body = too_large ? (struct slice){0} : delivery->body,
        .too_large = too_large,
        .content_type = RABBIT_PROPERTY(properties, CONTENT_TYPE, content_type),
        .content_encoding = RABBIT_PROPERTY(properties, CONTENT_ENCODING, content_encoding),
        .headers = expose(&feed->headers, properties, fields_header),
        .properties = expose(&feed->properties, properties, fields_property),
    };
    struct entry *entry = entry_new(feed, &message, now_ms);
    json_decref(message.headers);
    json_decref(message.properties);
    return entry;
}

/* A header that is missing, or is not text, a number or a boolean, gives an empty word. */
static void add_key_word(struct buffer *key, const amqp_field_value_t *field)
{
    if (field == NULL)
        return;
    if (field->kind == AMQP_FIELD_KIND_UTF8 || field->kind == AMQP_FIELD_KIND_BYTES) {
        pattern_add_word(key, rabbit_slice(field->value.bytes));
        return;
    }
    json_t *value = fields_to_json(field);
    if (json_is_number(value) || json_is_boolean(value)) {
        struct buffer text = {0};
        text_add_json(&text, value);
        pattern_add_word(key, buffer_slice(&text));
        buffer_free(&text);
    }
    json_decref(value);
}

/* Puts `~~` and a digest in its place, which no escaped value spells; or, among so many words that
 * even that is too long, nothing. Wildcards still match it, and keys that differed still do. */
static void shorten_longest_word(struct buffer *key)
{
    struct slice rest = buffer_slice(key);
    struct slice longest = {rest.data, 0};
    for (struct slice word; slice_split(&rest, '.', &word);)
        longest = word.len > longest.len ? word : longest;

    unsigned char digest[crypto_generichash_BYTES_MIN];
    char stand_in[2 + 2 * DIGEST_BYTES + 1] = "~~";
    crypto_generichash(digest, sizeof digest, (const unsigned char *)longest.data, longest.len,
                       NULL, 0);
    sodium_bin2hex(stand_in + 2, sizeof stand_in - 2, digest, DIGEST_BYTES);

    size_t at = (size_t)(longest.data - key->data);
    size_t len = longest.len > strlen(stand_in) ? strlen(stand_in) : 0;
    memcpy(key->data + at, stand_in, len);
    memmove(key->data + at + len, longest.data + longest.len, key->len - at - longest.len);
    key->len = longest.len > 0 ? key->len - (longest.len - len) : KEY_MAX;
}

struct entry *intake_message(const struct feed_settings *feed, const struct delivery *delivery,
                             int64_t now_ms)
{
    if (!settings_binds(feed, delivery->key))
        return NULL;
    if (feed->key_headers.count == 0)
        return intake_as(feed, delivery, delivery->key, now_ms);

    struct buffer key = {0};
    for (size_t i = 0; i < feed->key_headers.count; i++) {
        if (i > 0)
            buffer_add_byte(&key, '.');
        add_key_word(&key, fields_find_header(delivery->properties, feed->key_headers.items[i]));
    }
    while (key.len > KEY_MAX)
        shorten_longest_word(&key);
    struct entry *entry = intake_as(feed, delivery, buffer_slice(&key), now_ms);
    buffer_free(&key);
    return entry;
}
