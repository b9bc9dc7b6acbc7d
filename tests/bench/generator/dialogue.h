/* What a reader says to its server. The driver describes each protocol as data:
 *
 *   script    [{send, until}]: each text is sent once the `until` before it has been received.
 *             An empty `until` waits for the response's head. After an upgrade, texts go as
 *             WebSocket messages. The reader is ready when the script is through.
 *   again     sent then, and after each further response or message that holds `cue`
 *   captures  up to two of {after, before, initial, head}: text to take from a response's head,
 *             or from the end of its body, such as a cursor
 *
 * In what is sent, $a and $b are the captures, $v the reader's own value, and $n the size of the
 * request's body. */
#pragma once

#include "tests/bench/generator/framing.h"
#include "tests/bench/generator/link.h"

#include <jansson.h>

enum {
    DIALOGUE_CAPTURES = 2,
    DIALOGUE_CAPTURE_SIZE = 160,
    DIALOGUE_TAIL_SIZE = 512,
};

struct protocol {
    const json_t *script;
    size_t script_size;
    const char *again;
    const char *cue;
    struct capture {
        const char *after;
        const char *before;
        const char *initial;
        bool head;
    } captures[DIALOGUE_CAPTURES];
};

struct dialogue {
    const struct protocol *protocol;
    struct link *link;
    const char *value;
    bool websocket;
    size_t line;    /* of the script */
    size_t repeats; /* how often `again` was sent */
    size_t tail_size;
    char captured[DIALOGUE_CAPTURES][DIALOGUE_CAPTURE_SIZE];
    char tail[DIALOGUE_TAIL_SIZE]; /* the end of the present response or message */
};

/* `settings` must outlive the protocol. */
void dialogue_protocol(struct protocol *protocol, const json_t *settings);

/* These two return false when sending failed. The caller has set protocol, link and value. */
bool dialogue_start(struct dialogue *dialogue);
bool dialogue_hear(struct dialogue *dialogue, const struct piece *piece);

static inline bool dialogue_ready(const struct dialogue *dialogue)
{
    return dialogue->line == dialogue->protocol->script_size;
}
