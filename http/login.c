#include "http/login.h"

#include <strings.h>

#include "bridge/jwt.h"
#include "bridge/keys.h"
#include "http/credential.h"
#include "http/origin.h"

/* Without a `previous`, the key set has just been fetched. */
static void review_all(struct logins *logins, const struct auth_settings *previous)
{
    const struct auth_settings *auth = &logins->settings->auth;
    const struct auth_settings *old = previous != NULL ? previous : auth;
    bool rules_changed = !slice_is(slice_of(old->issuer), auth->issuer) ||
                         !slice_is(slice_of(old->audience), auth->audience);
    bool url_changed = !slice_is(slice_of(old->check_url), auth->check_url);
    struct list *lists[] = {&logins->unused, &logins->used};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_EACH (link, lists[i]) {
            struct credential *credential = CONTAINER_OF(link, struct credential, link);
            if (credential->kind == CREDENTIAL_TOKEN)
                credential_token_review(credential, rules_changed, previous == NULL);
            else if (url_changed)
                credential_session_review(credential);
        }
    }
}

static void keys_fetched(struct keyring *keyring)
{
    review_all(CONTAINER_OF(keyring, struct logins, keyring), NULL);
}

static void take_settings(struct logins *logins)
{
    logins->settings = logins->loop->router.hub->settings;
    shared_retain(&logins->settings->shared);
    keyring_configure(&logins->keyring);
}

void logins_start(struct loop *loop)
{
    struct logins *logins = loop->logins = memory_zeroed(sizeof *logins);
    logins->loop = loop;
    logins->keyring =
        (struct keyring){.loop = loop, .fetcher = fetcher_new(loop), .fetched = keys_fetched};
    list_init(&logins->used);
    list_init(&logins->unused);
    take_settings(logins);
}

static void end_admin_logins(struct logins *logins)
{
    static const struct refusal why = {REFUSAL_FORBIDDEN, "the admin token has changed"};
    LIST_EACH (link, &logins->used) {
        struct credential *credential = CONTAINER_OF(link, struct credential, link);
        if (credential->identity != NULL && credential->identity->is_admin)
            credential_conclude(credential, NULL, &why);
    }
}

void logins_reload(struct loop *loop)
{
    struct settings *previous = loop->logins->settings;
    take_settings(loop->logins);
    if (!slice_is(slice_of(previous->admin_token), loop->logins->settings->admin_token))
        end_admin_logins(loop->logins);
    review_all(loop->logins, &previous->auth);
    shared_release(&previous->shared);
}

void logins_stop(struct loop *loop)
{
    struct logins *logins = loop->logins;
    LIST_EACH (link, &logins->unused)
        credential_free(CONTAINER_OF(link, struct credential, link));
    keyring_destroy(&logins->keyring);
    fetcher_free(logins->keyring.fetcher);
    shared_release(&logins->settings->shared);
    free(logins);
    loop->logins = NULL;
}

static void tell_observer(struct task *task)
{
    struct login *login = CONTAINER_OF(task, struct login, task);
    if (login->changed != NULL)
        login->changed(login->context);
}

static struct login *login_of(struct credential *credential)
{
    struct login *login = memory_zeroed(sizeof *login);
    task_init(&login->task, tell_observer);
    credential_join(credential, login);
    return login;
}

static struct login *login_new(struct loop *loop, enum credential_kind kind, struct slice text)
{
    return login_of(credential_obtain(loop->logins, kind, text));
}

struct login *login_copy(const struct login *login)
{
    if (login == NULL)
        return NULL;
    struct login *copy = login_of(login->credential);
    copy->is_pending = login->is_pending;
    return copy;
}

static struct login *login_from_jwt(struct loop *loop, struct slice token)
{
    /* One byte too many is enough to have it refused. */
    struct slice kept = {token.len > 0 ? token.data : "",
                         token.len > JWT_MAX ? JWT_MAX + 1 : token.len};
    struct login *login = login_new(loop, CREDENTIAL_TOKEN, kept);
    credential_token_check(login->credential);
    login->is_pending = login->credential->is_waiting;
    return login;
}

/* Leaves out a value that could end its line, since a token may be any bytes. */
static void add_line(struct buffer *lines, const char *start, struct slice value)
{
    if (value.len == 0 || value.len > JWT_MAX)
        return;
    for (size_t i = 0; i < value.len; i++)
        if ((unsigned char)value.data[i] < ' ')
            return;
    if (lines->len > 0)
        buffer_add_byte(lines, '\n');
    buffer_add_text(lines, start);
    buffer_add(lines, value);
}

/* Frees the lines. NULL if there are none. */
static struct login *login_from_session(struct loop *loop, struct buffer *lines)
{
    if (lines->len == 0)
        return NULL;
    struct login *login = login_new(loop, CREDENTIAL_SESSION, buffer_slice(lines));
    buffer_free(lines);
    credential_session_check(login->credential);
    login->is_pending =
        login->credential->is_waiting && loop->now_ms >= login->credential->fresh_until_ms;
    return login;
}

static bool is_for_check_url(const struct auth_settings *auth, struct slice token)
{
    bool has_keys = auth->secret.len > 0 || auth->jwks != NULL;
    return auth->check_url != NULL && !(has_keys && jwt_is_shaped(token));
}

