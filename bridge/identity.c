#include "bridge/identity.h"

#include <stdio.h>

#include "bridge/clock.h"
#include "bridge/list.h"
#include "bridge/memory.h"
#include "bridge/text.h"

/* Later than this is as good as never, and milliseconds up to it do not overflow. */
static const double EXPIRY_MAX_S = 1e14;

size_t claim_count(const json_t *claim)
{
    return json_is_array(claim) ? json_array_size(claim) : claim != NULL;
}

struct slice claim_text(const json_t *claim, size_t index, char digits[CLAIM_DIGITS_SIZE])
{
    const json_t *value = json_is_array(claim) ? json_array_get(claim, index) : claim;
    if (json_is_boolean(value))
        return json_is_true(value) ? SLICE("true") : SLICE("false");
    if (!json_is_integer(value))
        return text_of_json(value);
    (void)snprintf(digits, CLAIM_DIGITS_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return slice_of(digits);
}

static void destroy(struct shared *shared)
{
    struct identity *identity = CONTAINER_OF(shared, struct identity, shared);
    json_decref(identity->claims);
    free(identity);
}

static int64_t expiry_of(const json_t *exp)
{
    double seconds = json_number_value(exp);
    if (exp == NULL || seconds > EXPIRY_MAX_S)
        return NEVER;
    return seconds > 0 ? (int64_t)seconds : 0;
}

struct identity *identity_new(json_t *claims, struct refusal *why)
{
    char digits[CLAIM_DIGITS_SIZE];
    const json_t *claim = json_object_get(claims, "sub");
    struct slice sub = claim_text(claim, 0, digits);
    if (!(json_is_string(claim) || json_is_integer(claim)) || sub.len == 0 ||
        sub.len > IDENTITY_SUB_MAX || memchr(sub.data, '\0', sub.len) != NULL) {
        refusal_set(why, REFUSAL_UNAUTHORIZED,
                    "the claims name no user: they need a \"sub\" of 1 to %d bytes",
                    IDENTITY_SUB_MAX);
        return NULL;
    }
    struct identity *identity = memory_zeroed(sizeof *identity + sub.len + 1);
    shared_init(&identity->shared, destroy);
    identity->sub = memcpy(identity + 1, sub.data, sub.len);
    identity->claims = json_incref(claims);
    identity->expires_s = expiry_of(json_object_get(claims, "exp"));
    return identity;
}

/* Names may hold dots of their own, as in `https://example.com/roles`, so any dot may be the one
 * that leads further in. */
static const json_t *find_claim(const json_t *object, struct slice name)
{
    if (!json_is_object(object))
        return NULL;
    const json_t *claim = json_object_getn(object, name.data, name.len);
    for (size_t dot = 0; claim == NULL && dot < name.len; dot++)
        if (name.data[dot] == '.')
            claim = find_claim(json_object_getn(object, name.data, dot),
                               (struct slice){name.data + dot + 1, name.len - dot - 1});
    return claim;
}

const json_t *identity_claim(const struct identity *identity, struct slice name)
{
    return find_claim(identity->claims, name);
}

static bool lists_scope(struct slice scopes, const char *wanted)
{
    struct slice scope;
    while (slice_split(&scopes, ' ', &scope))
        if (slice_is(scope, wanted))
            return true;
    return false;
}

bool identity_has(const struct identity *identity, const char *claim, const char *value)
{
    const json_t *values = identity_claim(identity, slice_of(claim));
    /* OAuth writes these lists as one string, with spaces. */
    bool is_scopes = strcmp(claim, "scope") == 0 || strcmp(claim, "scp") == 0;
    for (size_t i = 0; i < claim_count(values); i++) {
        char digits[CLAIM_DIGITS_SIZE];
        struct slice text = claim_text(values, i, digits);
        if (text.len > 0 && (slice_is(text, value) || (is_scopes && lists_scope(text, value))))
            return true;
    }
    return false;
}
