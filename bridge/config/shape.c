#include "bridge/config/shape.h"

#include <assert.h>
#include <endian.h>
#include <sodium.h>

#include "bridge/match/pattern.h"

static bool name_source(struct shape_source *source, enum shape_source_kind kind, struct slice name,
                        struct refusal *why)
{
    *source = (struct shape_source){.kind = kind, .name = memory_copy(name.data, name.len)};
    return (name.len > 0 && name.len <= KEY_MAX) ||
           refuse(why, REFUSAL_BAD_REQUEST, "header. and property. take a name of 1 to %d bytes",
                  KEY_MAX);
}

bool shape_source_parse(struct slice text, struct shape_source *source, struct refusal *why)
{
    *source = (struct shape_source){.kind = FROM_BODY};
    if (slice_take_prefix(&text, SLICE("header.")))
        return name_source(source, FROM_HEADER, text, why);
    if (slice_take_prefix(&text, SLICE("property.")))
        return name_source(source, FROM_PROPERTY, text, why);
    if (slice_take_prefix(&text, SLICE("body.")))
        return (source->path = json_path_parse(text, why)) != NULL;
    if (slice_is(text, "body"))
        return (source->path = json_path_parse((struct slice){0}, why)) != NULL;
    source->kind = slice_is(text, "exchange") ? FROM_EXCHANGE : FROM_ROUTING_KEY;
    return source->kind == FROM_EXCHANGE || slice_is(text, "routing_key") ||
           refuse(why, REFUSAL_BAD_REQUEST,
                  "\"%.*s\" is none of body.PATH, header.NAME, property.NAME, exchange and "
                  "routing_key",
                  SLICE_ARGS(text));
}

void shape_source_free(struct shape_source *source)
{
    free(source->name);
    free(source->path);
}

bool shape_word_parse(const char *text, struct shape_word *word, struct refusal *why)
{
    *word = (struct shape_word){.text = text};
    for (struct slice rest = slice_of(text), choice; slice_split(&rest, '|', &choice);) {
        struct shape_source source;
        bool is_good = shape_source_parse(slice_trim(choice), &source, why);
        ARRAY_ADD(&word->choices, source);
        if (!is_good)
            return false;
    }
    return word->choices.count <= SHAPE_CHOICES_MAX ||
           refuse(why, REFUSAL_BAD_REQUEST, "a word may have %d sources", SHAPE_CHOICES_MAX);
}

void shape_word_free(struct shape_word *word)
{
    for (size_t i = 0; i < word->choices.count; i++)
        shape_source_free(&word->choices.items[i]);
    free(word->choices.items);
}

bool shape_deletion_parse(const char *text, struct shape_deletion *deletion, struct refusal *why)
{
    *deletion = (struct shape_deletion){0};
    return comparison_parse(slice_of(text), "body.status=archived", &deletion->comparison, why) &&
           shape_source_parse(deletion->comparison.source, &deletion->source, why);
}

void shape_deletion_free(struct shape_deletion *deletion)
{
    comparison_free(&deletion->comparison);
    shape_source_free(&deletion->source);
}

static struct shape_word take_word(struct shape *shape, const char *text)
{
    struct refusal why;
    struct shape_word word;
    bool is_good = shape_word_parse(text, &word, &why);
    assert(is_good);
    for (size_t c = 0; c < word.choices.count; c++) {
        shape->reads_body |= word.choices.items[c].kind == FROM_BODY;
        shape->reads_beyond_body |= word.choices.items[c].kind != FROM_BODY;
    }
    return word;
}

static void add_keys(struct shape *shape, const struct feed_settings *feed)
{
    for (size_t i = 0; i < feed->key_headers.count; i++) {
        struct shape_word word = {.text = feed->key_headers.items[i]};
        ARRAY_ADD(&word.choices,
                  (struct shape_source){.kind = FROM_HEADER, .name = memory_copy_text(word.text)});
        ARRAY_ADD(&shape->words, word);
    }
    for (size_t i = 0; i < feed->key.count; i++)
        ARRAY_ADD(&shape->words, take_word(shape, feed->key.items[i]));
    shape->key_reads_body = shape->reads_body;
    for (size_t i = 0; i < feed->previous_key.count; i++)
        ARRAY_ADD(&shape->previous_words, take_word(shape, feed->previous_key.items[i]));
}

