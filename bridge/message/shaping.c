#include "bridge/message/shaping.h"

#include "bridge/message/body.h"
#include "bridge/message/revocation_record.h"

/* An empty body can delete a key, if other sources give all of that key's words. */
static void find_key(const struct shape *shape, const struct message_sources *sources,
                     const struct parsed_body *body, struct buffer *key, struct message *shaped)
{
    struct key_outcome outcome =
        message_key_make(key, shape->words.items, shape->words.count, sources, body->root);
    bool lacks_body = shape->key_reads_body && message_is_empty(sources->message);
    shaped->has_no_key = outcome.is_unknown || (lacks_body && outcome.missing_word > 0);
    shaped->missing_word = shaped->has_no_key ? 0 : outcome.missing_word;
    shaped->key = buffer_slice(key);
}

/* The buffer stays empty unless the message has all words of a previous key that differs. */
static void find_previous_key(const struct shape *shape, const struct message_sources *sources,
                              const struct parsed_body *body, struct buffer *key,
                              struct message *shaped)
{
    if (shape->previous_words.count == 0 || shaped->has_no_key)
        return;
    struct key_outcome outcome = message_key_make(key, shape->previous_words.items,
                                                  shape->previous_words.count, sources, body->root);
    if (outcome.missing_word > 0 || slice_equal(buffer_slice(key), shaped->key))
        key->len = 0;
    if (key->len > 0)
        shaped->previous_key = buffer_slice(key);
}

static bool meets_a_deletion(const struct shape *shape, const struct message_sources *sources,
                             const struct json_span *body)
{
    struct buffer room = {0};
    bool meets = false;
    for (size_t i = 0; i < shape->deletions.count && !meets; i++) {
        const struct comparison *comparison = &shape->deletions.items[i].comparison;
        const struct shape_source *source = &shape->deletions.items[i].source;
        meets =
            source->kind == FROM_BODY
                ? comparison_holds_at(comparison, source->path, body)
                : comparison_holds(comparison, message_source_value(sources, body, source, &room));
    }
    buffer_free(&room);
    return meets;
}

static bool is_container(const struct json_span *value)
{
    return value != NULL && json_span_is_container(value);
}

/* Absent if the body lacks it. The result may be in `room`. */
static struct slice select_data(const struct shape *shape, const struct json_span *body,
                                struct buffer *room)
{
    const struct json_span *data = json_path_find(shape->data, body);
    if (shape->fields == NULL)
        return data != NULL ? json_span_text(data) : (struct slice){0};
    if (!is_container(data))
        return (struct slice){0};
    buffer_reserve(room, data->len);
    field_filter_apply(shape->fields, data, room);
    return buffer_slice(room);
}

/* Puts `json`, which may be absent, in the place of the published body. */
static void replace_body(struct message *shaped, struct slice json)
{
    shaped->json = shaped->body = json;
    shaped->content_type = json.data != NULL ? SLICE("application/json") : (struct slice){0};
    shaped->content_encoding = (struct slice){0};
}

static void shape_body(const struct feed_settings *feed, const struct message_sources *sources,
                       const struct parsed_body *body, struct buffer *room, struct message *shaped)
{
    const struct shape *shape = feed->shape;
    bool may_delete = feed->last_value && !shaped->is_reply && !shaped->has_no_key;
    if (may_delete && meets_a_deletion(shape, sources, body->root)) {
        replace_body(shaped, (struct slice){0});
        shaped->too_large = false;
    } else if (shape->hides) {
        bool may_be_empty = message_is_empty(shaped) && (may_delete || shaped->is_reply);
        replace_body(shaped, select_data(shape, body->root, room));
        shaped->too_large = body->too_large;
        shaped->is_unreadable = shaped->json.data == NULL && !body->too_large && !may_be_empty;
    } else if (shaped->has_no_key && body->too_large) {
        shaped->too_large = true;
    } else if (shape->converts_xml && is_container(body->root)) {
        shaped->json = json_span_text(body->root);
    }
}

static void parse(const struct feed_settings *feed, const struct message *message,
                  struct parsed_body *body)
{
    if (feed->shape->reads_body || (feed->shape->converts_xml && body_is_declared_xml(message)))
        body_parse(message, feed->max_message, body);
}

static void describe_head(struct buffer *head, const struct message_sources *sources)
{
    buffer_add_counted(head, sources->exchange);
    buffer_add_counted(head, sources->message->key);
    buffer_add_counted(head, sources->message->content_type);
    buffer_add_counted(head, sources->message->content_encoding);
}

/* A user has one last value in the list of revocations, however publishers spell the key. */
static struct entry *finish_entry(const struct feed_settings *feed, const struct message *message,
                                  int64_t arrived_ms)
{
    if (!feed->is_revocations)
        return entry_new(feed, message, arrived_ms);
    struct buffer key = {0};
    struct message respelled = *message;
    revocation_record_respell_key(&key, message->key);
    respelled.key = buffer_slice(&key);
    struct entry *entry = entry_new(feed, &respelled, arrived_ms);
    buffer_free(&key);
    return entry;
}

struct entry *shaping_make_entry(const struct feed_settings *feed,
                                 const struct message_sources *sources, int64_t arrived_ms)
{
    const struct message *message = sources->message;
    if (feed->shape == NULL)
        return finish_entry(feed, message, arrived_ms);

    struct parsed_body body = {0};
    struct buffer key = {0}, previous_key = {0}, data = {0}, head = {0};
    struct message shaped = *message;
    parse(feed, message, &body);
    bool keeps_key = message->is_reply || (message->is_reduced && feed->key_headers.count > 0);
    if (shape_makes_keys(feed) && !keeps_key) {
        find_key(feed->shape, sources, &body, &key, &shaped);
        find_previous_key(feed->shape, sources, &body, &previous_key, &shaped);
    }
    shape_body(feed, sources, &body, &data, &shaped);

    describe_head(&head, sources);
    shaped.published = message;
    shaped.published_head = buffer_slice(&head);
    struct entry *entry = finish_entry(feed, &shaped, arrived_ms);
    buffer_free(&key);
    buffer_free(&previous_key);
    buffer_free(&data);
    buffer_free(&head);
    parsed_body_free(&body);
    return entry;
}

bool shaping_find_key(const struct feed_settings *feed, const struct message_sources *sources,
                      struct buffer *key, struct buffer *previous_key)
{
    struct parsed_body body = {0};
    struct message shaped = {0};
    if (feed->shape->key_reads_body || feed->shape->previous_words.count > 0)
        body_parse(sources->message, feed->max_message, &body);
    find_key(feed->shape, sources, &body, key, &shaped);
    find_previous_key(feed->shape, sources, &body, previous_key, &shaped);
    parsed_body_free(&body);
    return !shaped.has_no_key;
}
