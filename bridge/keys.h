/* The keys that tokens are verified with: a JSON array of JWKs, each pinned to one "alg".
 * Thread: any. */
#pragma once

#include <jansson.h>

#include "bridge/refusal.h"

enum {
    KEYS_MAX = 100,
    KEYS_SECRET_MIN = 32,   /* HS256 wants as many bytes as its hash has */
    KEYS_SECRET_MAX = 1024, /* libjose takes no more */
};

/* One HS256 key, which the caller owns. NULL, with `why`, if the secret's size will not do. */
json_t *keys_from_secret(struct slice secret, struct refusal *why);

/* The public signing keys of a JWK set, or of a single JWK; others are passed over. The caller owns
 * the array. NULL, with `why`, if there is none. */
json_t *keys_from_set(struct slice text, struct refusal *why);

bool keys_contain(const json_t *keys, const json_t *key);
