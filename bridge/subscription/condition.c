#include "bridge/subscription/condition.h"

#include "bridge/util/hash.h"
#include "bridge/util/list.h"

/* When an equality on data fails, the entry gets a note: an id of the path, and a Bloom filter of
 * the values there. Other filters on that path then pass over the entry without scanning it, which
 * matters when thousands of them read the same snapshot or backlog. */
enum {
    NOTE_VALUE_BITS = 24,
    NOTE_BITS_FOR_A_VALUE = 3,
};

/* All ways of writing a number get one hash, whether they are strings or not. */
static unsigned hash_text(struct slice text)
{
    struct decimal number;
    if (!decimal_parse(text, &number))
        return hash_bytes(text.data, text.len);
    struct buffer canonical = {0};
    decimal_add_canonical(&canonical, &number);
    unsigned hash = hash_bytes(canonical.data, canonical.len);
    buffer_free(&canonical);
    return hash;
}

static void add_value_bits(unsigned hash, void *bits)
{
    for (int i = 0; i < NOTE_BITS_FOR_A_VALUE; i++, hash /= NOTE_VALUE_BITS)
        *(uint64_t *)bits |= UINT64_C(1) << hash % NOTE_VALUE_BITS;
}

/* It has 39 bits of a keyed hash, so two paths share an id neither by chance nor by design. */
static uint64_t id_of_source(struct slice source)
{
    uint64_t hash = (uint64_t)hash_bytes(source.data + 1, source.len - 1) << 32 |
                    hash_bytes(source.data, source.len);
    return (hash | 1) << NOTE_VALUE_BITS;
}

bool condition_names_data(struct slice text)
{
    return slice_take_prefix(&text, SLICE("data")) && text.len > 0 && text.data[0] != '\0' &&
           strchr(".=!<>", text.data[0]) != NULL;
}

bool condition_parse(struct condition_text text, struct condition *condition, struct refusal *why)
{
    *condition = (struct condition){0};
    struct comparison *comparison = &condition->comparison;
    if (text.name_len > 0) {
        size_t value_at = text.name_len + 1;
        comparison->source = (struct slice){text.text.data, text.name_len};
        comparison->value = (struct slice){text.text.data + value_at, text.text.len - value_at};
        comparison->op = COMPARISON_EQUAL;
        return true;
    }
    if (!comparison_parse(text.text, "data.status=open or data.total>=100", comparison, why))
        return false;
    struct slice path = comparison->source;
    struct slice first;
    slice_split(&path, '.', &first);
    if (!slice_is(first, "data"))
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "a condition must begin with data and a path, as in data.total>=100");
    condition->source_id = id_of_source(comparison->source);
    if (comparison->op == COMPARISON_EQUAL)
        add_value_bits(hash_text(comparison->value), &condition->value_bits);
    condition->path = json_path_parse(path, why);
    return condition->path != NULL;
}

void condition_free(struct condition *condition)
{
    comparison_free(&condition->comparison);
    free(condition->path);
}

/* Paths are compared by their steps, since escapes allow several spellings. */
static int compare_sources(const struct condition *a, const struct condition *b)
{
    if ((a->path == NULL) != (b->path == NULL))
        return a->path == NULL ? -1 : 1;
    if (a->path == NULL)
        return slice_compare(a->comparison.source, b->comparison.source);
    const struct json_step *left = a->path;
    const struct json_step *right = b->path;
    for (; !json_step_is_end(left) && slice_equal(left->name, right->name); left++)
        right++;
    return slice_compare(left->name, right->name);
}

int condition_compare(const void *a, const void *b)
{
    const struct condition *left = a;
    const struct condition *right = b;
    int order =
        (right->comparison.op == COMPARISON_EQUAL) - (left->comparison.op == COMPARISON_EQUAL);
    return order != 0 ? order : compare_sources(left, right);
}

size_t condition_count_alternatives(const struct condition *conditions, size_t count)
{
    size_t found = 1;
    while (conditions->comparison.op == COMPARISON_EQUAL && found < count &&
           condition_compare(conditions, &conditions[found]) == 0)
        found++;
    return found;
}

static const struct json_span *scan_for_test(const struct entry *entry, struct data_cache *cache)
{
    const struct json_span *root = data_cache_scan(cache, entry);
    cache->effort += root != NULL ? root->count : 0;
    return root;
}

/* A string's escapes stay as they are, so a string that has some reads as no number. */
static struct slice without_quotes(const struct json_span *value)
{
    struct slice text = json_span_text(value);
    return text.data[0] == '"' ? (struct slice){text.data + 1, text.len - 2} : text;
}

