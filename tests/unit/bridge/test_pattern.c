/* Patterns and the trie, by example and against the definition on seeded random input. */
#include "bridge/match/pattern.h"
#include "bridge/match/trie.h"
#include "bridge/util/memory.h"
#include "tests/unit/unit.h"

struct text {
    char bytes[KEY_MAX + 1];
};

static unsigned seed;

static size_t pick(size_t count)
{
    return (size_t)rand_r(&seed) % count;
}

/* The definition, word for word. NULL is "no words left". */
static bool words_match(const char *pattern, const char *key)
{
    if (pattern == NULL)
        return key == NULL;
    size_t wanted = strcspn(pattern, ".");
    const char *more_pattern = pattern[wanted] != '\0' ? pattern + wanted + 1 : NULL;
    size_t given = key != NULL ? strcspn(key, ".") : 0;
    const char *more_key = key != NULL && key[given] != '\0' ? key + given + 1 : NULL;
    if (wanted == 1 && *pattern == '#')
        return words_match(more_pattern, key) || (key != NULL && words_match(pattern, more_key));
    return key != NULL &&
           ((wanted == 1 && *pattern == '*') ||
            (wanted == given && memcmp(pattern, key, given) == 0)) &&
           words_match(more_pattern, more_key);
}

static bool by_definition(const char *pattern, const char *key)
{
    return words_match(*pattern != '\0' ? pattern : NULL, *key != '\0' ? key : NULL);
}

/* The long word carries bits from one 64-bit limb into the next. */
static const char *const vocabulary[] = {
    "a", "a", "b", "", "*", "*", "#", "#", "ab", "a*", "01234567890123456789012345678901234567890",
};

static void add_word(struct buffer *out, size_t *count, struct slice word)
{
    if (out->len + 1 + word.len > KEY_MAX)
        return;
    if ((*count)++ > 0)
        buffer_add_byte(out, '.');
    buffer_add(out, word);
}

static void add_any_word(struct buffer *out, size_t *count)
{
    add_word(out, count, slice_of(vocabulary[pick(COUNT_OF(vocabulary))]));
}

static struct text finish(struct buffer *out)
{
    struct text text = {0};
    memcpy(text.bytes, buffer_text(out), out->len);
    buffer_free(out);
    return text;
}

static struct text any_key(size_t words_max)
{
    struct buffer out = {0};
    size_t count = 0;
    for (size_t left = pick(words_max + 1); left > 0; left--)
        add_any_word(&out, &count);
    return finish(&out);
}

static struct text any_pattern(size_t words_max)
{
    for (;;) {
        struct refusal why;
        struct text pattern = any_key(words_max);
        if (pattern_check(slice_of(pattern.bytes), &why))
            return pattern;
    }
}

/* Wildcards become random words, so that the result nearly always matches. */
static struct text key_for(const char *pattern)
{
    struct buffer out = {0};
    size_t count = 0;
    struct slice word;
    for (struct slice rest = slice_of(pattern); slice_split(&rest, '.', &word);) {
        if (slice_is(word, "#") || slice_is(word, "*"))
            for (size_t left = slice_is(word, "#") ? pick(6) : 1; left > 0; left--)
                add_any_word(&out, &count);
        else
            add_word(&out, &count, word);
    }
    return finish(&out);
}

