/* Writes stamps, and finds them at a nanosecond or two each: a batch's messages are mostly of one
 * length, so the next stamp is looked for one stride on before any byte is searched. */
#include "tests/bench/generator/stamp.h"

#include <endian.h>
#include <string.h>

#define MARK '+'
#define DIGIT_BITS UINT64_C(0x0707070707070700)
#define ZERO (UINT64_C(0x3030303030303000) | MARK)
#define PERIOD (UINT64_C(1) << 21)

static uint64_t load(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

static uint64_t encode(uint64_t number)
{
    uint64_t word = ZERO;
    for (int byte = 1; byte < STAMP_SIZE; byte++, number >>= 3)
        word |= (number & 7) << (8 * byte);
    return word;
}

static uint64_t decode(uint64_t word)
{
    uint64_t number = 0;
    for (int byte = STAMP_SIZE - 1; byte > 0; byte--)
        number = number << 3 | (word >> (8 * byte) & 7);
    return number;
}

/* The bits between the digits are set, so that a carry runs through them. */
static uint64_t successor(uint64_t word)
{
    return (((word | ~DIGIT_BITS) + 1) & DIGIT_BITS) | ZERO;
}

void stamp_write(char out[STAMP_SIZE], uint64_t number)
{
    uint64_t word = htole64(encode(number));
    memcpy(out, &word, sizeof word);
}

void stamp_expect(struct stamp_scanner *scanner, uint64_t number)
{
    scanner->next = number;
    scanner->wanted = encode(number);
}

/* Returns false for a word that is no stamp at all. */
static bool take(struct stamp_scanner *scanner, uint64_t word)
{
    if (word == scanner->wanted) {
        scanner->next++;
        scanner->wanted = successor(word);
        return true;
    }
    if ((word & ~DIGIT_BITS) != ZERO)
        return false;
    uint64_t hole = (decode(word) - scanner->next) % PERIOD;
    bool ahead = hole < PERIOD / 2;
    if (ahead)
        stamp_expect(scanner, scanner->next + hole + 1);
    scanner->faults += !(ahead && scanner->may_skip);
    return true;
}

/* Takes the stamps that follow the one at `at` evenly, and returns the last. */
static const char *take_run(struct stamp_scanner *scanner, const char *at, const char *end,
                            size_t stride)
{
    uint64_t wanted = scanner->wanted;
    uint64_t count = 0;
    for (; (size_t)(end - at) >= stride + STAMP_SIZE && load(at + stride) == wanted; count++) {
        at += stride;
        wanted = successor(wanted);
    }
    scanner->wanted = wanted;
    scanner->next += count;
    return at;
}

static void hold(struct stamp_scanner *scanner, const char *data, size_t size)
{
    size_t room = STAMP_SIZE - scanner->held_size;
    size_t taken = size < room ? size : room;
    memcpy(scanner->held + scanner->held_size, data, taken);
    scanner->held_size += taken;
    if (taken == room) {
        scanner->held_size = 0;
        take(scanner, load(scanner->held));
    }
}

void stamp_scan(struct stamp_scanner *scanner, const char *data, size_t size)
{
    const char *end = data + size;
    const char *previous = NULL;
    if (scanner->held_size > 0)
        hold(scanner, data, size);
    for (const char *at = data; (at = memchr(at, MARK, end - at)) != NULL; at++) {
        if (end - at < STAMP_SIZE) {
            scanner->held_size = 0;
            hold(scanner, at, end - at);
        } else if (take(scanner, load(at))) {
            if (previous != NULL)
                at = take_run(scanner, at, end, at - previous);
            previous = at;
        }
    }
}
