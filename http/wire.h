/* A socket that we write to ourselves: a streamed response, or what is under a WebSocket. Nothing
 * queues here. When the wire's turn comes it asks its owner for all that is owed, and sends that in
 * one write; until that has left, it asks for no more. Thread: its loop's. */
#pragma once

#include <gnutls/gnutls.h>

#include "http/request.h"

struct wire;

struct wire_ops {
    /* Append what is owed, stopping soon after `out` has `limit` bytes. True if there is more. */
    bool (*fill)(struct wire *wire, struct output *out, size_t limit);

    /* There may be input. NULL for a response. */
    void (*readable)(struct wire *wire);

    /* The last call, never from within a call to the wire. The owner may free it now. */
    void (*closed)(struct wire *wire, enum close_reason reason);
};

struct wire {
    const struct wire_ops *ops;
    struct loop *loop;
    struct request *request; /* NULL once the socket is ours alone */
    int fd;                  /* -1 until it is open */
    gnutls_session_t tls;
    struct watch watch;
    struct task task;
    struct unsent *unsent;
    enum close_reason reason;
    bool chunked, wanted, was_blocked, ending, aborted;
};

/* Answers the request with 200 and a body that `ops->fill` supplies, starting with a first call. */
void wire_stream(struct wire *wire, const struct wire_ops *ops, struct request *request,
                 const char *type);

/* Answers the request with 101 and the headers added to it, and takes over the socket. */
void wire_upgrade(struct wire *wire, const struct wire_ops *ops, struct request *request);

/* Asks for a call of `fill`. Safe anywhere. */
void wire_wake(struct wire *wire);

/* Closes after one more `fill` (the running one, if called from it) has been sent. */
void wire_end(struct wire *wire, enum close_reason reason);

/* Closes soon, sending nothing more. */
void wire_abort(struct wire *wire, enum close_reason reason);

/* As recv: -1 when there is nothing yet, and 0 when the peer has gone. */
ssize_t wire_receive(struct wire *wire, void *data, size_t room);
