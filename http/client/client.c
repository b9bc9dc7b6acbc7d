#include "http/client/client.h"

#include <assert.h>

#include "bridge/util/memory.h"
#include "http/client/reader.h"
#include "http/server/connection.h"
#include "http/server/direct_socket.h"
#include "http/server/origin.h"
#include "http/worker/memory_budget.h"

static void check_readers(struct client *client)
{
    LIST_EACH (link, &client->readers)
        reader_check_again(CONTAINER_OF(link, struct reader, link));
}

static void follow_login(void *context)
{
    struct client *client = context;
    if (login_must_disconnect(client->login))
        client_dismiss(client, CLOSE_REVOKED);
    else
        check_readers(client);
}

/* Takes over the login, and ends the subscriptions that it does not allow. */
static void set_login(struct client *client, struct login *login)
{
    login_free(client->login);
    client->login = login;
    login_observe(login, follow_login, client);
    check_readers(client);
}

static void init_client(struct client *client, const struct client_kind *kind,
                        struct worker *worker, const char *origin, struct login *login)
{
    *client = (struct client){.kind = kind,
                              .worker = worker,
                              .is_admin = login_is_admin(login),
                              .serial = ++worker->client_serial,
                              .since_ms = worker->loop.now_ms};
    list_init(&client->link);
    list_init(&client->readers);
    list_init(&client->owed);
    list_append(&worker->clients, &client->link);
    worker->counters.clients[kind->transport] += client_is_listed(client);
    if (origin != NULL)
        client->origin = memory_copy_text(origin);
    set_login(client, login);
}

void client_open(struct client *client, const struct client_kind *kind, struct request *request)
{
    init_client(client, kind, request->worker, request->origin, request->login);
    request->login = NULL;
    client->may_use_cookies = request->origin != NULL && origin_may_use_cookies(request);
    client->holder = request->connection->holder;
    address_of(request, client->address);
}

void client_open_like(struct client *client, const struct client_kind *kind,
                      const struct client *model, struct login *login)
{
    init_client(client, kind, model->worker, model->origin, login);
    client->may_use_cookies = model->may_use_cookies;
    client->holder = model->holder;
    memcpy(client->address, model->address, sizeof client->address);
}

void client_close(struct client *client, enum close_reason reason)
{
    client->worker->counters.closes[reason] += client_is_listed(client);
    client_close_replaced(client);
}

void client_close_replaced(struct client *client)
{
    client->worker->counters.clients[client->kind->transport] -= client_is_listed(client);
    assert(client->reader_count == 0 && client->held == 0);
    list_remove(&client->link);
    charge_release(&client->charge);
    login_free(client->login);
    login_free(client->next_login);
    free(client->refused_user);
    free(client->origin);
}

void client_refuse(struct client *client, struct request *request, const struct refusal *why)
{
    /* The console shows a refusal under the user that it was for. */
    request->login = client->login;
    client->login = NULL;
    login_observe(request->login, NULL, NULL);
    request_refuse(request, why);
    client_close(client, CLOSE_DENIED);
}

static void evict(void *context)
{
    struct client *client = context;
    if (client->direct != NULL)
        direct_socket_evict(client->direct);
    else
        client_dismiss(client, CLOSE_FULL);
}

struct payer client_payer(struct client *client)
{
    return (struct payer){&client->worker->loop, client->holder, evict, client};
}

bool client_hold(struct client *client, size_t bytes, struct refusal *why)
{
    if (!memory_budget_hold(&client->charge, client_payer(client), client->held + bytes))
        return memory_budget_refuse(why);
    client->held += bytes;
    return true;
}

void client_release(struct client *client, size_t bytes)
{
    assert(bytes <= client->held);
    client->held -= bytes;
    memory_budget_hold(&client->charge, client_payer(client), client->held);
}

static void set_holder(struct client *client, const char *user)
{
    client->holder = holder_id_of(slice_of(user), client->address);
    charge_set_holder(client->charge, client->holder);
    if (client->direct != NULL)
        direct_socket_set_holder(client->direct, client->holder);
}

/* A token that cannot be checked yet may turn out good. Were it dropped, the client would be told
 * that it has no token, and would give up. */
static bool should_keep(const struct client *client, struct caller caller)
{
    return caller.identity != NULL ||
           (caller_is_undecided(caller) && login_caller(client->login).identity == NULL);
}

static void finish_renewal(void *context)
{
    static const struct refusal no_token = {REFUSAL_UNAUTHORIZED, "no token is accepted here"};
    struct client *client = context;
    struct login *login = client->next_login;
    if (login_is_pending(login))
        return;
    client->next_login = NULL;

    struct caller caller = login_caller(login);
    struct refusal why = caller.failure != NULL ? *caller.failure : no_token;
    if (should_keep(client, caller)) {
        if (login_user(login) != NULL)
            set_holder(client, login_user(login));
        set_login(client, login);
    } else {
        const char *user = login_shown_user(login);
        free(client->refused_user);
        client->refused_user = user != NULL ? memory_copy_text(user) : NULL;
        login_free(login);
    }
    if (client->kind->renewed != NULL)
        client->kind->renewed(client, caller.identity != NULL ? NULL : &why);
}

void client_renew(struct client *client, struct slice token)
{
    login_free(client->next_login);
    client->next_login = login_from_client_token(client->worker, token, client->holder);
    login_observe(client->next_login, finish_renewal, client);
    finish_renewal(client);
}

void client_dismiss(struct client *client, enum close_reason reason)
{
    if (client->dismissed)
        return;
    client->dismissed = true;
    client->kind->dismiss(client, reason);
}

void client_follow_reload(struct client *client)
{
    enum origin_trust needed =
        client->may_use_cookies ? ORIGIN_WITH_COOKIES : ORIGIN_WITHOUT_COOKIES;
    bool is_allowed = client->origin == NULL ||
                      origin_trust(worker_settings(client->worker), client->origin) >= needed;
    LIST_EACH (link, &client->readers) {
        struct reader *reader = CONTAINER_OF(link, struct reader, link);
        if (is_allowed)
            reader_follow_reload(reader);
        else
            reader_end(reader,
                       &(struct refusal){REFUSAL_FORBIDDEN,
                                         "this page's origin is no longer in allow_origins"});
    }
    if (!is_allowed)
        client_dismiss(client, CLOSE_DENIED);
}

const char *client_shown_user(const struct client *client)
{
    const char *user = login_shown_user(client->login);
    return user != NULL ? user : client->refused_user;
}

const char *client_user(const struct client *client)
{
    return login_user(client->login);
}
