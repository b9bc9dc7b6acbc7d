#include "bridge/auth/access.h"

#include "bridge/auth/claim_pattern.h"
#include "bridge/util/text.h"

enum {
    /* Before its claims are filled in. It bounds the work of doing so. */
    TEMPLATE_MAX = 4 * KEY_MAX,
};

enum action {
    SUBSCRIBE,
    PUBLISH,
};
static const char *const action_labels[] = {"subscribe", "publish"};

/* The grants in the token's own `harecast` claim, which are topics. */
static bool any_claimed_grant(const struct feed_settings *feed, const struct identity *identity,
                              enum action action, bool (*accepts)(struct slice, void *),
                              void *context)
{
    const json_t *topics =
        json_object_get(json_object_get(identity->claims, "harecast"), action_labels[action]);
    for (size_t i = 0; i < claim_count(topics); i++) {
        char digits[CLAIM_DIGITS_SIZE];
        struct topic topic;
        struct refusal malformed;
        if (topic_parse(claim_text(topics, i, digits), &topic, &malformed) &&
            slice_is(topic.feed, feed->name) && topic.pattern.len <= TEMPLATE_MAX &&
            claim_pattern_any(topic.pattern, identity, accepts, context))
            return true;
    }
    return false;
}

/* Offers each plain pattern that the identity (or NULL) is granted, until one is accepted. */
static bool any_grant(const struct feed_settings *feed, const struct identity *identity,
                      enum action action, bool (*accepts)(struct slice, void *), void *context)
{
    if (feed->is_revocations && !(identity != NULL && identity->is_admin))
        return false;
    if (action == SUBSCRIBE && (feed->is_public || (identity != NULL && identity->is_admin)))
        return accepts(SLICE("#"), context);
    if (identity == NULL)
        return false;
    for (size_t r = 0; r < feed->rule_count; r++) {
        const struct allow_rule *rule = &feed->rules[r];
        const struct strings *grants = action == SUBSCRIBE ? &rule->subscribe : &rule->publish;
        if (grants->count == 0 ||
            (rule->claim != NULL && !identity_has(identity, rule->claim, rule->value)))
            continue;
        for (size_t g = 0; g < grants->count; g++)
            if (claim_pattern_any(slice_of(grants->items[g]), identity, accepts, context))
                return true;
    }
    return any_claimed_grant(feed, identity, action, accepts, context);
}

static bool covers(struct slice grant, void *pattern)
{
    return pattern_covers(grant, *(const struct slice *)pattern);
}

/* A name with dots, such as an e-mail address, is several words unless it is escaped. */
static const char *advice_for(struct slice pattern, const char *sub)
{
    if (strchr(sub, '.') != NULL && pattern.len > 0 &&
        memmem(pattern.data, pattern.len, sub, strlen(sub)) != NULL)
        return "The dots in the user's name split it into words, so write {sub} in its place";
    return "Ask for less, or add a grant to an allow rule of the feed or to the token's "
           "\"harecast\" claim";
}

static bool decide(const struct feed_settings *feed, struct caller caller, enum action action,
                   struct slice pattern, struct refusal *why)
{
    if (any_grant(feed, caller.identity, action, covers, &pattern))
        return true;
    if (feed->is_revocations)
        return refuse(why, REFUSAL_FORBIDDEN,
                      "the feed \"%s\" is the list of revocations, which is closed to all clients",
                      feed->name);
    if (caller.identity != NULL)
        return refuse(why, REFUSAL_FORBIDDEN,
                      "user \"%.*s\" may not %s to %s/%.*s: no grant covers all of it. %s",
                      SLICE_ARGS(refusal_excerpt(slice_of(caller.identity->sub))),
                      action_labels[action], feed->name, SLICE_ARGS(refusal_excerpt(pattern)),
                      advice_for(pattern, caller.identity->sub));
    if (caller.failure != NULL) {
        *why = *caller.failure;
        return false;
    }
    return refuse(why, REFUSAL_UNAUTHORIZED,
                  "it takes an identity to %s to the feed \"%s\": send a token as Authorization: "
                  "Bearer or as access_token, or log in%s",
                  action_labels[action], feed->name,
                  action == SUBSCRIBE ? ". To open the feed to all, set public = true in it" : "");
}

static bool make_plain(struct caller caller, struct slice template, struct buffer *out,
                       struct slice *plain, struct refusal *why)
{
    if (template.len > TEMPLATE_MAX)
        return pattern_check(template, why);
    bool is_admin = caller.identity != NULL && caller.identity->is_admin;
    struct slice name = claim_pattern_find_unfilled(template, is_admin ? NULL : caller.identity);
    if (name.data == NULL) {
        size_t start = out->len;
        claim_pattern_fill(template, caller.identity, out);
        *plain = (struct slice){out->data + start, out->len - start};
        return pattern_check(*plain, why);
    }
    if (is_admin)
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "{%.*s} stands for a user's claim, and a tail has no user: write the word "
                      "itself, or * for everybody's",
                      SLICE_ARGS(refusal_excerpt(name)));
    if (caller.identity != NULL)
        return refuse(why, REFUSAL_FORBIDDEN,
                      "{%.*s} in the topic stands for a claim, and this user's is missing, empty "
                      "or a list: write the word itself",
                      SLICE_ARGS(refusal_excerpt(name)));
    if (caller.failure != NULL) {
        *why = *caller.failure;
        return false;
    }
    return refuse(why, REFUSAL_UNAUTHORIZED,
                  "{%.*s} in the topic stands for a claim, so it takes an identity: send a token, "
                  "or log in",
                  SLICE_ARGS(refusal_excerpt(name)));
}

