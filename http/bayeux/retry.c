#include "http/bayeux/retry.h"

#include <math.h>

enum {
    CONNECT_ID_MAX = 64
};

/* CometD's handshake says how long it wants connects to be held, and Faye's does not. */
void bayeux_retries_note_handshake(struct bayeux_retries *retries,
                                   const struct bayeux_message *handshake)
{
    retries->is_cometd = handshake->timeout_ms > 0 && isfinite(handshake->timeout_ms);
}

/* CometD's ids are decimal numbers in JSON strings. Gives 0 for any other id. */
static uint64_t number_of(const struct bayeux_message *message)
{
    struct slice id = bayeux_message_text(message, "id");
    uint64_t number;
    bool is_number = id.len > 2 && id.data[0] == '"' &&
                     slice_to_number((struct slice){id.data + 1, id.len - 2}, 10, &number);
    return is_number ? number : 0;
}

void bayeux_retries_note_other(struct bayeux_retries *retries, const struct bayeux_message *message)
{
    uint64_t number = retries->is_cometd ? number_of(message) : 0;
    if (number == retries->last_number + 1)
        retries->last_number++;
    if (number == retries->awaited_number)
        retries->awaited_number = 0;
}

/* A page that the reload extension has restored counts from the start again. Its first connect
 * looks overtaken, but the next one shows that the client heard our reply. */
bool bayeux_retries_note_overtaken(struct bayeux_retries *retries,
                                   const struct bayeux_message *connect)
{
    uint64_t number = retries->is_cometd ? number_of(connect) : 0;
    if (number == 0 || number >= retries->retry_number)
        return false;
    if (connect->timeout_ms <= 0) {
        retries->restart_number = number;
        retries->connect_id.len = 0;
        return true;
    }
    if (retries->restart_number == 0 || number < retries->restart_number)
        return true;
    retries->retry_number = retries->restart_number;
    return false;
}

static void check_reload(struct bayeux_retries *retries, uint64_t number)
{
    if (retries->awaited_number > 0 && number >= retries->awaited_number) {
        retries->was_misled = retries->was_misled || number > retries->awaited_number;
        retries->awaited_number = 0;
    }
    if (number < retries->connect_number)
        retries->awaited_number = retries->connect_number;
    retries->connect_number = number;
}

/* CometD asks for an immediate reply after a connect has failed. It numbers its messages, so the
 * connect that failed is the one that we answered only if we have seen every number since. */
static enum bayeux_previous_reply judge_cometd(struct bayeux_retries *retries,
                                               const struct bayeux_message *connect)
{
    uint64_t expected = retries->last_number + 1;
    bool may_have_restarted = retries->restart_number > 0;
    retries->restart_number = 0;
    retries->last_number = number_of(connect);
    check_reload(retries, retries->last_number);
    if (connect->timeout_ms <= 0)
        retries->retry_number = retries->last_number;
    if (may_have_restarted)
        return BAYEUX_REPLY_UNKNOWN;
    if (connect->timeout_ms > 0)
        return BAYEUX_REPLY_ARRIVED;
    return retries->last_number == expected ? BAYEUX_REPLY_LOST : BAYEUX_REPLY_UNKNOWN;
}

enum bayeux_previous_reply bayeux_retries_note_connect(struct bayeux_retries *retries,
                                                       const struct bayeux_message *connect)
{
    struct slice previous_id = buffer_slice(&retries->connect_id);
    struct slice id = bayeux_message_text(connect, "id");
    if (id.len == 0 || id.len > CONNECT_ID_MAX)
        return BAYEUX_REPLY_ARRIVED;

    /* Faye repeats a connect's id only when it got no reply. Other clients use one id for all. */
    if (slice_equal(id, previous_id))
        return retries->connect_ids_differ ? BAYEUX_REPLY_LOST : BAYEUX_REPLY_ASSUMED;

    retries->connect_ids_differ = previous_id.len > 0;
    retries->connect_id.len = 0;
    buffer_add(&retries->connect_id, id);
    return retries->is_cometd ? judge_cometd(retries, connect) : BAYEUX_REPLY_ARRIVED;
}
