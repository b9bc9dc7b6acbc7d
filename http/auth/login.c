#include "http/auth/login.h"

#include "bridge/auth/jwt.h"
#include "http/auth/credential.h"
#include "http/server/address.h"
#include "http/server/origin.h"

static void notify_observer(struct task *task)
{
    struct login *login = CONTAINER_OF(task, struct login, task);
    if (login->changed != NULL)
        login->changed(login->context);
}

static struct login *login_new(struct credential *credential)
{
    struct login *login = memory_zeroed(sizeof *login);
    task_init(&login->task, notify_observer);
    credential_join(credential, login);
    return login;
}

struct login *login_copy(const struct login *login)
{
    if (login == NULL)
        return NULL;
    struct login *copy = login_new(login->credential);
    copy->is_pending = login->is_pending;
    return copy;
}

static struct login *login_from_jwt(struct worker *worker, struct slice token)
{
    /* One byte too many is enough to have it refused. */
    struct slice kept = {token.len > 0 ? token.data : "",
                         token.len > JWT_MAX ? JWT_MAX + 1 : token.len};
    struct login *login = login_new(credential_obtain(worker->credentials, CREDENTIAL_TOKEN, kept));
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

/* Frees the lines, and gives NULL if there are none. The result is stale until check_session. */
static struct login *login_from_session(struct worker *worker, struct buffer *lines)
{
    if (lines->len == 0)
        return NULL;
    struct login *login =
        login_new(credential_obtain(worker->credentials, CREDENTIAL_SESSION, buffer_slice(lines)));
    buffer_free(lines);
    return login;
}

static bool is_session(const struct login *login)
{
    return login != NULL && login->credential->kind == CREDENTIAL_SESSION;
}

static void check_session(struct login *login, struct holder_id holder)
{
    struct credential *credential = login->credential;
    credential_session_check(credential, holder);
    login->is_pending = credential->is_waiting &&
                        credential->cache->worker->loop.now_ms >= credential->fresh_until_ms;
}

static bool is_for_check_url(const struct auth_settings *auth, struct slice token)
{
    bool has_keys = auth->secret.len > 0 || auth->jwks != NULL;
    return auth->check_url != NULL && !(has_keys && jwt_is_shaped(token));
}

/* A token from a file or a command often has a line end. Browsers take that off a header, so the
 * same token must also work where it is sent in another way. */
static struct slice trim_token(struct slice token)
{
    while (token.len > 0 &&
           (token.data[token.len - 1] == '\n' || token.data[token.len - 1] == '\r'))
        token.len--;
    return slice_trim(token);
}

static struct login *read_token(struct worker *worker, struct slice token)
{
    token = trim_token(token);
    struct buffer lines = {0};
    if (is_for_check_url(&worker_settings(worker)->auth, token))
        add_line(&lines, "Authorization: Bearer ", token);
    return lines.len > 0 ? login_from_session(worker, &lines) : login_from_jwt(worker, token);
}

struct login *login_from_client_token(struct worker *worker, struct slice token,
                                      struct holder_id holder)
{
    struct login *login = read_token(worker, token);
    if (is_session(login))
        check_session(login, holder);
    return login;
}

struct login *login_from_token(struct worker *worker, struct slice token)
{
    return login_from_client_token(worker, token, (struct holder_id){0});
}

struct holder_id login_guess_token_holder(struct worker *worker, struct slice token,
                                          struct holder_id otherwise)
{
    struct login *login = token.len > 0 ? read_token(worker, token) : NULL;
    const char *user = login_user(login);
    struct holder_id holder = user != NULL ? holder_id_of(slice_of(user), "") : otherwise;
    login_free(login);
    return holder;
}

struct login *login_for_admin(struct worker *worker)
{
    struct login *login =
        login_new(credential_obtain(worker->credentials, CREDENTIAL_TOKEN, SLICE("")));
    struct refusal why;
    json_t *claims = json_pack("{ss}", "sub", "(admin)");
    struct identity *identity = identity_new(claims, &why);
    json_decref(claims);
    identity->is_admin = true;
    credential_set_result(login->credential, identity, NULL);
    return login;
}

/* Our own cookie would make each request a new credential. It has the longest path, so browsers
 * put it first. */
static struct slice application_cookies(const struct request *request)
{
    struct slice cookies = slice_of(request_header(request, "Cookie"));
    struct slice value;
    if (slice_take_prefix(&cookies, SLICE(RESPONSE_COUNT_COOKIE "=")))
        slice_split(&cookies, ';', &value);
    return slice_trim(cookies);
}

/* A browser adds cookies and a remembered password whichever page makes the request, so they count
 * only for pages that are trusted. */
static struct login *login_from_request(const struct request *request)
{
    const struct auth_settings *auth = &worker_settings(request->worker)->auth;
    bool may_use_cookies = origin_may_use_cookies(request);
    const char *authorization = request_header(request, "Authorization");
    struct slice sent = request_credentials(authorization, "Bearer ");
    if (sent.len == 0)
        sent = trim_token(request_parameter(request, "access_token"));
    struct slice token = sent;
    if (token.len == 0 && auth->cookie != NULL && may_use_cookies)
        token = request_cookie(request, auth->cookie);
    if (!is_for_check_url(auth, token))
        return token.len > 0 ? login_from_jwt(request->worker, token) : NULL;

