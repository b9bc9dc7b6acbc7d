#include "bridge/match/pattern.h"

#include <assert.h>

#include "bridge/match/match_bitset.h"
#include "bridge/util/list.h"

/* For slice_split: the empty key has no words, rather than one that is empty. */
static struct slice words_of(struct slice text)
{
    return text.len > 0 ? text : (struct slice){0};
}

static size_t count_word(struct slice pattern, const char *wanted)
{
    size_t count = 0;
    struct slice word;
    for (struct slice rest = words_of(pattern); slice_split(&rest, '.', &word);)
        count += slice_is(word, wanted);
    return count;
}

bool topic_parse(struct slice text, struct topic *topic, struct refusal *why)
{
    struct slice rest = text;
    if (text.len == 0 || !slice_split(&rest, '/', &topic->feed) || topic->feed.len == 0)
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "a topic begins with a feed's name: write FEED or FEED/ROUTING.KEY");
    char last = text.data[text.len - 1];
    if (rest.data != NULL && (last == '.' || last == '/'))
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "the topic ends in '%c'. A bare # cuts a URL short: write ** or %%23 for it "
                      "(the topic was \"%.*s\")",
                      last, SLICE_ARGS(text));
    topic->pattern = rest.data != NULL ? rest : SLICE("#");
    return true;
}

bool pattern_check(struct slice pattern, struct refusal *why)
{
    if (pattern.len > KEY_MAX)
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "a routing key or pattern may have %d bytes, and this one has %zu", KEY_MAX,
                      pattern.len);
    if (pattern.len > 0 && memchr(pattern.data, '\0', pattern.len) != NULL)
        return refuse(why, REFUSAL_BAD_REQUEST, "a routing key or pattern may not hold a NUL byte");
    if (count_word(pattern, "#") > PATTERN_HASHES_MAX)
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "a pattern may have %d # words, and \"%.*s\" has more", PATTERN_HASHES_MAX,
                      SLICE_ARGS(pattern));
    return true;
}

/* A key that a feed has made may be too long for a bitset. This goes word by word, and after a
 * mismatch lets the last `#` take one more word. */
static bool search_long_key(struct slice words, struct slice rest)
{
    struct slice after_hash = {0}, retry = {0};
    for (struct slice wanted, word;; match_bitset_add_effort(1)) {
        bool has_wanted = slice_split(&words, '.', &wanted);
        if (has_wanted && slice_is(wanted, "#")) {
            if (words.data == NULL)
                return true;
            after_hash = words;
            retry = rest;
        } else if (!slice_split(&rest, '.', &word)) {
            return !has_wanted;
        } else if (!has_wanted || !(slice_is(wanted, "*") || slice_equal(wanted, word))) {
            if (!slice_split(&retry, '.', &word))
                return false;
            words = after_hash;
            rest = retry;
        }
    }
}

/* The general case, from the offset `from` in the key on. */
static bool search(struct slice words, struct slice key, size_t from, bool key_is_pattern)
{
    if (key.len > KEY_MAX)
        return false;
    struct key_index index;
    match_bitset_index(&index, key);
    struct slice word;
    for (struct slice rest = words_of(key); key_is_pattern && slice_split(&rest, '.', &word);)
        if (slice_is(word, "#"))
            match_bitset_add(&index.starless, (size_t)(word.data - key.data));
    if (from > index.end)
        from = index.end;
    struct match_bitset reached = {0};
    match_bitset_add(&reached, from);
    return match_bitset_advance(&reached, &index, words) && match_bitset_has(&reached, index.end);
}

/* Up to the first `#` there is only one way to match, and most patterns end there. */
static bool match(struct slice pattern, struct slice key, bool key_is_pattern)
{
    struct slice words = words_of(pattern);
    struct slice rest = words_of(key);
    struct slice wanted;
    struct slice word;
    for (struct slice ahead = words; slice_split(&words, '.', &wanted); ahead = words) {
        if (slice_is(wanted, "#"))
            return words.data == NULL ||
                   search(ahead, key, rest.data ? (size_t)(rest.data - key.data) : SIZE_MAX,
                          key_is_pattern);
        if (!slice_split(&rest, '.', &word))
            return false;
        if (slice_is(wanted, "*") ? key_is_pattern && slice_is(word, "#")
                                  : !slice_equal(wanted, word))
            return false;
    }
    return rest.data == NULL;
}

bool pattern_matches(struct slice pattern, struct slice key)
{
    if (slice_is(pattern, "#"))
        return true;
    return key.len <= KEY_MAX ? match(pattern, key, false)
                              : search_long_key(words_of(pattern), key);
}

bool pattern_is_literal(struct slice pattern)
{
    return count_word(pattern, "*") == 0 && count_word(pattern, "#") == 0;
}

/* Read as a key, the pattern's `*` is matched only by a wildcard, and its `#` only by `#`. Whatever
 * a real key has for those words is then matched as well. */
bool pattern_covers(struct slice grant, struct slice pattern)
{
    return match(grant, pattern, true);
}

bool pattern_overlaps(struct slice one, struct slice other)
{
    assert(one.len <= KEY_MAX && other.len <= KEY_MAX);
    struct slice words[KEY_MAX + 2] = {0};
    size_t count = 0;
    for (struct slice rest = words_of(other), word; slice_split(&rest, '.', &word);)
        words[count++] = word;

    /* reached[i] says that some key matches both the words of `one` that have been read, and the
     * first i words of `other`. */
    bool reached[KEY_MAX + 3] = {true};
    for (struct slice rest = words_of(one);;) {
        struct slice word = {0};
        bool has_word = slice_split(&rest, '.', &word);
        bool next[COUNT_OF(reached)] = {false};
        for (size_t i = 0; i <= count; i++) {
            if (!reached[i])
                continue;
            if (slice_is(word, "#") || slice_is(words[i], "#"))
                reached[i + 1] = next[i] = true;
            else if (slice_is(word, "*") || slice_is(words[i], "*") || slice_equal(word, words[i]))
                next[i + 1] = true;
        }
        if (!has_word)
            return reached[count];
        memcpy(reached, next, sizeof reached);
    }
}

void pattern_add_word(struct buffer *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.data[i];
        if (byte == '.' || byte == '*' || byte == '#' || byte == '~')
            buffer_printf(out, "~%02X", (unsigned)byte);
        else
            buffer_add_byte(out, byte);
    }
}

bool pattern_read_word(struct buffer *out, struct slice word)
{
    for (size_t i = 0; i < word.len; i++) {
        char byte = word.data[i];
        if (byte == '~') {
            static const char *const codes[] = {"2E.", "2A*", "23#", "7E~"};
            size_t code = 0;
            while (code < COUNT_OF(codes) &&
                   (word.len - i < 3 || memcmp(word.data + i + 1, codes[code], 2) != 0))
                code++;
            if (code == COUNT_OF(codes))
                return false;
            byte = codes[code][2];
            i += 2;
        }
        buffer_add_byte(out, byte);
    }
    return true;
}
