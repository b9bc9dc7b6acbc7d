/* A client is somebody who is connected, on any transport: a stream, a held poll, a WebSocket or a
 * Bayeux session. The server uses the worker's list of clients to drain them, to apply a reload and
 * to show them on the console. Embed it in the transport's own state. Thread: its worker's. */
#pragma once

#include "http/auth/login.h"
#include "http/loop/budget.h"
#include "http/server/address.h"

enum {
    CLIENT_READERS_MAX = 1000,
    CLIENT_TOPICS_MAX = 4000, /* in all its subscriptions */
};

struct client;

struct client_kind {
    enum transport transport;

    /* One of the client's readers has something to send. This may only schedule a read. */
    void (*wake)(struct client *client);

    /* Disconnects the client. The reason is CLOSE_SHUTDOWN, CLOSE_OPERATOR, CLOSE_REVOKED,
     * CLOSE_FULL when it is evicted, or CLOSE_DENIED for an origin that is no longer allowed. This
     * may close the client now or later, but must not close any other client. */
    void (*dismiss)(struct client *client, enum close_reason reason);

    /* Reports the outcome of client_renew; `why` is NULL if the token was accepted. Optional. */
    void (*renewed)(struct client *client, const struct refusal *why);

    /* True for a connection that only carries other clients' sessions. The metrics and the console
     * leave it out. */
    bool is_carrier;
};

struct client {
    struct list link; /* in worker->clients */
    const struct client_kind *kind;
    struct worker *worker;
    struct login *login, *next_login;
    struct list readers; /* all of them, by reader.link */
    struct list owed;    /* those with something to send, by reader.owed_link */
    unsigned reader_count, topic_count;
    struct direct_socket *direct; /* set if the client lives exactly as long as one */
    struct holder_id holder;      /* its latest user, or else its address */
    size_t held;                  /* the bytes counted by client_hold */
    struct charge *charge;        /* for those bytes, in the memory budget */
    bool dismissed;
    bool may_use_cookies; /* by its origin, when it came */
    bool is_admin;        /* an operator's tail */
    uint32_t serial;      /* among its worker's clients */
    int64_t since_ms;
    char *refused_user; /* whose expired or revoked token it last sent in its protocol, or NULL */
    char *origin;       /* NULL unless it came from another origin */
    char address[ADDRESS_SIZE];
};

/* Takes over the request's login. */
void client_open(struct client *client, const struct client_kind *kind, struct request *request);

/* Opens a client with the worker, address and origin of `model`. Takes over the login. */
void client_open_like(struct client *client, const struct client_kind *kind,
                      const struct client *model, struct login *login);

/* Closes the client and counts the reason. Close its readers first. */
void client_close(struct client *client, enum close_reason reason);

/* Closes the client without counting a reason, because another client continues its connection. */
void client_close_replaced(struct client *client);

/* The payer for other resources that are charged to the client. Eviction disconnects it. */
struct payer client_payer(struct client *client);

/* Charges memory to the client until client_release. False if the memory budget has no room. */
bool client_hold(struct client *client, size_t bytes, struct refusal *why);
void client_release(struct client *client, size_t bytes);

/* Checks a token that came inside a protocol, and calls `kind->renewed`. That happens at once
 * unless keys must be fetched, in which case `next_login` is set meanwhile. A bad token leaves the
 * login as it was. So does one that cannot be checked yet, unless the client has no identity. */
void client_renew(struct client *client, struct slice token);

/* Calls `kind->dismiss`, once. */
void client_dismiss(struct client *client, enum close_reason reason);

/* After a reload: ends what is no longer allowed, and moves the rest to the new feeds. */
void client_follow_reload(struct client *client);

/* The identity's `sub`, or NULL. */
const char *client_user(const struct client *client);

/* The name that the operator sees, as for login_shown_user. */
const char *client_shown_user(const struct client *client);

/* Whether the metrics and the console count it. */
static inline bool client_is_listed(const struct client *client)
{
    return !client->kind->is_carrier && !client->is_admin;
}

/* Refuses the request that the client was opened for, and closes the client. */
void client_refuse(struct client *client, struct request *request, const struct refusal *why);

/* Counts a refusal that the transport reports in its own format. */
static inline void client_log_refusal(const struct client *client, const struct refusal *why)
{
    if (!client->is_admin)
        worker_log_refusal(client->worker, client_shown_user(client), why);
}
