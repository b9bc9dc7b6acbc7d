#include "amqp/protocol/intake.h"

#include "amqp/protocol/fields.h"
#include "amqp/protocol/marker.h"
#include "bridge/auth/publish_keys.h"
#include "bridge/match/pattern.h"
#include "bridge/message/revocation_record.h"
#include "bridge/message/shaping.h"
#include "bridge/util/log.h"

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

/* A stream may hand a long or odd string back as bytes. */
static bool is_text(const amqp_field_value_t *field)
{
    return field != NULL &&
           (field->kind == AMQP_FIELD_KIND_UTF8 || field->kind == AMQP_FIELD_KIND_BYTES);
}

/* Any value marks a client's message. */
static struct slice find_user(const amqp_basic_properties_t *properties)
{
    const amqp_field_value_t *field = fields_find_header(properties, USER_HEADER);
    if (field == NULL)
        return (struct slice){0};
    bool is_named = is_text(field) && field->value.bytes.len > 0;
    return is_named ? rabbit_slice(field->value.bytes) : SLICE("(unknown)");
}

/* A header's text is taken as it is, because JSON would replace the bytes that are not UTF-8. */
static struct operand find_source(const void *properties, const struct shape_source *source,
                                  struct buffer *room)
{
    bool is_header = source->kind == FROM_HEADER;
    const amqp_field_value_t *field =
        is_header ? fields_find_header(properties, source->name) : NULL;
    if (is_text(field))
        return (struct operand){OPERAND_STRING, rabbit_slice(field->value.bytes)};
    json_t *value = (is_header ? fields_header : fields_property)(properties, source->name);
    struct operand operand = operand_of_json(value, room);
    json_decref(value);
    return operand;
}

static bool is_denied(const struct feed_settings *feed, const struct delivery *delivery)
{
    if (!shape_makes_keys(feed))
        return false;
    const amqp_field_value_t *field = fields_find_header(delivery->properties, DENIED_HEADER);
    return is_text(field) &&
           publish_keys_is_denied(feed, rabbit_slice(field->value.bytes), delivery->exchange,
                                  delivery->key, delivery->body_size);
}

static bool carries_values(const struct feed_settings *feed)
{
    return feed->last_value && feed->mode == FEED_STREAM && feed->queue == NULL;
}

bool intake_is_own_revocation(const struct feed_settings *feed, const struct delivery *delivery)
{
    return feed->is_revocations &&
           slice_is(RABBIT_PROPERTY(delivery->properties, TYPE, type), REVOCATION_TYPE);
}

static struct entry *make_entry(const struct feed_settings *feed, const struct delivery *delivery,
                                struct slice key, bool is_reply, int64_t now_ms)
{
    struct buffer envelope = {0};
    if (carries_values(feed) && !is_reply) {
        marker_add_bytes(&envelope, delivery->exchange);
        marker_add_bytes(&envelope, delivery->key);
        marker_add_bytes(&envelope, delivery->encoded_properties);
    }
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
        .user = find_user(properties),
        .envelope = {envelope.data, envelope.len},
        .is_reply = is_reply,
    };
    struct message_sources sources = {&message, delivery->exchange, find_source, properties};
    struct entry *entry = intake_is_own_revocation(feed, delivery)
                              ? entry_new(feed, &message, now_ms)
                              : shaping_make_entry(feed, &sources, now_ms);
    json_decref(message.headers);
    json_decref(message.properties);
    buffer_free(&envelope);
    return entry;
}

struct entry *intake_reply(const struct feed_settings *feed, const struct delivery *delivery,
                           struct slice key, int64_t now_ms)
{
    return make_entry(feed, delivery, key, true, now_ms);
}

struct entry *intake_message(const struct feed_settings *feed, const struct delivery *delivery,
                             int64_t now_ms)
{
    /* A client's message can get here through another exchange, or through another node. */
    if (feed->is_revocations && find_user(delivery->properties).data != NULL)
        return NULL;
    if (!settings_binds(feed, delivery->key) && !intake_is_own_revocation(feed, delivery))
        return NULL;
    if (is_denied(feed, delivery)) {
        log_line(
            LOG_LEVEL_WARNING,
            "feed %s: dropped a message that the user \"%.*s\" published to the exchange %.*s, "
            "because it has no key in this feed that they may publish to; add a publish grant "
            "if it should",
            feed->name, SLICE_ARGS(refusal_excerpt(find_user(delivery->properties))),
            SLICE_ARGS(delivery->exchange));
        return NULL;
    }
    return make_entry(feed, delivery, delivery->key, false, now_ms);
}

bool intake_stored(const struct feed_settings *feed, const struct stored_message *stored,
                   struct entry **entry)
{
    struct slice rest = stored->envelope;
    struct delivery delivery = {
        .body = stored->body, .body_size = stored->body.len, .too_large = stored->too_large};
    if (!marker_take_bytes(&rest, &delivery.exchange) || !marker_take_bytes(&rest, &delivery.key) ||
        !marker_take_bytes(&rest, &delivery.encoded_properties) || delivery.key.len > KEY_MAX)
        return false;

    amqp_pool_t pool;
    init_amqp_pool(&pool, POOL_PAGE);
    delivery.properties = rabbit_decode(&pool, delivery.encoded_properties);
    if (delivery.properties != NULL)
        *entry = intake_message(feed, &delivery, stored->arrived_ms);
    empty_amqp_pool(&pool);
    return delivery.properties != NULL;
}
