/* Routing-key patterns, with the meaning that RabbitMQ's topic exchange gives them. */
#pragma once

#include "bridge/util/refusal.h"

enum {
    KEY_MAX = 255,          /* bytes in a routing key or a pattern */
    PATTERN_HASHES_MAX = 2, /* `#` words in a pattern, as in RabbitMQ 4.3 */
};

struct topic {
    struct slice feed, pattern;
};

/* Splits `FEED/PATTERN` as users type it: `FEED` alone is the whole feed, and a pattern that ends
 * in `.` or `/` is refused with the hint about `#` in URLs. The result points into `text` or at a
 * constant, and may still hold `**` and `{CLAIM}`: see access_subscribe. */
bool topic_parse(struct slice text, struct topic *topic, struct refusal *why);

/* Checks the limits above, and that there is no NUL. */
bool pattern_check(struct slice pattern, struct refusal *why);

/* The key may have any length. */
bool pattern_matches(struct slice pattern, struct slice key);

/* Whether it matches only the key that is spelled like it. */
bool pattern_is_literal(struct slice pattern);

/* True only if `grant` matches every key that `pattern` does. */
bool pattern_covers(struct slice grant, struct slice pattern);

/* Whether some key matches both. Neither is longer than KEY_MAX. */
bool pattern_overlaps(struct slice one, struct slice other);

/* Appends `text` as exactly one word: `.`, `*`, `#` and `~` become ~2E, ~2A, ~23 and ~7E. */
void pattern_add_word(struct buffer *out, struct slice text);

/* The reverse: appends the text. False for a word that pattern_add_word would not have written. */
bool pattern_read_word(struct buffer *out, struct slice word);
