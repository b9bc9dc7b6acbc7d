/* Stamps: the sequence number that every benchmark message carries, and the scanner that finds
 * and checks them in whatever a server wraps around them.
 *
 * A stamp is '+' and seven octal digits, the lowest first. It fits a 16-byte JSON object, is also
 * valid base64, and is compared and advanced as one 64-bit word. It holds no time: the publishing
 * schedule gives each number its own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STAMP_SIZE = 8
};

struct stamp_scanner {
    uint64_t next;   /* the number due next */
    uint64_t wanted; /* its stamp */
    uint32_t faults; /* stamps that came twice, late, or after a hole */
    bool may_skip;   /* holes are no fault, as with `latest` */
    uint8_t held_size;
    char held[STAMP_SIZE]; /* a stamp that the last piece cut short */
};

void stamp_write(char out[STAMP_SIZE], uint64_t number);

void stamp_expect(struct stamp_scanner *scanner, uint64_t number);

/* Takes the next piece of a reader's data, cut anywhere, with the framing removed. */
void stamp_scan(struct stamp_scanner *scanner, const char *data, size_t size);
