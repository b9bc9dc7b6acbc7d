#include "bridge/keys.h"

#include <jose/b64.h>

#include "bridge/list.h"
#include "bridge/text.h"

enum {
    RSA_BYTES_MIN = 2048 / 8
};

/* A key that names no algorithm gets the first that fits it. */
static const struct algorithm {
    const char *name, *type, *curve;
} algorithms[] = {
    {"RS256", "RSA", ""},     {"RS384", "RSA", ""},     {"RS512", "RSA", ""},
    {"PS256", "RSA", ""},     {"PS384", "RSA", ""},     {"PS512", "RSA", ""},
    {"ES256", "EC", "P-256"}, {"ES384", "EC", "P-384"}, {"ES512", "EC", "P-521"},
};

json_t *keys_from_secret(struct slice secret, struct refusal *why)
{
    if (secret.len < KEYS_SECRET_MIN || secret.len > KEYS_SECRET_MAX) {
        refusal_set(why, REFUSAL_BAD_REQUEST,
                    "the secret has %zu bytes, and HS256 needs %d to %d: make one with "
                    "`openssl rand -hex 32`",
                    secret.len, KEYS_SECRET_MIN, KEYS_SECRET_MAX);
        return NULL;
    }
    return json_pack("{ssssso}", "kty", "oct", "alg", "HS256", "k",
                     jose_b64_enc(secret.data, secret.len));
}

static struct slice member(const json_t *jwk, const char *name)
{
    return text_of_json(json_object_get(jwk, name));
}

static const struct algorithm *algorithm_of(const json_t *jwk)
{
    struct slice named = member(jwk, "alg");
    for (size_t i = 0; i < COUNT_OF(algorithms); i++)
        if ((named.data == NULL || slice_is(named, algorithms[i].name)) &&
            slice_is(member(jwk, "kty"), algorithms[i].type) &&
            slice_is(member(jwk, "crv"), algorithms[i].curve))
            return &algorithms[i];
    return NULL;
}

/* Copies only what verifying needs, so that a key stays equal to itself when its certificate is
 * renewed. NULL if it is not for us. */
static json_t *public_key(const json_t *jwk)
{
    const struct algorithm *algorithm = algorithm_of(jwk);
    struct slice use = member(jwk, "use");
    if (algorithm == NULL || (use.data != NULL && !slice_is(use, "sig")))
        return NULL;
    const char *kid = member(jwk, "kid").data;
    if (strcmp(algorithm->type, "EC") == 0)
        return json_pack("{ssssss*ssssss}", "kty", "EC", "alg", algorithm->name, "kid", kid, "crv",
                         algorithm->curve, "x", member(jwk, "x").data, "y", member(jwk, "y").data);
    size_t size = jose_b64_dec(json_object_get(jwk, "n"), NULL, 0);
    if (size < RSA_BYTES_MIN || size == SIZE_MAX)
        return NULL;
    return json_pack("{ssssss*ssss}", "kty", "RSA", "alg", algorithm->name, "kid", kid, "n",
                     member(jwk, "n").data, "e", member(jwk, "e").data);
}

json_t *keys_from_set(struct slice text, struct refusal *why)
{
    json_error_t error;
    json_t *set = json_loadb(text.data, text.len, 0, &error);
    if (set == NULL) {
        /* The parser's own message quotes the text, which may be a secret given by mistake. */
        refusal_set(why, REFUSAL_BAD_REQUEST,
                    "the key set is not JSON (line %d): it takes a JWK set, {\"keys\":[...]}",
                    error.line);
        return NULL;
    }
    json_t *keys = json_array();
    const json_t *listed = json_object_get(set, "keys");
    size_t count = listed != NULL ? json_array_size(listed) : 1;
    for (size_t i = 0; i < count && json_array_size(keys) < KEYS_MAX; i++) {
        json_t *key = public_key(listed != NULL ? json_array_get(listed, i) : set);
        if (key != NULL)
            json_array_append_new(keys, key);
    }
    if (json_array_size(keys) == 0) {
        refusal_set(why, REFUSAL_BAD_REQUEST, "%s",
                    json_object_get(set, "jwks_uri") != NULL
                        ? "this is a discovery document, not a key set: use its jwks_uri"
                        : "the key set has no signing key that is RSA of at least 2048 bits, or EC "
                          "on P-256, P-384 or P-521");
        json_decref(keys);
        keys = NULL;
    }
    json_decref(set);
    return keys;
}

bool keys_contain(const json_t *keys, const json_t *key)
{
    for (size_t i = 0; i < json_array_size(keys); i++)
        if (json_equal(json_array_get(keys, i), key))
            return true;
    return false;
}
