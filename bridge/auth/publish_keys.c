#include "bridge/auth/publish_keys.h"

#include <sodium.h>

#include "bridge/message/shaping.h"
#include "bridge/util/text.h"

enum {
    DENIAL_BYTES = 8
};

/* The bindings of somebody else's queue are unknown, so we assume that it gets what is published to
 * its own feed. */
static bool comes_back(const struct feed_settings *feed)
{
    return feed->queue != NULL || settings_reads_exchange(feed, slice_of(feed->publish_exchange));
}

static bool check_given_header(const json_t *given, const char *name, struct slice word,
                               size_t number, struct refusal *why)
{
    struct buffer room = {0}, escaped = {0};
    pattern_add_word(&escaped, operand_of_json(given, &room).text);
    bool agrees = escaped.len > 0 && slice_equal(buffer_slice(&escaped), word);
    buffer_free(&room);
    buffer_free(&escaped);
    return agrees || refuse(why, REFUSAL_FORBIDDEN,
                            "the header \"%s\" is word %zu of this feed's keys, so it must equal "
                            "that word of the topic",
                            name, number);
}

static bool add_header(json_t *headers, const char *name, struct slice word, struct refusal *why)
{
    struct buffer text = {0};
    bool is_word = pattern_read_word(&text, word);
    if (is_word)
        json_object_set_new_nocheck(headers, name, text_to_json(buffer_slice(&text)));
    buffer_free(&text);
    return is_word || refuse(why, REFUSAL_BAD_REQUEST, "write a ~ in the key as ~7E");
}

static bool fill_header(struct client_message *message, const char *name, struct slice word,
                        size_t number, struct refusal *why)
{
    const json_t *given = json_object_get(message->headers, name);
    if (given != NULL)
        return check_given_header(given, name, word, number, why);
    return !comes_back(message->feed) || add_header(message->headers, name, word, why);
}

static bool ends_in_routing_key(const struct shape *shape)
{
    const struct shape_word *last = &shape->words.items[shape->words.count - 1];
    return last->choices.items[last->choices.count - 1].kind == FROM_ROUTING_KEY;
}

bool publish_keys_fill(struct client_message *message, struct refusal *why)
{
    const struct feed_settings *feed = message->feed;
    message->routing_key = message->key;
    if (!shape_makes_keys(feed))
        return true;

    size_t count = feed->shape->words.count;
    size_t single_words = count - ends_in_routing_key(feed->shape);
    struct slice rest = message->key.len > 0 ? message->key : SLICE("");
    bool has_enough = true;
    for (size_t i = 0; i < single_words; i++) {
        const struct shape_source *source = &feed->shape->words.items[i].choices.items[0];
        struct slice word = {0};
        has_enough = slice_split(&rest, '.', &word);
        if (source->kind == FROM_HEADER && !fill_header(message, source->name, word, i + 1, why))
            return false;
    }
    if (!comes_back(feed))
        return true;
    if (single_words < count)
        message->routing_key = rest;
    return (has_enough && (rest.data != NULL) == (single_words < count)) ||
           refuse(why, REFUSAL_BAD_REQUEST, "a key of feed %s has %s%zu words, one for each %s",
                  feed->name, single_words < count ? "at least " : "", count,
                  feed->key.count > 0 ? "item of its setting key" : "of its key_headers");
}

static struct operand text_if_given(struct slice text)
{
    return (struct operand){text.len > 0 ? OPERAND_STRING : OPERAND_MISSING, text};
}

/* amqp/publish/ sets some properties only as it sends. No topic or grant can spell a NUL, so only a
 * wildcard covers a word that comes from one of those. */
static struct operand find_outgoing(const void *context, const struct shape_source *source,
                                    struct buffer *room)
{
    const struct client_message *message = context;
    struct slice name = slice_of(source->name);
    if (source->kind == FROM_HEADER)
        return operand_of_json(json_object_get(message->headers, source->name), room);
    if (slice_is(name, "content_type"))
        return text_if_given(message->content_type);
    if (slice_is(name, "correlation_id") && message->correlation_id.len > 0)
        return text_if_given(message->correlation_id);
    bool is_set_later =
        slice_is(name, "message_id") || slice_is(name, "delivery_mode") ||
        slice_is(name, "timestamp") ||
        (message->is_request && (slice_is(name, "correlation_id") || slice_is(name, "reply_to") ||
                                 slice_is(name, "expiration")));
    return text_if_given(is_set_later ? SLICE("\0") : SLICE(""));
}

/* False also if the message would delete a previous key that the caller may not publish to. */
static bool find_key(const struct feed_settings *feed, struct caller caller,
                     const struct client_message *message, struct buffer *key, struct refusal *why)
{
    struct message_sources sources = {
        .message = &(struct message){.key = message->routing_key,
                                     .body = message->body,
                                     .content_type = message->content_type},
        .exchange = slice_of(message->feed->publish_exchange),
        .find = find_outgoing,
        .context = message,
    };
    struct buffer previous = {0};
    key->len = 0;
    bool has_key = shaping_find_key(feed, &sources, key, &previous);
    bool may_move = previous.len == 0 ||
                    access_has_publish_grant(feed, caller.identity, buffer_slice(&previous));
    buffer_free(&previous);
    if (!has_key)
        return refuse(
            why, REFUSAL_BAD_REQUEST,
            "the feed \"%s\" takes its keys from the body, so send JSON or XML of at most "
            "max_message bytes",
            feed->name);
    return may_move || refuse(why, REFUSAL_FORBIDDEN,
                              "in the feed \"%s\" the message would delete its previous key, which "
                              "this user may not publish to",
                              feed->name);
}

