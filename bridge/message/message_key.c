#include "bridge/message/message_key.h"

#include <sodium.h>

#include "bridge/match/pattern.h"
#include "bridge/util/text.h"

enum {
    DIGEST_BYTES = 8
};

struct operand operand_of_json(const json_t *value, struct buffer *room)
{
    if (value == NULL)
        return (struct operand){OPERAND_MISSING, {0}};
    room->len = 0;
    if (json_is_string(value))
        buffer_add(room, text_of_json(value));
    else
        text_add_json(room, value);
    enum operand_kind kind = json_is_string(value)    ? OPERAND_STRING
                             : json_is_number(value)  ? OPERAND_NUMBER
                             : json_is_boolean(value) ? OPERAND_BOOLEAN
                             : json_is_null(value)    ? OPERAND_NULL
                                                      : OPERAND_CONTAINER;
    return (struct operand){kind, buffer_slice(room)};
}

struct operand message_source_value(const struct message_sources *sources,
                                    const struct json_span *body, const struct shape_source *source,
                                    struct buffer *room)
{
    switch (source->kind) {
    case FROM_BODY:
        return operand_of_span(json_path_find(source->path, body), room);
    case FROM_EXCHANGE:
        return (struct operand){OPERAND_STRING, sources->exchange};
    case FROM_ROUTING_KEY:
        return (struct operand){OPERAND_STRING, sources->message->key};
    default:
        return sources->find(sources->context, source, room);
    }
}

/* No pattern can spell so long a word, so no subscriber loses by it. No escaped value begins with
 * `~~`. */
void message_key_add_word(struct buffer *key, struct slice text)
{
    size_t at = key->len;
    pattern_add_word(key, text);
    if (key->len - at <= KEY_MAX)
        return;
    unsigned char digest[crypto_generichash_BYTES_MIN];
    char digits[2 * DIGEST_BYTES + 1];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)key->data + at, key->len - at,
                       NULL, 0);
    key->len = at;
    buffer_printf(key, "~~%s", sodium_bin2hex(digits, sizeof digits, digest, DIGEST_BYTES));
}

bool message_key_is_digest(struct slice word)
{
    return slice_take_prefix(&word, SLICE("~~")) && word.len == 2 * (size_t)DIGEST_BYTES;
}

enum word_outcome {
    WORD_FOUND,
    WORD_MISSING, /* none of its sources is a string, a number or a boolean */
    WORD_UNKNOWN, /* it may be in a body that cannot be read */
};

static enum word_outcome add_word(struct buffer *key, const struct shape_word *word,
                                  const struct message_sources *sources,
                                  const struct json_span *body, struct buffer *room)
{
    for (size_t i = 0; i < word->choices.count; i++) {
        const struct shape_source *source = &word->choices.items[i];
        if (source->kind == FROM_BODY && body == NULL && !message_is_empty(sources->message))
            return WORD_UNKNOWN;
        struct operand value = message_source_value(sources, body, source, room);
        if (value.kind != OPERAND_STRING && value.kind != OPERAND_NUMBER &&
            value.kind != OPERAND_BOOLEAN)
            continue;
        if (source->kind == FROM_ROUTING_KEY)
            buffer_add(key, value.text);
        else
            message_key_add_word(key, value.text);
        return WORD_FOUND;
    }
    return WORD_MISSING;
}

struct key_outcome message_key_make(struct buffer *key, const struct shape_word *words,
                                    size_t count, const struct message_sources *sources,
                                    const struct json_span *body)
{
    struct buffer room = {0};
    struct key_outcome outcome = {0};
    for (unsigned i = 0; i < count; i++) {
        if (i > 0)
            buffer_add_byte(key, '.');
        enum word_outcome word = add_word(key, &words[i], sources, body, &room);
        outcome.is_unknown = outcome.is_unknown || word == WORD_UNKNOWN;
        if (word != WORD_FOUND && outcome.missing_word == 0)
            outcome.missing_word = i + 1;
    }
    buffer_free(&room);
    return outcome;
}
