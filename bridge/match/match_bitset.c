#include "bridge/match/match_bitset.h"

#include <assert.h>

static _Thread_local uint64_t effort;

static const struct match_bitset *row(const struct key_index *index, char byte)
{
    return &index->rows[index->row_of[(unsigned char)byte]];
}

/* Keeps the indexes that are in `wanted`, each one byte further on. */
static bool step(struct match_bitset *reached, const struct match_bitset *wanted)
{
    uint64_t carry = 0;
    uint64_t any = 0;
    effort++;
    for (size_t i = 0; i < MATCH_BITSET_LIMBS; i++) {
        uint64_t kept = reached->limbs[i] & wanted->limbs[i];
        reached->limbs[i] = kept << 1 | carry;
        carry = kept >> 63;
        any |= kept;
    }
    return any != 0;
}

void match_bitset_index(struct key_index *index, struct slice key)
{
    assert(key.len <= KEY_MAX);
    index->key = key;
    index->end = key.len > 0 ? key.len + 1 : 0;
    index->starts = MATCH_BITSET_START;
    index->starless = index->rows[0] = (struct match_bitset){0};
    memset(index->row_of, 0, sizeof index->row_of);
    uint16_t rows = 0;
    for (size_t at = 0; at < index->end; at++) {
        unsigned char byte = at < key.len ? (unsigned char)key.data[at] : '.';
        if (index->row_of[byte] == 0) {
            index->row_of[byte] = ++rows;
            index->rows[rows] = (struct match_bitset){0};
        }
        match_bitset_add(&index->rows[index->row_of[byte]], at);
        if (byte == '.')
            match_bitset_add(&index->starts, at + 1);
    }
}

/* Adding an index's bit to the bits of its word carries it to the dot that ends the word. */
static void skip_to_dot(struct match_bitset *reached, const struct key_index *index)
{
    const struct match_bitset *dots = row(index, '.');
    bool carry = false;
    for (size_t i = 0; i < MATCH_BITSET_LIMBS; i++) {
        uint64_t sum = reached->limbs[i] & ~index->starless.limbs[i];
        bool overflowed = __builtin_add_overflow(sum, ~dots->limbs[i], &sum);
        carry = __builtin_add_overflow(sum, (uint64_t)carry, &sum) || overflowed;
        reached->limbs[i] = sum;
    }
}

static void spread_to_later_words(struct match_bitset *reached, const struct key_index *index)
{
    uint64_t passed = 0;
    for (size_t i = 0; i < MATCH_BITSET_LIMBS; i++) {
        uint64_t limb = reached->limbs[i];
        reached->limbs[i] = (limb | -limb | passed) & index->starts.limbs[i];
        if (limb != 0)
            passed = UINT64_MAX;
    }
}

bool match_bitset_advance(struct match_bitset *reached, const struct key_index *index,
                          struct slice words)
{
    struct slice word;
    while (slice_split(&words, '.', &word)) {
        if (slice_is(word, "#")) {
            spread_to_later_words(reached, index);
            continue;
        }
        if (slice_is(word, "*"))
            skip_to_dot(reached, index);
        else
            for (size_t i = 0; i < word.len; i++)
                if (!step(reached, row(index, word.data[i])))
                    return false;
        if (!step(reached, row(index, '.')))
            return false;
    }
    return true;
}

uint64_t match_bitset_effort(void)
{
    return effort;
}

void match_bitset_add_effort(uint64_t steps)
{
    effort += steps;
}

unsigned match_bitset_count(const struct match_bitset *reached)
{
    unsigned count = 0;
    for (size_t i = 0; i < MATCH_BITSET_LIMBS; i++)
        for (uint64_t limb = reached->limbs[i]; limb != 0; limb &= limb - 1)
            count++;
    return count;
}

size_t match_bitset_take(struct match_bitset *reached)
{
    for (size_t i = 0; i < MATCH_BITSET_LIMBS; i++) {
        uint64_t limb = reached->limbs[i];
        if (limb != 0) {
            reached->limbs[i] = limb & (limb - 1);
            return i * 64 + (size_t)__builtin_ctzll(limb);
        }
    }
    return SIZE_MAX;
}
