/* The set of byte indexes in one key that a pattern, read so far, may have reached. All advance
 * together as bits, so a pattern costs its length however often the key repeats itself. */
#pragma once

#include "bridge/match/pattern.h"

/* The key is read with a dot after each word. The set holds starts of words, or the end. */
enum {
    MATCH_BITSET_LIMBS = (KEY_MAX + 2 + 63) / 64
};

struct match_bitset {
    uint64_t limbs[MATCH_BITSET_LIMBS];
};

#define MATCH_BITSET_START ((struct match_bitset){{1}})

struct key_index {
    struct slice key;
    size_t end;
    struct match_bitset starts;
    struct match_bitset starless;          /* words that `*` does not match; the caller adds them */
    uint16_t row_of[256];                  /* for each byte; row 0 is empty */
    struct match_bitset rows[KEY_MAX + 2]; /* where the key has that byte */
};

/* The key has at most KEY_MAX bytes, and is borrowed. */
void match_bitset_index(struct key_index *index, struct slice key);

/* Moves past the words, of which there is at least one. False if the set becomes empty. */
bool match_bitset_advance(struct match_bitset *reached, const struct key_index *index,
                          struct slice words);

/* The steps that matching has taken on this thread, a few nanoseconds each. */
uint64_t match_bitset_effort(void);
void match_bitset_add_effort(uint64_t steps);

unsigned match_bitset_count(const struct match_bitset *reached);

/* Removes the lowest index and returns it; SIZE_MAX when there is none. */
size_t match_bitset_take(struct match_bitset *reached);

static inline void match_bitset_add(struct match_bitset *reached, size_t at)
{
    reached->limbs[at / 64] |= UINT64_C(1) << (at % 64);
}

static inline bool match_bitset_has(const struct match_bitset *reached, size_t at)
{
    return (reached->limbs[at / 64] >> (at % 64) & 1) != 0;
}
