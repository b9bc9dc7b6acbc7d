/* A socket while libmicrohttpd has it: its deadlines, its memory and its slot.
 *
 * Each public connection has a slot, up to max_connections. One that finds none free waits in a
 * small queue until its request shows whose it is, since a user or an address behind a proxy cannot
 * be known sooner. Then it takes a slot from whoever holds most, or is refused.
 * Thread: its worker's. */
#pragma once

#include <microhttpd.h>
#include <netinet/in.h>

#include "http/loop/budget.h"
#include "http/loop/socket.h"
#include "http/server/request.h"

enum {
    CONNECTIONS_WAITING_MAX = 64,
    /* libmicrohttpd closes a connection on which nothing moves for this long. */
    CONNECTION_STALL_SECONDS = 60,
};

/* A socket that has just been accepted. */
struct arrival {
    int fd;
    bool admin, tls;
    unsigned limit; /* on connections, when it was accepted */
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer;
};

struct connection {
    struct list link; /* in its instance of libmicrohttpd */
    struct worker *worker;
    struct task *run_instance; /* calls MHD_run on that instance */
    struct MHD_Connection *handle;
    struct arrival arrival;
    struct watch watch; /* for a hang-up, which libmicrohttpd does not see while it is suspended */
    struct timer timer; /* for a request that never arrives whole */
    int64_t deadline_ms;
    int64_t release_pages_ms; /* if it is still suspended then; see pool_pages.h */
    const char *target;       /* the request's path, in libmicrohttpd's pool */
    struct tls_wait *tls_wait;
    const struct output *answer; /* a large one that is being sent */
    struct charge *memory;       /* for the request's body and that answer */
    struct charge *slot;         /* NULL on the admin port, and once the socket is detached */
    struct holder_id holder;     /* who pays for both: whoever made the latest request */
    bool suspended, hung_up, has_request;
    bool is_watched; /* by `watch`, or by whatever has taken the socket over */
    bool is_idle;    /* between an answer and the first line of the next request */
    bool may_stall;  /* libmicrohttpd's time-out is off */
    struct request request;
};

/* The value of a Cookie header that http/server/request_input.c adds, and that readers skip. */
extern const char connection_no_cookies[];

struct connection *connection_new(struct worker *worker, struct task *run_instance,
                                  struct MHD_Connection *handle, const struct arrival *arrival,
                                  struct holder_id holder);
void connection_free(struct connection *connection);

/* True if it has a slot already, or has now got one. */
bool connection_claim_slot(struct connection *connection);

/* A reload that lowers the limit can leave this above it. Thread: any. */
size_t connection_slots_taken(void);

struct payer connection_payer(struct connection *connection);
void connection_set_holder(struct connection *connection, struct holder_id holder);

/* Starts the time within which a request's head, or its body, must arrive. */
void connection_expect_input(struct connection *connection);

/* Starts idle_timeout, once an answer has been sent. connection_expect_input ends it. */
void connection_await_request(struct connection *connection);

/* Suspend only within libmicrohttpd's callbacks for this connection, or as tls_wait.h says. */
void connection_suspend(struct connection *connection);
void connection_resume(struct connection *connection);

/* Charges for the answer until the request is complete. False if there is no room for it. */
bool connection_keep_answer(struct connection *connection, const struct output *answer);

/* Ends a held request as if its client had hung up. */
void connection_abandon(struct connection *connection);

/* Calls the request's `abandoned`, at most once. */
void request_tell_abandoned(struct request *request);

struct socket connection_socket(const struct connection *connection);

/* Whether the request's head is all that the client has sent on this connection, so that
 * libmicrohttpd holds no further input. Always false on a Unix socket. */
bool connection_has_only_head(const struct connection *connection);

/* Call this before libmicrohttpd closes a descriptor of which a copy stays open. */
void connection_give_up_watch(struct connection *connection);

/* Resumes a suspended connection whose socket something else has been watching. */
void connection_take_back(struct connection *connection);