static const struct configured_feed *find_feed(const struct feed_set *feed_set, struct slice name,
                                               struct refusal *why)
{
    const struct configured_feed *feed = feed_set_find(feed_set, name);
    if (feed == NULL)
        refusal_set(
            why, REFUSAL_UNKNOWN_FEED,
            "there is no feed \"%.*s\": a topic is FEED/ROUTING.KEY, where FEED is the name "
            "of a feed in the configuration",
            SLICE_ARGS(refusal_excerpt(name)));
    return feed;
}

static bool check_whole(const struct feed_settings *feed, struct slice pattern, struct refusal *why)
{
    return feed->mode != FEED_WORK || slice_is(pattern, "#") ||
           refuse(why, REFUSAL_BAD_REQUEST,
                  "\"%s\" is a work feed, which is subscribed whole: leave out the pattern",
                  feed->name);
}

const struct configured_feed *access_subscribe(const struct feed_set *feed_set,
                                               struct caller caller, struct topic topic,
                                               struct buffer *pattern, struct refusal *why)
{
    const struct configured_feed *feed = find_feed(feed_set, topic.feed, why);
    struct slice plain = {0};
    bool allowed = feed != NULL && make_plain(caller, topic.pattern, pattern, &plain, why) &&
                   check_whole(feed->settings, plain, why) &&
                   decide(feed->settings, caller, SUBSCRIBE, plain, why);
    return allowed ? feed : NULL;
}

bool access_still_allowed(const struct feed_set *feed_set, struct caller caller, struct topic topic,
                          struct refusal *why)
{
    const struct configured_feed *feed = feed_set_find(feed_set, topic.feed);
    if (feed == NULL)
        return refuse(why, REFUSAL_FEED_REMOVED,
                      "the feed \"%.*s\" has been removed from the configuration",
                      SLICE_ARGS(topic.feed));
    if (decide(feed->settings, caller, SUBSCRIBE, topic.pattern, why))
        return true;
    if (why->code == REFUSAL_UNAUTHORIZED)
        why->code = REFUSAL_FORBIDDEN;
    return false;
}

static bool check_key(struct slice key, struct refusal *why)
{
    return pattern_is_literal(key) ||
           refuse(why, REFUSAL_BAD_REQUEST,
                  "a message is published to one routing key: \"%.*s\" has a wildcard",
                  SLICE_ARGS(refusal_excerpt(key)));
}

static bool check_destination(const struct feed_settings *feed, struct refusal *why)
{
    return feed->publish_exchange != NULL ||
           refuse(why, REFUSAL_FORBIDDEN,
                  "the feed \"%s\" has nowhere to publish to: set publish_exchange in it",
                  feed->name);
}

const struct configured_feed *access_publish(const struct feed_set *feed_set, struct caller caller,
                                             struct topic topic, struct buffer *key,
                                             struct refusal *why)
{
    const struct configured_feed *feed = find_feed(feed_set, topic.feed, why);
    struct slice plain = {0};
    bool allowed = feed != NULL && make_plain(caller, topic.pattern, key, &plain, why) &&
                   check_key(plain, why) && decide(feed->settings, caller, PUBLISH, plain, why) &&
                   check_destination(feed->settings, why);
    return allowed ? feed : NULL;
}

static bool matches(struct slice grant, void *key)
{
    return pattern_matches(grant, *(const struct slice *)key);
}

bool access_has_publish_grant(const struct feed_settings *feed, const struct identity *identity,
                              struct slice key)
{
    return any_grant(feed, identity, PUBLISH, matches, &key);
}

static bool accept_any(struct slice grant, void *context)
{
    (void)grant;
    (void)context;
    return true;
}

bool access_has_any_publish_grant(const struct feed_settings *feed, const struct identity *identity)
{
    return any_grant(feed, identity, PUBLISH, accept_any, NULL);
}

static bool collect(struct slice grant, void *array)
{
    json_array_append_new(array, text_to_json(grant));
    return false;
}

json_t *access_grants(const struct feed_set *feed_set, const struct identity *identity)
{
    json_t *grants = json_array();
    for (size_t i = 0; i < feed_set->feed_count; i++) {
        const struct feed_settings *feed = feed_set->feeds[i].settings;
        json_t *subscribe = json_array();
        json_t *publish = json_array();
        any_grant(feed, identity, SUBSCRIBE, collect, subscribe);
        any_grant(feed, identity, PUBLISH, collect, publish);
        if (json_array_size(subscribe) + json_array_size(publish) > 0)
            json_array_append_new(grants, json_pack("{sssOsO}", "feed", feed->name, "subscribe",
                                                    subscribe, "publish", publish));
        json_decref(subscribe);
        json_decref(publish);
    }
    return grants;
}
