#include "bridge/subscription/spec.h"

#include <assert.h>

#include "bridge/config/shape.h"
#include "bridge/store/feed.h"
#include "bridge/subscription/cursor.h"

static bool list_feeds(const struct feed_set *feed_set, const struct subscription_spec *spec,
                       struct feed_list *feeds, struct refusal *why)
{
    feeds->count = 0;
    for (size_t i = 0; i < spec->topic_count; i++) {
        const struct configured_feed *feed = feed_set_find(feed_set, spec->topics[i].feed);
        assert(feed != NULL);
        unsigned index = 0;
        while (index < feeds->count && feeds->items[index] != feed)
            index++;
        if (index == SUBSCRIPTION_FEEDS_MAX)
            return refuse(why, REFUSAL_BAD_REQUEST,
                          "a subscription may name at most %d feeds; split it",
                          SUBSCRIPTION_FEEDS_MAX);
        if (index == feeds->count)
            feeds->items[feeds->count++] = feed;
    }
    return true;
}

static bool check_limits(const struct subscription_spec *spec, struct refusal *why)
{
    if (spec->topic_count == 0 || spec->topic_count > SUBSCRIPTION_TOPICS_MAX)
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "a subscription needs 1 to %d topics, each FEED or FEED/PATTERN",
                      SUBSCRIPTION_TOPICS_MAX);
    if (spec->where_count > SUBSCRIPTION_WHERE_MAX)
        return refuse(why, REFUSAL_BAD_REQUEST, "a subscription may have at most %d of `where`",
                      SUBSCRIPTION_WHERE_MAX);
    if (spec->recent > SUBSCRIPTION_RECENT_MAX)
        return refuse(why, REFUSAL_BAD_REQUEST, "recent may be at most %d",
                      SUBSCRIPTION_RECENT_MAX);
    if (spec->latest_ms > SUBSCRIPTION_LATEST_MAX)
        return refuse(why, REFUSAL_BAD_REQUEST, "latest may be at most %d milliseconds",
                      SUBSCRIPTION_LATEST_MAX);
    return true;
}

bool spec_check_header(struct slice name, const struct feed_list *feeds, struct refusal *why)
{
    for (unsigned i = 0; i < feeds->count; i++)
        if (strings_contain(&feeds->items[i]->settings->headers, name))
            return true;
    return refuse(why, REFUSAL_BAD_REQUEST,
                  "where names the header \"%.*s\", which feed %s does not expose; add it to the "
                  "feed's headers, or test the data, as in data.region=north",
                  SLICE_ARGS(name), feeds->items[0]->settings->name);
}

/* A condition on what `fields` hides would silently never hold. */
static bool check_path(const struct condition *condition, const struct feed_list *feeds,
                       struct refusal *why)
{
    for (unsigned i = 0; i < feeds->count; i++) {
        const struct shape *shape = feeds->items[i]->settings->shape;
        if (shape == NULL || shape->fields == NULL ||
            !field_filter_hides(shape->fields, condition->path))
            return true;
    }
    return refuse(why, REFUSAL_BAD_REQUEST,
                  "where can test only the fields that feed %s lists; add to its fields, or "
                  "correct the path %.*s",
                  feeds->items[0]->settings->name, SLICE_ARGS(condition->comparison.source));
}

