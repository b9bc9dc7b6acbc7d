#include "amqp/pace.h"

enum {
    FRAMES_EACH = 3, /* of a small message: method, header and body */
    WINDOW_MS = 10,
    BRISK_FRAMES = 30 * FRAMES_EACH,
    BATCH_FRAMES = 8 * FRAMES_EACH,
};

bool pace_note(struct pace *pace, unsigned frames, int64_t now_ms)
{
    if (now_ms >= pace->window_end_ms) {
        pace->is_brisk = pace->frames >= BRISK_FRAMES && now_ms < pace->window_end_ms + WINDOW_MS;
        pace->window_end_ms = now_ms + WINDOW_MS;
        pace->frames = 0;
    }
    pace->frames += frames;
    return pace->is_brisk && frames > 0 && frames < BATCH_FRAMES;
}
