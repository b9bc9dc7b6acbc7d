/* Reads a feed's sources from a message, and makes its key from them. Thread: any. */
#pragma once

#include "bridge/config/shape.h"
#include "bridge/message/entry.h"

/* A message as a feed's sources see it. */
struct message_sources {
    const struct message *message; /* its `key` is the routing key */
    struct slice exchange;

    /* Finds a header or a property. The result may be in `room`. */
    struct operand (*find)(const void *context, const struct shape_source *source,
                           struct buffer *room);
    const void *context;
};

/* For `find`. The value may be NULL, and its text replaces the contents of `room`. */
struct operand operand_of_json(const json_t *value, struct buffer *room);

/* `body` is NULL if the message has none that could be parsed. */
struct operand message_source_value(const struct message_sources *sources,
                                    const struct json_span *body, const struct shape_source *source,
                                    struct buffer *room);

struct key_outcome {
    unsigned missing_word; /* the number, from 1, of the first word that is left empty; or 0 */
    bool is_unknown;       /* some word may be in a body that could not be parsed */
};

/* Fills an empty buffer with the key. It may be longer than KEY_MAX, but none of its words is. */
struct key_outcome message_key_make(struct buffer *key, const struct shape_word *words,
                                    size_t count, const struct message_sources *sources,
                                    const struct json_span *body);

/* Appends the text as one escaped word, or as a digest if that would be longer than KEY_MAX. */
void message_key_add_word(struct buffer *key, struct slice text);
bool message_key_is_digest(struct slice word);