static void add_data(struct shape *shape, const struct feed_settings *feed)
{
    struct refusal why;
    struct shape_source data;
    shape_source_parse(slice_of(feed->data != NULL ? feed->data : "body"), &data, &why);
    assert(data.path != NULL);
    shape->data = data.path;
    shape->fields = feed->fields.count > 0 ? field_filter_new() : NULL;
    for (size_t i = 0; i < feed->fields.count; i++) {
        struct json_step *path = json_path_parse(slice_of(feed->fields.items[i]), &why);
        assert(path != NULL);
        field_filter_allow(shape->fields, path);
        free(path);
    }
}

static void add_deletions(struct shape *shape, const struct feed_settings *feed)
{
    for (size_t i = 0; i < feed->delete_when.count; i++) {
        struct refusal why;
        struct shape_deletion deletion;
        bool is_good = shape_deletion_parse(feed->delete_when.items[i], &deletion, &why);
        assert(is_good);
        shape->reads_body |= deletion.source.kind == FROM_BODY;
        shape->reads_beyond_body |= deletion.source.kind != FROM_BODY;
        ARRAY_ADD(&shape->deletions, deletion);
    }
}

static uint32_t digest_value(char setting, size_t place, const char *text)
{
    unsigned char key[crypto_shorthash_siphash24_KEYBYTES] = {(unsigned char)setting,
                                                              (unsigned char)place};
    uint64_t digest;
    crypto_shorthash_siphash24((unsigned char *)&digest, (const unsigned char *)text, strlen(text),
                               key);
    return (uint32_t)le64toh(digest);
}

/* A sum, because the order of `fields` and of `delete_when` changes nothing. */
static uint32_t digest_settings(const struct feed_settings *feed)
{
    uint32_t sum = feed->data != NULL ? digest_value('d', 0, feed->data) : 0;
    for (size_t i = 0; i < feed->key.count; i++)
        sum += digest_value('k', i, feed->key.items[i]);
    for (size_t i = 0; i < feed->key_headers.count; i++)
        sum += digest_value('h', i, feed->key_headers.items[i]);
    for (size_t i = 0; i < feed->previous_key.count; i++)
        sum += digest_value('p', i, feed->previous_key.items[i]);
    for (size_t i = 0; i < feed->fields.count; i++)
        sum += digest_value('f', 0, feed->fields.items[i]);
    for (size_t i = 0; i < feed->delete_when.count; i++)
        sum += digest_value('w', 0, feed->delete_when.items[i]);
    return sum;
}

struct shape *shape_new(const struct feed_settings *feed)
{
    bool hides = feed->data != NULL || feed->fields.count > 0;
    if (!hides && !shape_makes_keys(feed) && feed->delete_when.count == 0)
        return NULL;
    struct shape *shape = memory_zeroed(sizeof *shape);
    shape->hides = hides;
    shape->converts_xml = hides || feed->key.count > 0;
    shape->digest = digest_settings(feed);
    add_keys(shape, feed);
    shape->reads_body |= hides;
    add_data(shape, feed);
    add_deletions(shape, feed);
    return shape;
}

void shape_free(struct shape *shape)
{
    if (shape == NULL)
        return;
    for (size_t i = 0; i < shape->words.count; i++)
        shape_word_free(&shape->words.items[i]);
    for (size_t i = 0; i < shape->previous_words.count; i++)
        shape_word_free(&shape->previous_words.items[i]);
    for (size_t i = 0; i < shape->deletions.count; i++)
        shape_deletion_free(&shape->deletions.items[i]);
    free(shape->words.items);
    free(shape->previous_words.items);
    free(shape->data);
    field_filter_free(shape->fields);
    free(shape->deletions.items);
    free(shape);
}

static bool is_header(const struct shape_source *source, struct slice name)
{
    return source->kind == FROM_HEADER && slice_is(name, source->name);
}

static bool words_read_header(const struct shape_word *words, size_t count, struct slice name)
{
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < words[i].choices.count; c++)
            if (is_header(&words[i].choices.items[c], name))
                return true;
    return false;
}

bool shape_reads_header(const struct feed_settings *feed, struct slice name)
{
    const struct shape *shape = feed->shape;
    if (shape == NULL)
        return false;
    for (size_t i = 0; i < shape->deletions.count; i++)
        if (is_header(&shape->deletions.items[i].source, name))
            return true;
    return words_read_header(shape->words.items, shape->words.count, name) ||
           words_read_header(shape->previous_words.items, shape->previous_words.count, name);
}
