/* A feed's `key`, `key_headers`, `previous_key`, `data`, `fields` and `delete_when`, parsed. It is
 * immutable, and borrows from the feed's settings. bridge/message/shaping.h applies it. */
#pragma once

#include "bridge/config/settings.h"
#include "bridge/match/comparison.h"
#include "bridge/match/field_filter.h"

enum {
    SHAPE_WORDS_MAX = 32,
    SHAPE_CHOICES_MAX = 8, /* for one word */
    SHAPE_FIELDS_MAX = 256,
    SHAPE_DELETIONS_MAX = 32,
};

enum shape_source_kind {
    FROM_BODY,
    FROM_HEADER,
    FROM_PROPERTY,
    FROM_EXCHANGE,
    FROM_ROUTING_KEY,
};

/* The part of a message that a value is taken from. */
struct shape_source {
    enum shape_source_kind kind;
    char *name;             /* of a header or property */
    struct json_step *path; /* into the body */
};

/* One word of the key. The first of its sources that is present gives it. */
struct shape_word {
    const char *text; /* as the operator wrote it */
    ARRAY(struct shape_source) choices;
};

struct shape_deletion {
    struct comparison comparison;
    struct shape_source source;
};

struct shape {
    ARRAY(struct shape_word) words;          /* none when the key is the routing key */
    ARRAY(struct shape_word) previous_words; /* none, or as many */
    struct json_step *data;                  /* without steps for the whole body */
    struct field_filter *fields;             /* NULL when all of the data passes */
    ARRAY(struct shape_deletion) deletions;

    bool hides;             /* it has `data` or `fields` */
    bool converts_xml;      /* it has those or `key` */
    bool key_reads_body;    /* some source of the key is in the body */
    bool reads_body;        /* or anything else needs the body parsed */
    bool reads_beyond_body; /* some setting has a source that is not in the body */

    /* Cursors carry this, so every later release must compute it alike. */
    uint32_t digest;
};

/* Each parses one value of a setting. Call the matching free function whatever the result. */
bool shape_word_parse(const char *text, struct shape_word *word, struct refusal *why);
bool shape_deletion_parse(const char *text, struct shape_deletion *deletion, struct refusal *why);
void shape_deletion_free(struct shape_deletion *deletion);
bool shape_source_parse(struct slice text, struct shape_source *source, struct refusal *why);
void shape_word_free(struct shape_word *word);
void shape_source_free(struct shape_source *source);

/* The feed's values have passed those functions. NULL if it has none of these settings. */
struct shape *shape_new(const struct feed_settings *feed);
void shape_free(struct shape *shape);

/* Whether the feed's keys are something other than routing keys. */
static inline bool shape_makes_keys(const struct feed_settings *feed)
{
    return feed->key.count > 0 || feed->key_headers.count > 0;
}

/* Of the settings of a shape, release 0.1 had only `key_headers`. */
static inline bool shape_has_only_key_headers(const struct feed_settings *feed)
{
    return feed->key_headers.count > 0 && !feed->shape->hides && feed->delete_when.count == 0;
}

/* Whether `key`, `previous_key` or `delete_when` reads this header. */
bool shape_reads_header(const struct feed_settings *feed, struct slice name);
