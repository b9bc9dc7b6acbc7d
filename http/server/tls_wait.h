/* Waits for a TLS connection's socket in the two cases that libmicrohttpd's epoll mode gets wrong,
 * and keeps handshakes from holding up a worker's other clients.
 *
 * When a handshake blocks, libmicrohttpd still treats the socket as ready, and would spin. When a
 * KeyUpdate interrupts a read, it treats the socket as empty, and would miss the request behind
 * it. Suspending and resuming the connection between two runs corrects both. The manual allows
 * that only in callbacks, so the tests pin it. Thread: the worker's. */
#pragma once

#include "http/server/connection.h"

/* A worker's handshakes that can go on. They share one task, which works for a short time and
 * then goes behind the worker's other tasks. */
struct handshake_queue {
    struct list ready;
    struct task task;
    int64_t waiting_since_ms;
};

void handshake_queue_init(struct handshake_queue *queue);

/* For a new TLS connection. `pending` lists the connections of its libmicrohttpd instance that
 * tls_wait_check must look at. */
void tls_wait_start(struct connection *connection, struct list *pending,
                    struct handshake_queue *queue);
void tls_wait_stop(struct connection *connection);

/* Call it after every MHD_add_connection and MHD_run. It empties the list. */
void tls_wait_check(struct list *pending);
