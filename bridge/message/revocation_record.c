#include "bridge/message/revocation_record.h"

#include "bridge/match/pattern.h"
#include "bridge/message/message_key.h"
#include "bridge/util/clock.h"

/* Later than this is as good as never, and a double holds every whole number up to it. */
static const double SECONDS_MAX = 1e15;

void revocation_record_add_key(struct buffer *key, struct slice sub)
{
    message_key_add_word(key, sub);
}

void revocation_record_respell_key(struct buffer *key, struct slice given)
{
    struct buffer sub = {0};
    if (pattern_read_word(&sub, given))
        revocation_record_add_key(key, buffer_slice(&sub));

    /* It is raw unless escaping could have given it. */
    if (!slice_equal(buffer_slice(key), given)) {
        key->len = 0;
        if (message_key_is_digest(given))
            buffer_add(key, given);
        else
            revocation_record_add_key(key, given);
    }
    buffer_free(&sub);
}

int64_t revocation_record_read(const struct entry *entry)
{
    json_t *data = json_loadb(entry->data.data, entry->data.len,
                              JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    const json_t *member = json_object_get(data, "issued_before");
    double seconds = json_is_number(member) ? json_number_value(member) : SECONDS_MAX;
    json_decref(data);
    if (seconds >= SECONDS_MAX)
        return NEVER;
    if (seconds <= 0)
        return 0;
    int64_t whole = (int64_t)seconds;
    return whole + ((double)whole < seconds);
}

void revocation_record_add_body(struct buffer *body, int64_t issued_before_s)
{
    if (issued_before_s == NEVER)
        buffer_add_text(body, "{}");
    else
        buffer_printf(body, "{\"issued_before\":%jd}", (intmax_t)issued_before_s);
}