    struct buffer lines = {0};
    add_line(&lines, "Authorization: Bearer ", sent);
    if (may_use_cookies && sent.len == 0)
        add_line(&lines, "Authorization: ", slice_of(authorization));
    if (may_use_cookies)
        add_line(&lines, "Cookie: ", application_cookies(request));
    return login_from_session(request->worker, &lines);
}

struct holder_id login_guess_holder(const struct request *request)
{
    struct login *login = login_from_request(request);
    struct holder_id holder = address_holder(request, login_user(login));
    login_free(login);
    return holder;
}

/* A request that is held until its login is no longer pending. */
struct held {
    struct request *request;
    struct login *login;
    void (*next)(struct request *request);
    bool used_cookies;
};

/* It was not yet a client, so a reload in the meantime did not check its origin. */
static bool check_origin_again(const struct held *held, struct refusal *why)
{
    const struct request *request = held->request;
    if (request->origin != NULL && !origin_check(request, request->origin, why))
        return false;
    return !held->used_cookies || origin_may_use_cookies(request) ||
           refuse(why, REFUSAL_FORBIDDEN_ORIGIN,
                  "allow_origins no longer lets this page use cookies");
}

static void held_abandoned(void *context)
{
    struct held *held = context;
    if (held != NULL)
        login_free(held->login);
    free(held);
}

static void held_resolved(void *context)
{
    struct held held = *(struct held *)context;
    free(context);
    login_observe(held.login, NULL, NULL);
    request_hold(held.request, held_abandoned, NULL);
    held.request->login = held.login;

    struct refusal why;
    if (check_origin_again(&held, &why)) {
        held.next(held.request);
    } else {
        held.request->origin = NULL;
        request_refuse(held.request, &why);
    }
}

void login_authenticate(struct request *request, void (*next)(struct request *request))
{
    struct login *login = login_from_request(request);
    if (is_session(login)) {
        connection_set_holder(request->connection, address_holder(request, login_user(login)));
        check_session(login, request->connection->holder);
    }
    if (!login_is_pending(login)) {
        request->login = login;
        next(request);
        return;
    }
    struct held *held = memory_zeroed(sizeof *held);
    *held = (struct held){request, login, next, origin_may_use_cookies(request)};
    login_observe(login, held_resolved, held);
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
    if (login->credential->ban != NULL)
        return (struct caller){.failure = login->credential->ban};
    return (struct caller){login->credential->identity, login->credential->failure};
}

const char *login_user(const struct login *login)
{
    const struct identity *identity =
        login != NULL && !login->is_pending ? login->credential->identity : NULL;
    return identity != NULL ? identity->sub : NULL;
}

const char *login_shown_user(const struct login *login)
{
    const char *user = login_user(login);
    return user != NULL || login == NULL ? user : login->credential->former_user;
}

bool login_is_admin(const struct login *login)
{
    const struct identity *identity = login_caller(login).identity;
    return identity != NULL && identity->is_admin;
}

bool login_must_disconnect(const struct login *login)
{
    return login != NULL && login->must_disconnect;
}

void login_free(struct login *login)
{
    if (login == NULL)
        return;
    task_cancel(&login->task);
    credential_leave(login);
    free(login);
}