TEST(matches_as_rabbitmq_does)
{
    static const struct {
        const char *pattern, *key;
        bool matches;
    } cases[] = {
        {"a.*", "a.", true},   {"a.*.b", "a..b", true}, {"#", "", true},
        {"*", "", false},      {"", "", true},          {"", "a", false},
        {"a.#", "a", true},    {"a*", "ab", false},     {"a*", "a*", true},
        {"a", "A", false},     {"#.b", "ab", false},    {"#.a.#", "b.a", true},
        {"#.*", "", false},    {"*.*", ".", true},      {"#.a.b.#", "a.a.b", true},
        {"a.#.a", "a", false}, {"*", "#", true},        {"a.b", "a.*", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (pattern_matches(slice_of(cases[i].pattern), slice_of(cases[i].key)) != cases[i].matches)
            fail_msg("\"%s\" on \"%s\"", cases[i].pattern, cases[i].key);
}

TEST(matches_by_the_definition)
{
    seed = 1;
    size_t matched = 0;
    for (int round = 0; round < 100000; round++) {
        struct text pattern = any_pattern(round % 10 == 0 ? 40 : 6);
        struct text key = round % 3 == 0 ? any_key(6) : key_for(pattern.bytes);
        bool expected = by_definition(pattern.bytes, key.bytes);
        matched += expected;
        if (pattern_matches(slice_of(pattern.bytes), slice_of(key.bytes)) != expected)
            fail_msg("\"%s\" on \"%s\"", pattern.bytes, key.bytes);
    }
    assert_in_range(matched, 30000, 90000);
}

TEST(matches_the_longest_key)
{
    struct text dots = {0};
    memset(dots.bytes, '.', KEY_MAX);
    assert_true(pattern_matches(SLICE("#.*..#.*"), slice_of(dots.bytes)));
    assert_false(pattern_matches(SLICE("#.a"), slice_of(dots.bytes)));
    dots.bytes[KEY_MAX - 1] = 'a';
    assert_true(pattern_matches(SLICE("#.a"), slice_of(dots.bytes)));
}

TEST(covers_what_users_expect)
{
    static const struct {
        const char *grant, *pattern;
        bool covers;
    } cases[] = {
        {"#", "#.a.#", true},     {"u.7.#", "u.7", true},        {"u.7.#", "u.7.*.x.#", true},
        {"u.*.#", "u.*.a", true}, {"#.goal", "m.#.goal", true},  {"u.7.#", "u.*.#", false},
        {"u.7.#", "#", false},    {"u.*", "u.#", false},         {"u.7.#", "u.70.#", false},
        {"#.*.a", "#.a", false},  {"#.goal", "#.goal.#", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (pattern_covers(slice_of(cases[i].grant), slice_of(cases[i].pattern)) != cases[i].covers)
            fail_msg("\"%s\" over \"%s\"", cases[i].grant, cases[i].pattern);
}

TEST(patterns_overlap_when_a_key_matches_both)
{
    static const struct {
        const char *one, *other;
        bool overlap;
    } cases[] = {
        {"a.*", "*.b", true},  {"a.#", "#.b", true},    {"a.#", "a", true},
        {"#", "", true},       {"", "", true},          {"#.a.#", "*.*.b", true},
        {"a.#.#", "a", true},  {"a..b", "a.*.b", true}, {"*", "", false},
        {"a.#", "b.#", false}, {"#.a", "#.b", false},   {"a.*", "a.*.*.#", false},
        {"a.*", "a", false},   {"a.", "a", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice left = slice_of(cases[i].one);
        struct slice right = slice_of(cases[i].other);
        if (pattern_overlaps(left, right) != cases[i].overlap ||
            pattern_overlaps(right, left) != cases[i].overlap)
            fail_msg("\"%s\" and \"%s\"", cases[i].one, cases[i].other);
    }
    char dots[KEY_MAX];
    memset(dots, '.', sizeof dots);
    assert_true(pattern_overlaps(SLICE("#"), (struct slice){dots, sizeof dots}));
}

TEST(a_covered_pattern_matches_nothing_beyond_its_grant)
{
    seed = 2;
    size_t checked = 0;
    for (int round = 0; round < 60000; round++) {
        struct text grant = any_pattern(5);
        struct text pattern = round % 2 == 0 ? any_key(5) : key_for(grant.bytes);
        if (!pattern_covers(slice_of(grant.bytes), slice_of(pattern.bytes)))
            continue;
        for (int i = 0; i < 10; i++) {
            struct text key = key_for(pattern.bytes);
            if (!by_definition(pattern.bytes, key.bytes))
                continue;
            checked++;
            if (!by_definition(grant.bytes, key.bytes))
                fail_msg("\"%s\" lets \"%s\" see \"%s\"", grant.bytes, pattern.bytes, key.bytes);
        }
    }
    assert_true(checked > 100000);
}

struct use {
    struct trie_item item;
    struct text pattern;
    unsigned found;
};

static void count_match(struct trie_item *item, void *context)
{
    (void)context;
    CONTAINER_OF(item, struct use, item)->found++;
}

TEST(the_trie_finds_what_matches_once)
{
    seed = 3;
    enum {
        USES = 150
    };
    struct use *uses = memory_zeroed(USES * sizeof *uses);
    struct trie *trie = trie_new();
    for (int round = 0; round < 15000; round++) {
        struct use *use = &uses[pick(USES)];
        if (use->item.node != NULL) {
            trie_remove(trie, &use->item);
        } else {
            use->pattern = any_pattern(round % 10 == 0 ? 30 : 5);
            trie_add(trie, slice_of(use->pattern.bytes), &use->item);
        }
        struct text key = key_for(uses[pick(USES)].pattern.bytes);
        trie_match(trie, slice_of(key.bytes), count_match, NULL);
        for (use = uses; use < uses + USES; use++) {
            unsigned expected = use->item.node != NULL &&
                                pattern_matches(slice_of(use->pattern.bytes), slice_of(key.bytes));
            if (use->found != expected)
                fail_msg("\"%s\" on \"%s\": %u times", use->pattern.bytes, key.bytes, use->found);
            use->found = 0;
        }
    }
    for (struct use *use = uses; use < uses + USES; use++)
        if (use->item.node != NULL)
            trie_remove(trie, &use->item);
    trie_free(trie); /* a node left behind shows as a leak */
    free(uses);
}

/* Any word of the key may be the long one that takes it past KEY_MAX. */
static void make_long_key(struct buffer *key, const char *pattern)
{
    struct slice word;
    size_t count = 0;
    key->len = 0;
    for (struct slice rest = slice_of(pattern); slice_split(&rest, '.', &word);) {
        bool is_wildcard = slice_is(word, "#") || slice_is(word, "*");
        for (size_t left = slice_is(word, "#") ? pick(4) : 1; left > 0; left--) {
            buffer_add_text(key, count++ > 0 ? "." : "");
            if (is_wildcard && pick(2) == 0)
                buffer_printf(key, "%0*d", KEY_MAX, 0);
            else
                buffer_add(key,
                           is_wildcard ? slice_of(vocabulary[pick(COUNT_OF(vocabulary))]) : word);
        }
    }
}

TEST(long_keys_match_by_the_definition)
{
    seed = 4;
    enum {
        USES = 300
    };
    struct use *uses = memory_zeroed(USES * sizeof *uses);
    struct trie *trie = trie_new();
    for (struct use *use = uses; use < uses + USES; use++) {
        use->pattern = any_pattern(6);
        trie_add(trie, slice_of(use->pattern.bytes), &use->item);
    }
    struct buffer key = {0};
    size_t matched = 0;
    for (int round = 0; round < 2000; round++) {
        make_long_key(&key, uses[pick(USES)].pattern.bytes);
        trie_match(trie, buffer_slice(&key), count_match, NULL);
        for (struct use *use = uses; use < uses + USES; use++) {
            bool expected = by_definition(use->pattern.bytes, buffer_text(&key));
            matched += expected && key.len > KEY_MAX;
            if (use->found != expected ||
                pattern_matches(slice_of(use->pattern.bytes), buffer_slice(&key)) != expected)
                fail_msg("\"%s\" on \"%s\"", use->pattern.bytes, buffer_text(&key));
            use->found = 0;
        }
    }
    assert_true(matched > 5000);
    for (struct use *use = uses; use < uses + USES; use++)
        trie_remove(trie, &use->item);
    trie_free(trie);
    buffer_free(&key);
    free(uses);
}

TEST(topics_are_split_or_refused)
{
    struct topic topic;
    struct refusal why;
    assert_true(topic_parse(SLICE("m/a/b.*"), &topic, &why));
    assert_true(slice_is(topic.feed, "m") && slice_is(topic.pattern, "a/b.*"));
    assert_true(topic_parse(SLICE("m"), &topic, &why));
    assert_true(slice_is(topic.pattern, "#"));
    assert_false(topic_parse(SLICE(""), &topic, &why));
    assert_false(topic_parse(SLICE("/a"), &topic, &why));
    assert_false(topic_parse(SLICE("m/"), &topic, &why));
    assert_false(topic_parse(SLICE("m/a."), &topic, &why));
    assert_non_null(strstr(why.message, "write **"));
}

TEST(limits_are_checked)
{
    struct refusal why;
    char long_word[KEY_MAX + 1];
    memset(long_word, 'a', sizeof long_word);
    assert_true(pattern_check((struct slice){long_word, KEY_MAX}, &why));
    assert_false(pattern_check((struct slice){long_word, KEY_MAX + 1}, &why));
    assert_true(pattern_check(SLICE("#.a#.##.#"), &why));
    assert_false(pattern_check(SLICE("#.#.#"), &why));
    assert_false(pattern_check(SLICE("a\0b"), &why));
    assert_true(pattern_is_literal(SLICE("a*.#b")));
    assert_false(pattern_is_literal(SLICE("a.*")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_as_rabbitmq_does),
        cmocka_unit_test(matches_by_the_definition),
        cmocka_unit_test(matches_the_longest_key),
        cmocka_unit_test(patterns_overlap_when_a_key_matches_both),
        cmocka_unit_test(covers_what_users_expect),
        cmocka_unit_test(a_covered_pattern_matches_nothing_beyond_its_grant),
        cmocka_unit_test(the_trie_finds_what_matches_once),
        cmocka_unit_test(long_keys_match_by_the_definition),
        cmocka_unit_test(topics_are_split_or_refused),
        cmocka_unit_test(limits_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