/* A header's name may hold colons or begin with `data.`, so the longest exposed name decides. */
static bool resolve_condition(struct slice text, const struct feed_list *feeds,
                              struct condition_text *resolved, struct refusal *why)
{
    if (text.len > SUBSCRIPTION_CONDITION_MAX)
        return refuse(why, REFUSAL_BAD_REQUEST, "a condition of where may have at most %d bytes",
                      SUBSCRIPTION_CONDITION_MAX);
    *resolved = (struct condition_text){.text = text};
    for (unsigned i = 0; i < feeds->count; i++) {
        struct slice name = strings_find_header_name(&feeds->items[i]->settings->headers, text);
        if (name.len > resolved->name_len)
            resolved->name_len = (uint32_t)name.len;
    }
    if (resolved->name_len > 0)
        return true;
    if (condition_names_data(text)) {
        struct condition condition;
        bool is_good =
            condition_parse(*resolved, &condition, why) && check_path(&condition, feeds, why);
        condition_free(&condition);
        return is_good;
    }
    struct slice name;
    if (slice_split(&text, ':', &name) && name.len > 0 && text.data != NULL)
        return spec_check_header(name, feeds, why);
    return refuse(why, REFUSAL_BAD_REQUEST,
                  "where must test the data, as in data.status=open or data.total>=100, or be "
                  "NAME:VALUE for a header, as in region:north");
}

/* How many words each of the feed's keys has, or 0 if `key` does not fix that. */
static size_t count_key_words(const struct feed_settings *feed)
{
    if (feed->key.count == 0)
        return 0;
    const struct shape_word *last = &feed->shape->words.items[feed->key.count - 1];
    for (size_t i = 0; i < last->choices.count; i++)
        if (last->choices.items[i].kind == FROM_ROUTING_KEY)
            return 0;
    return feed->key.count;
}

/* A pattern with too few or too many words would silently match nothing. */
static bool check_word_count(const struct topic *topic, const struct feed_settings *feed,
                             struct refusal *why)
{
    size_t wanted = count_key_words(feed), count = 0;
    if (wanted == 0)
        return true;
    bool has_hash = false;
    for (struct slice rest = topic->pattern, word; slice_split(&rest, '.', &word);) {
        if (slice_is(word, "#"))
            has_hash = true;
        else
            count++;
    }
    /* The empty pattern is one empty word. */
    if (topic->pattern.len == 0)
        count = 1;
    return count == wanted || (has_hash && count < wanted) ||
           refuse(why, REFUSAL_BAD_REQUEST,
                  "every key of feed %s has %zu word%s, so nothing can match %s/%.*s; * stands for "
                  "any one word, and # for any number",
                  feed->name, wanted, wanted == 1 ? "" : "s", feed->name,
                  SLICE_ARGS(topic->pattern));
}

bool spec_resolve(const struct subscription_spec *spec, const struct feed_set *feed_set,
                  struct feed_list *feeds, struct condition_text *where, struct refusal *why)
{
    if (!check_limits(spec, why) || !list_feeds(feed_set, spec, feeds, why))
        return false;
    for (size_t i = 0; i < spec->topic_count; i++) {
        const struct topic *topic = &spec->topics[i];
        if (!check_word_count(topic, feed_set_find(feed_set, topic->feed)->settings, why))
            return false;
    }
    bool has_values = false;
    for (unsigned i = 0; i < feeds->count; i++)
        has_values = has_values || feeds->items[i]->settings->last_value;
    if (spec->snapshot && !has_values)
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "feed %s keeps no last values; set last_value = true on it, or leave out "
                      "snapshot",
                      feeds->items[0]->settings->name);

    for (size_t i = 0; i < spec->where_count; i++)
        if (!resolve_condition(spec->where[i], feeds, &where[i], why))
            return false;
    return true;
}

static bool check_feed_started(const struct feed_set *feed_set, struct slice name,
                               struct slice cursor, struct refusal *why)
{
    struct feed *feed = feed_set_find(feed_set, name)->feed;
    struct position position;
    return feed_is_caught_up(feed) || !cursor_find_position(cursor, name, &position) ||
           position.has_offset ||
           refuse(why, REFUSAL_UNAVAILABLE,
                  "feed %.*s is starting or cannot reach its broker; connect again shortly",
                  SLICE_ARGS(name));
}

bool spec_check_started(const struct feed_set *feed_set, const struct subscription_spec *spec,
                        struct refusal *why)
{
    for (size_t i = 0; i < spec->topic_count; i++)
        if (!check_feed_started(feed_set, spec->topics[i].feed, spec->cursor, why))
            return false;
    return true;
}
