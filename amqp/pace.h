/* Lets messages gather for a moment when they come thick and one at a time. Waking the broker's
 * thread and then a loop costs more than the rest of a message's way, and this shares that cost
 * among a few, as a network card does with its interrupts. It never waits below 3,000 messages a
 * second, nor when they come in batches anyway. A zeroed pace is ready for use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    PACE_GATHER_US = 350
};

struct pace {
    int64_t window_end_ms;
    unsigned frames; /* in this window */
    bool is_brisk;   /* the last window was */
};

/* Notes one read. True if the next should wait PACE_GATHER_US. */
bool pace_note(struct pace *pace, unsigned frames, int64_t now_ms);
