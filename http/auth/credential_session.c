/* A session as a credential. Its headers are sent to check_url, and again from time to time while
 * it is in use. Anything but a good answer leaves it without an identity. */
#include <time.h>

#include "bridge/util/log.h"
#include "http/auth/credential.h"

enum {
    ANSWER_BYTES_MAX = 65536,
    FRESH_MS = 10000,     /* how long an answer serves new requests */
    ASK_AGAIN_MS = 30000, /* and clients that are already connected */
    LIFE_MIN_MS = 1000,   /* bounds on the answer's own max-age, which replaces both */
    LIFE_MAX_MS = 300000,
    RETRY_MS = 5000,
};

static void ask(struct credential *credential);

static void on_timeout(struct timer *timer)
{
    struct credential *credential = CONTAINER_OF(timer, struct credential, timer);
    if (list_is_empty(&credential->logins))
        credential_free(credential);
    else if (credential->identity != NULL || credential->failure->code == REFUSAL_UNAVAILABLE)
        ask(credential);
}

/* A redirect is how many applications say "log in". */
static bool is_denial(long status)
{
    return status == 401 || status == 403 || status / 100 == 3;
}

static void report_failure(const struct fetch_result *result, struct refusal *why)
{
    /* A line of its own, because the log's limit would hide it among the timeouts. */
    if (slice_is(slice_of(result->error), FETCH_TOO_MANY))
        log_line(LOG_LEVEL_WARNING, "auth: too many calls of check_url are waiting, so sessions of "
                                    "the user or address with most of them are refused");
    else if (result->error != NULL)
        log_line(LOG_LEVEL_WARNING, "auth: check_url gives no answer, so sessions are refused: %s",
                 result->error);
    else
        log_line(LOG_LEVEL_WARNING,
                 "auth: check_url must answer 200 with a JSON object, or 401 or 403; it gave %ld%s",
                 result->status, result->status == 200 ? " with something else" : "");
    refusal_set(why, REFUSAL_UNAVAILABLE,
                "the session cannot be checked at the moment: try again soon. The server's log "
                "says what is wrong with check_url");
}

static struct identity *read_answer(const struct fetch_result *result, struct refusal *why)
{
    if (is_denial(result->status)) {
        refusal_set(why, REFUSAL_UNAUTHORIZED,
                    "the application does not accept this session (check_url gave %ld): log in",
                    result->status);
        return NULL;
    }
    json_t *claims = result->status == 200 ? claims_parse(result->body) : NULL;
    struct identity *identity = NULL;
    if (json_is_object(claims))
        identity = identity_new(claims, why);
    else
        report_failure(result, why);
    json_decref(claims);
    if (identity != NULL && identity->expires_s <= time(NULL)) {
        refusal_set(why, REFUSAL_EXPIRED_TOKEN, "the session has expired: log in again");
        refcount_release(&identity->refcount);
        return NULL;
    }
    return identity;
}

static int64_t life_of(const struct identity *identity, int64_t max_age_ms, int64_t usual_ms)
{
    int64_t life_ms = max_age_ms > 0 ? max_age_ms : usual_ms;
    if (life_ms > LIFE_MAX_MS)
        life_ms = LIFE_MAX_MS;
    int64_t left_s = identity->expires_s - time(NULL);
    if (left_s <= life_ms / 1000)
        life_ms = left_s * 1000;
    return life_ms > LIFE_MIN_MS ? life_ms : LIFE_MIN_MS;
}

static void set_result(struct credential *credential, struct identity *identity,
                       const struct refusal *why, int64_t max_age_ms)
{
    struct worker *worker = credential->cache->worker;
    credential->fetch = NULL;
    if (identity != NULL)
        credential->payer = holder_id_of(slice_of(identity->sub), "");
    credential->fresh_until_ms =
        worker->loop.now_ms + (identity ? life_of(identity, max_age_ms, FRESH_MS) : LIFE_MIN_MS);
    credential->timer.fire = on_timeout;
    timer_set(&worker->loop, &credential->timer,
              worker->loop.now_ms +
                  (identity ? life_of(identity, max_age_ms, ASK_AGAIN_MS) : RETRY_MS));
    credential_set_result(credential, identity, why);
}

static void take_answer(void *context, const struct fetch_result *result)
{
    struct credential *credential = context;
    struct refusal why;
    struct identity *identity = read_answer(result, &why);
    if (identity != NULL && credential_revocation_is_newer(credential, identity)) {
        /* The application may have given this answer just before it ended the session. */
        refcount_release(&identity->refcount);
        credential->fetch = NULL;
        ask(credential);
    } else {
        set_result(credential, identity, &why, result->max_age_ms);
    }
}

static void ask(struct credential *credential)
{
    struct worker *worker = credential->cache->worker;
    struct fetch_spec spec = {
        .url = worker_settings(worker)->auth.check_url,
        .headers = credential->text,
        .body_max = ANSWER_BYTES_MAX,
        .avoids_proxy = true,
        .holder = credential->payer,
        .done = take_answer,
        .context = credential,
    };
    fetch_cancel(credential->fetch);
    timer_set(&worker->loop, &credential->timer, NEVER);
    if (spec.url == NULL) {
        struct refusal why = {REFUSAL_UNAUTHORIZED, "sessions no longer count here: send a token"};
        set_result(credential, NULL, &why, -1);
        return;
    }
    struct revocations *list = credential->cache->revocations;
    credential->asked_version = list != NULL ? revocations_version(list) : 0;
    credential->is_waiting = true;
    credential->fetch = fetch_start(credential->cache->keyring.fetcher, &spec);
    if (credential->fetch == NULL)
        take_answer(credential, &(struct fetch_result){.error = FETCH_TOO_MANY});
}

void credential_session_check(struct credential *credential, struct holder_id holder)
{
    if (credential->identity == NULL)
        credential->payer = holder;
    credential_remember(credential);
    if (!credential->is_waiting &&
        credential->cache->worker->loop.now_ms >= credential->fresh_until_ms)
        ask(credential);
}

void credential_session_recheck(struct credential *credential)
{
    if (list_is_empty(&credential->logins))
        credential_free(credential);
    else
        ask(credential);
}

void credential_session_doubt(struct credential *credential)
{
    credential->fresh_until_ms = 0;
    credential_session_recheck(credential);
}
