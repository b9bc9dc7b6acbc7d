#include "http/client/requester.h"

#include "bridge/auth/revocation.h"
#include "bridge/util/memory.h"
#include "http/client/publish.h"

struct requester {
    struct identity *identity;
    uint64_t verdict_version; /* of the user's `issued_before`, when the request was made */
    struct topic topic;
    char bytes[];
};

struct requester *requester_new(const struct worker *worker, const struct login *login,
                                struct topic topic)
{
    struct requester *requester =
        memory_zeroed(sizeof *requester + topic.feed.len + topic.pattern.len);
    requester->identity = (struct identity *)login_caller(login).identity;
    refcount_retain(&requester->identity->refcount);
    requester->verdict_version =
        revocation_judge(worker->views.feed_set->revocations, requester->identity).version;
    char *room = requester->bytes;
    requester->topic.feed = publish_copy(&room, topic.feed);
    requester->topic.pattern = publish_copy(&room, topic.pattern);
    return requester;
}

void requester_free(struct requester *requester)
{
    if (requester != NULL)
        refcount_release(&requester->identity->refcount);
    free(requester);
}

/* The list itself is asked, because a login whose token has expired no longer follows it. */
static bool check_revocations(const struct requester *requester, const struct feed_set *feed_set,
                              struct refusal *why)
{
    struct verdict verdict = revocation_judge(feed_set->revocations, requester->identity);
    if (verdict.refusal != NULL) {
        *why = *verdict.refusal;
        return false;
    }
    return !verdict.is_undated || verdict.version == requester->verdict_version ||
           refuse(why, REFUSAL_FORBIDDEN, "this user's earlier logins have been revoked");
}

static bool check_login(const struct login *login, struct refusal *why)
{
    const struct refusal *failure = login_caller(login).failure;
    if (failure == NULL || failure->code == REFUSAL_EXPIRED_TOKEN ||
        failure->code == REFUSAL_UNAVAILABLE)
        return true;
    *why = *failure;
    return false;
}

static bool check_grant(const struct requester *requester, const struct feed_set *feed_set,
                        struct refusal *why)
{
    struct buffer key = {0};
    struct caller caller = {.identity = requester->identity};
    bool is_granted = access_publish(feed_set, caller, requester->topic, &key, why) != NULL;
    buffer_free(&key);
    return is_granted;
}

bool requester_may_have_reply(const struct requester *requester, const struct worker *worker,
                              const struct login *login, struct refusal *why)
{
    const struct feed_set *feed_set = worker->views.feed_set;
    struct refusal cause;
    if (check_revocations(requester, feed_set, &cause) && check_login(login, &cause) &&
        check_grant(requester, feed_set, &cause))
        return true;

    /* After a code that blames the token, a client would send the request a second time. */
    return refuse(why, cause.code == REFUSAL_UNAVAILABLE ? cause.code : REFUSAL_FORBIDDEN,
                  "the request was answered, but the reply is withheld: %s", cause.message);
}
