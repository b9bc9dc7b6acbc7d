/* A socket that we write to ourselves, past libmicrohttpd: a streamed response, or what is under a
 * WebSocket. Nothing queues here. When its turn comes it asks its owner for all pending output, and
 * sends that in one write; until that has left, it asks for no more. Thread: its worker's. */
#pragma once

#include "http/loop/budget.h"
#include "http/loop/socket.h"
#include "http/server/request.h"

struct direct_socket;

struct direct_socket_ops {
    /* Appends the pending output, stopping soon after `out` has `limit` bytes. True if there is
     * more. */
    bool (*fill)(struct direct_socket *direct, struct output *out, size_t limit);

    /* There may be input; called again until direct_socket_receive finds none, but not while output
     * is blocked. NULL for a response. */
    void (*readable)(struct direct_socket *direct);

    /* Input that came in the same read as the upgrade request. NULL for a response. */
    void (*early_input)(struct direct_socket *direct, struct slice bytes);

    /* The last call, never made from within a function below. The owner may free it now. */
    void (*closed)(struct direct_socket *direct, enum close_reason reason);
};

struct direct_socket {
    struct list link; /* in worker->direct_sockets */
    const struct direct_socket_ops *ops;
    struct worker *worker;
    struct request *request; /* NULL once the socket is ours alone */
    struct socket socket;    /* its descriptor is -1 until it is open */
    struct watch watch;
    struct task task;
    struct unsent *unsent;
    char *head;          /* the answer's head, until it goes out with the first fill */
    struct gzip *gzip;   /* NULL unless it is a compressed response */
    struct charge *slot; /* its connection's while there is a request; NULL on the admin port */
    enum close_reason reason;
    enum {
        DIRECT_SOCKET_OPEN,
        DIRECT_SOCKET_ENDING,    /* one more fill */
        DIRECT_SOCKET_ENDED,     /* the last bytes are leaving */
        DIRECT_SOCKET_LINGERING, /* input is discarded until the peer closes */
        DIRECT_SOCKET_ABORTED,
        DIRECT_SOCKET_CLOSED,
    } stage;
    bool chunked, wanted, has_input;
    bool is_whole_answer; /* libmicrohttpd writes neither the head nor the end */
    bool input_paused;    /* the owner's to set; follow clearing it with direct_socket_wake */
    bool is_slow;         /* the last write did not go at once */
    bool has_blocked;     /* some write did not; the owner's to clear */
};

/* Answers the request with 200 and a body that `ops->fill` supplies, starting with a first call.
 * The request stays suspended: libmicrohttpd sends its head and its end, and we write the rest,
 * which is several times cheaper than a resume for each write. The body is in gzip if the client
 * accepts that, and some of it may be compressible. */
void direct_socket_stream(struct direct_socket *direct, const struct direct_socket_ops *ops,
                          struct request *request, const char *type);

/* The same for a stream that lasts as long as its client, and whose connection closes with it. We
 * write the head too, together with the first fill. That saves a write, and leaves most of
 * libmicrohttpd's pool untouched. */
void direct_socket_stream_and_close(struct direct_socket *direct,
                                    const struct direct_socket_ops *ops, struct request *request,
                                    const char *type);

/* Answers the request with 101 and the headers added to it, and takes over the socket. */
void direct_socket_upgrade(struct direct_socket *direct, const struct direct_socket_ops *ops,
                           struct request *request);

/* Asks for a call of `fill`. Safe anywhere. */
void direct_socket_wake(struct direct_socket *direct);

/* Closes after one more `fill` (the running one, if called from it) has been sent. */
void direct_socket_end(struct direct_socket *direct, enum close_reason reason);

/* Closes soon, sending nothing more. */
void direct_socket_abort(struct direct_socket *direct, enum close_reason reason);

/* Aborts it because another holder needs what it takes. For a payer's `evict`. */
void direct_socket_evict(void *direct);

/* For memory that only closing the direct socket can free. */
struct payer direct_socket_payer(struct direct_socket *direct);

/* Charges the connection to the user who has just logged in on it. */
void direct_socket_set_holder(struct direct_socket *direct, struct holder_id holder);

/* As recv: -1 when there is nothing yet, and 0 when the peer has gone. */
ssize_t direct_socket_receive(struct direct_socket *direct, void *data, size_t room);