static bool check_own_feed(struct caller caller, const struct client_message *message,
                           struct buffer *key, struct refusal *why)
{
    const struct feed_settings *feed = message->feed;
    if (!shape_makes_keys(feed) || !comes_back(feed))
        return true;
    return find_key(feed, caller, message, key, why) &&
           (slice_equal(buffer_slice(key), message->key) ||
            refuse(why, REFUSAL_FORBIDDEN,
                   "the feed \"%s\" takes a message's key from its contents, and they do not give "
                   "the key of the topic",
                   feed->name));
}

/* A message without any of a feed's key_headers names nobody in it. */
static bool takes_key_from(const struct feed_settings *feed, const struct client_message *message)
{
    for (size_t i = 0; i < feed->key_headers.count; i++)
        if (json_object_get(message->headers, feed->key_headers.items[i]) != NULL)
            return true;
    return feed->key.count > 0;
}

static bool reads_directly(const struct feed_settings *feed, const struct client_message *message)
{
    return feed->broker == message->feed->broker &&
           settings_reads_exchange(feed, slice_of(message->feed->publish_exchange));
}

static bool check_other_feed(const struct feed_settings *feed, struct caller caller,
                             const struct client_message *message, struct buffer *key,
                             struct refusal *why)
{
    if (feed == message->feed || !reads_directly(feed, message) ||
        (!feed->is_revocations && !takes_key_from(feed, message)) ||
        !settings_binds(feed, message->routing_key))
        return true;
    if (feed->is_revocations)
        return refuse(why, REFUSAL_FORBIDDEN,
                      "the message would reach the feed \"%s\", which is the list of revocations; "
                      "give that an exchange of its own, or narrow its bind",
                      feed->name);
    return find_key(feed, caller, message, key, why) &&
           (access_has_publish_grant(feed, caller.identity, buffer_slice(key)) ||
            refuse(
                why, REFUSAL_FORBIDDEN,
                "the feed \"%s\" reads the same exchange, and the message would have a key there "
                "that this user may not publish to",
                feed->name));
}

/* A back end may copy the header to a message of its own. That is not denied, because the digest
 * also covers where this one was sent and its size. Every later release must compute it alike. */
static void add_denial(struct buffer *out, const struct feed_settings *feed, struct slice exchange,
                       struct slice routing_key, uint64_t body_size)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s %ju %zu ", feed->name, (uintmax_t)body_size, exchange.len);
    buffer_add(&text, exchange);
    buffer_add(&text, routing_key);
    unsigned char digest[crypto_generichash_BYTES_MIN];
    char digits[2 * DENIAL_BYTES + 1];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)text.data, text.len, NULL, 0);
    buffer_add_text(out, sodium_bin2hex(digits, sizeof digits, digest, DENIAL_BYTES));
    buffer_free(&text);
}

/* Whether the feed must drop the message, should the broker's own bindings take it there. The key
 * of a job gives it to nobody in particular. */
static bool must_deny(const struct feed_settings *feed, struct caller caller,
                      const struct client_message *message, struct buffer *key)
{
    bool is_checked = feed == message->feed ? comes_back(feed) : reads_directly(feed, message);
    if (is_checked || feed->mode == FEED_WORK || feed->is_revocations ||
        !takes_key_from(feed, message) || !settings_binds(feed, message->routing_key))
        return false;
    struct refusal why;
    return !access_has_any_publish_grant(feed, caller.identity) ||
           !find_key(feed, caller, message, key, &why) ||
           !access_has_publish_grant(feed, caller.identity, buffer_slice(key));
}

static void add_denials(const struct feed_set *feed_set, struct caller caller,
                        struct client_message *message, struct buffer *key)
{
    struct buffer denials = {0};
    json_object_del(message->headers, DENIED_HEADER);
    for (size_t i = 0; i < feed_set->feed_count; i++)
        if (must_deny(feed_set->feeds[i].settings, caller, message, key))
            add_denial(&denials, feed_set->feeds[i].settings,
                       slice_of(message->feed->publish_exchange), message->routing_key,
                       message->body.len);
    if (denials.len > 0)
        json_object_set_new(message->headers, DENIED_HEADER, text_to_json(buffer_slice(&denials)));
    buffer_free(&denials);
}

bool publish_keys_check(const struct feed_set *feed_set, struct caller caller,
                        struct client_message *message, struct refusal *why)
{
    struct buffer key = {0};
    bool is_allowed = check_own_feed(caller, message, &key, why);
    for (size_t i = 0; is_allowed && i < feed_set->feed_count; i++)
        is_allowed = check_other_feed(feed_set->feeds[i].settings, caller, message, &key, why);
    if (is_allowed)
        add_denials(feed_set, caller, message, &key);
    buffer_free(&key);
    return is_allowed;
}

bool publish_keys_is_denied(const struct feed_settings *feed, struct slice denials,
                            struct slice exchange, struct slice routing_key, uint64_t body_size)
{
    struct buffer denial = {0};
    add_denial(&denial, feed, exchange, routing_key, body_size);
    bool is_denied =
        denials.len > 0 && memmem(denials.data, denials.len, buffer_text(&denial), denial.len);
    buffer_free(&denial);
    return is_denied;
}