/* The one number at the condition's path, or NULL. Bounds are not indexed, so each filter tests
 * every message, and all but the first get the number from the cache. */
static const struct decimal *find_number(const struct condition *condition,
                                         const struct entry *entry, struct data_cache *cache)
{
    uint64_t id = condition->source_id;
    struct found_number *found = &cache->numbers[(id >> 32) % COUNT_OF(cache->numbers)];
    if (found->serial != entry->serial || found->source_id != id) {
        const struct json_span *value =
            json_path_find(condition->path, scan_for_test(entry, cache));
        *found = (struct found_number){.serial = entry->serial, .source_id = id};
        found->is_number = value != NULL && decimal_parse(without_quotes(value), &found->number);
    }
    cache->effort++;
    return found->is_number ? &found->number : NULL;
}

static bool holds(const struct condition *condition, const struct entry *entry,
                  struct data_cache *cache)
{
    const struct comparison *comparison = &condition->comparison;
    if (condition->path == NULL)
        return entry_has_header(entry, comparison->source, comparison->value);

    /* Its data might have met the condition, so the subscriber must hear of it. */
    if (entry->too_large)
        return true;
    const struct decimal *number =
        comparison_is_bound(comparison) ? find_number(condition, entry, cache) : NULL;
    if (number != NULL)
        return comparison_bound_holds(comparison, number);
    return comparison_holds_at(comparison, condition->path, scan_for_test(entry, cache));
}

/* 0 if the entry has none for this condition's path. */
static uint64_t find_note(const struct condition *condition, const struct entry *entry)
{
    for (size_t i = 0; condition->value_bits != 0 && i < COUNT_OF(entry->value_notes); i++) {
        uint64_t note = atomic_load_explicit(&entry->value_notes[i], memory_order_relaxed);
        if (note >> NOTE_VALUE_BITS == condition->source_id >> NOTE_VALUE_BITS)
            return note;
    }
    return 0;
}

/* Workers may overwrite each other's notes, which costs only another scan. */
static void add_note(const struct condition *condition, struct entry *entry,
                     struct data_cache *cache)
{
    uint64_t note = condition->source_id;
    condition_each_hash(condition, entry, cache, add_value_bits, &note);
    bool is_first_taken = atomic_load_explicit(&entry->value_notes[0], memory_order_relaxed) != 0;
    atomic_store_explicit(&entry->value_notes[is_first_taken], note, memory_order_relaxed);
}

static bool any_holds(const struct condition *alternatives, size_t count, struct entry *entry,
                      struct data_cache *cache)
{
    uint64_t note = find_note(alternatives, entry);
    for (const struct condition *one = alternatives; one < alternatives + count; one++)
        if ((note == 0 || (note & one->value_bits) == one->value_bits) && holds(one, entry, cache))
            return true;
    if (note == 0 && alternatives->value_bits != 0)
        add_note(alternatives, entry, cache);
    return false;
}

bool conditions_hold(const struct condition *conditions, size_t count, struct entry *entry,
                     struct data_cache *cache)
{
    for (size_t i = 0, alternatives; i < count; i += alternatives) {
        alternatives = condition_count_alternatives(&conditions[i], count - i);
        if (!any_holds(&conditions[i], alternatives, entry, cache))
            return false;
    }
    return true;
}

unsigned condition_hash_value(const struct condition *condition)
{
    return hash_text(condition->comparison.value);
}

struct hashing {
    void (*visit)(unsigned hash, void *context);
    void *context;
    struct buffer room;
};

static bool hash_span(const struct json_span *value, void *context)
{
    struct hashing *hashing = context;
    struct operand operand = operand_of_span(value, &hashing->room);
    if (operand.kind != OPERAND_CONTAINER)
        hashing->visit(hash_text(operand.text), hashing->context);
    return false;
}

void condition_each_hash(const struct condition *condition, const struct entry *entry,
                         struct data_cache *cache, void (*visit)(unsigned hash, void *context),
                         void *context)
{
    if (condition->path == NULL) {
        struct slice value = entry_header(entry, condition->comparison.source);
        if (value.data != NULL)
            visit(hash_text(value), context);
        return;
    }
    struct hashing hashing = {.visit = visit, .context = context};
    json_path_any(condition->path, data_cache_scan(cache, entry), hash_span, &hashing);
    buffer_free(&hashing.room);
}
