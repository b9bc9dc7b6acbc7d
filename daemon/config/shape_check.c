#include "daemon/config/shape_check.h"

#include "bridge/config/shape.h"
#include "daemon/config/check.h"

static bool check_source(const struct shape_source *source, struct fault *fault)
{
    return source->kind != FROM_PROPERTY || check_property(source->name, fault);
}

bool check_key_word(const char *text, struct fault *fault)
{
    struct shape_word word;
    bool is_good = shape_word_parse(text, &word, &fault->why);
    for (size_t i = 0; is_good && i < word.choices.count; i++)
        is_good = check_source(&word.choices.items[i], fault);
    shape_word_free(&word);
    return is_good;
}

bool check_data(const char *text, struct fault *fault)
{
    if (strcmp(text, "body") != 0 && strncmp(text, "body.", strlen("body.")) != 0)
        return fault_set(fault, "\"%s\" is not in the body; write it like body.message", text);
    struct shape_source source;
    bool is_good = shape_source_parse(slice_of(text), &source, &fault->why);
    shape_source_free(&source);
    return is_good;
}

bool check_field(const char *text, struct fault *fault)
{
    struct json_step *path = json_path_parse(slice_of(text), &fault->why);
    bool is_good = path != NULL;
    free(path);
    return is_good;
}

bool check_deletion(const char *text, struct fault *fault)
{
    struct shape_deletion deletion;
    bool is_good =
        shape_deletion_parse(text, &deletion, &fault->why) && check_source(&deletion.source, fault);
    shape_deletion_free(&deletion);
    return is_good;
}

static bool takes_routing_key(const char *text)
{
    struct shape_word word;
    struct refusal why;
    bool takes = false;
    shape_word_parse(text, &word, &why);
    for (size_t i = 0; i < word.choices.count; i++)
        takes |= word.choices.items[i].kind == FROM_ROUTING_KEY;
    shape_word_free(&word);
    return takes;
}

static bool check_words(const struct strings *words, struct fault *fault)
{
    for (size_t i = 0; i + 1 < words->count; i++)
        if (takes_routing_key(words->items[i]))
            return fault_set(fault, "routing_key has any number of words, so it must come last");
    return words->count <= SHAPE_WORDS_MAX ||
           fault_set(fault, "the list may have %d words", SHAPE_WORDS_MAX);
}

static bool check_last_value(const struct feed_settings *feed, struct fault *fault)
{
    return feed->last_value ||
           fault_set(fault, "there are no last values to delete; set last_value = true");
}

static bool check_key(const struct feed_settings *feed, struct fault *fault)
{
    if (feed->key.count > 0 && feed->key_headers.count > 0)
        return fault_set(fault, "a feed has key or key_headers, not both; write each header as "
                                "header.NAME in key");
    return check_words(&feed->key, fault);
}

static bool check_previous_key(const struct feed_settings *feed, struct fault *fault)
{
    if (feed->previous_key.count == 0)
        return true;
    if (feed->previous_key.count != feed->key.count)
        return fault_set(fault, "the list must have as many words as key");
    return check_last_value(feed, fault) && check_words(&feed->previous_key, fault);
}

static bool check_fields(const struct feed_settings *feed, struct fault *fault)
{
    return feed->fields.count <= SHAPE_FIELDS_MAX ||
           fault_set(fault,
                     "the list may have %d paths; one that ends at an object passes all of it",
                     SHAPE_FIELDS_MAX);
}

static bool check_deletions(const struct feed_settings *feed, struct fault *fault)
{
    if (feed->delete_when.count > 0 && !check_last_value(feed, fault))
        return false;
    return feed->delete_when.count <= SHAPE_DELETIONS_MAX ||
           fault_set(fault, "the list may have %d conditions", SHAPE_DELETIONS_MAX);
}

const char *shape_check_feed(const struct feed_settings *feed, struct fault *fault)
{
    if (!check_key(feed, fault))
        return "key";
    if (!check_previous_key(feed, fault))
        return "previous_key";
    if (!check_fields(feed, fault))
        return "fields";
    return check_deletions(feed, fault) ? NULL : "delete_when";
}