struct login *login_from_token(struct loop *loop, struct slice token)
{
    struct buffer lines = {0};
    if (is_for_check_url(&loop_settings(loop)->auth, token))
        add_line(&lines, "Authorization: Bearer ", token);
    return lines.len > 0 ? login_from_session(loop, &lines) : login_from_jwt(loop, token);
}

struct login *login_for_admin(struct loop *loop)
{
    struct login *login = login_new(loop, CREDENTIAL_TOKEN, SLICE(""));
    struct refusal why;
    json_t *claims = json_pack("{ss}", "sub", "(admin)");
    struct identity *identity = identity_new(claims, &why);
    json_decref(claims);
    identity->is_admin = true;
    credential_conclude(login->credential, identity, NULL);
    return login;
}

static struct slice bearer_token(const char *authorization)
{
    static const char scheme[] = "Bearer ";
    if (authorization == NULL || strncasecmp(authorization, scheme, sizeof scheme - 1) != 0)
        return (struct slice){0};
    return slice_trim(slice_of(authorization + sizeof scheme - 1));
}

/* Any page can make a JSONP request, so there nothing counts that a browser adds by itself: neither
 * cookies nor a remembered password. */
static struct login *login_from_request(const struct request *request)
{
    const struct auth_settings *auth = &loop_settings(request->loop)->auth;
    bool is_jsonp = request->callback != NULL;
    const char *authorization = request_header(request, "Authorization");
    struct slice sent = bearer_token(authorization);
    if (sent.len == 0)
        sent = request_parameter(request, "access_token");
    struct slice token = sent;
    if (token.len == 0 && auth->cookie != NULL && !is_jsonp)
        token = slice_of(request_cookie(request, auth->cookie));
    if (!is_for_check_url(auth, token))
        return token.len > 0 ? login_from_jwt(request->loop, token) : NULL;

    struct buffer lines = {0};
    add_line(&lines, "Authorization: Bearer ", sent);
    if (!is_jsonp && sent.len == 0)
        add_line(&lines, "Authorization: ", slice_of(authorization));
    if (!is_jsonp)
        add_line(&lines, "Cookie: ", slice_of(request_header(request, "Cookie")));
    return login_from_session(request->loop, &lines);
}

/* A request that is held until its login is no longer pending. */
struct held {
    struct request *request;
    struct login *login;
    void (*next)(struct request *request);
};

static void held_abandoned(void *context)
{
    struct held *held = context;
    if (held != NULL)
        login_free(held->login);
    free(held);
}

static void held_settled(void *context)
{
    struct held held = *(struct held *)context;
    free(context);
    login_observe(held.login, NULL, NULL);
    request_hold(held.request, held_abandoned, NULL);
    held.request->login = held.login;

    /* It was no client yet, so a reload meanwhile has passed it by. */
    struct refusal why;
    if (held.request->origin == NULL || origin_check(held.request, held.request->origin, &why)) {
        held.next(held.request);
    } else {
        held.request->origin = NULL;
        request_refuse(held.request, &why);
    }
}

void login_settle(struct request *request, void (*next)(struct request *request))
{
    struct login *login = login_from_request(request);
    if (!login_is_pending(login)) {
        request->login = login;
        next(request);
        return;
    }
    struct held *held = memory_zeroed(sizeof *held);
    *held = (struct held){request, login, next};
    login_observe(login, held_settled, held);
    request_hold(request, held_abandoned, held);
}

bool login_is_pending(const struct login *login)
{
    return login != NULL && login->is_pending;
}

void login_observe(struct login *login, void (*changed)(void *context), void *context)
{
    if (login == NULL)
        return;
    login->changed = changed;
    login->context = context;
}

struct caller login_caller(const struct login *login)
{
    static const struct refusal undecided = {
        REFUSAL_UNAVAILABLE, "the token is still being checked: wait for the answer to it"};
    if (login == NULL)
        return (struct caller){0};
    if (login->is_pending)
        return (struct caller){.failure = &undecided};
    return (struct caller){login->credential->identity, login->credential->failure};
}

void login_free(struct login *login)
{
    if (login == NULL)
        return;
    task_cancel(&login->task);
    credential_leave(login);
    free(login);
}

static bool is_usable(json_t *keys)
{
    bool usable = keys != NULL;
    json_decref(keys);
    return usable;
}

bool login_check_settings(const struct auth_settings *auth, struct refusal *why)
{
    bool is_private;
    if (auth->secret.data != NULL && !is_usable(keys_from_secret(auth->secret, why)))
        return false;
    if (auth->jwks != NULL && (auth->issuer == NULL || auth->audience == NULL))
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "with jwks, set issuer and audience too: a provider signs the tokens of "
                      "other applications with the same keys");
    if (auth->jwks_text != NULL && !is_usable(keys_from_set(slice_of(auth->jwks_text), why)))
        return false;
    if (auth->jwks != NULL && auth->jwks_text == NULL &&
        !(fetch_check_url(auth->jwks, &is_private) && is_private))
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "jwks must be a file or an https URL; http will do only on loopback");
    if (auth->check_url != NULL && !fetch_check_url(auth->check_url, &is_private))
        return refuse(why, REFUSAL_BAD_REQUEST, "check_url must be an http or https URL");
    return true;
}
