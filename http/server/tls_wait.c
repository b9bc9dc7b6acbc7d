#include "http/server/tls_wait.h"

#include <sys/param.h>

#include "bridge/util/clock.h"
#include "bridge/util/memory.h"
#include "http/server/certificate.h"
#include "http/server/tickets.h"

enum {
    /* The queue works for as long as it has just waited, within these bounds. So on a busy worker
     * handshakes get half of the time, and delay a delivery by little. */
    HANDSHAKES_MIN_MS = 20,
    HANDSHAKES_MAX_MS = 100,
};

struct tls_wait {
    struct connection *connection;
    struct list link; /* in `pending`, in `queue`, or in no list */
    struct list *pending;
    struct handshake_queue *queue;
    struct watch watch;
    bool is_established;
};

static void check_after_run(struct connection *connection)
{
    list_append(connection->tls_wait->pending, &connection->tls_wait->link);
}

/* Each handshake's instance runs at once, so that the clock shows what the handshake took. */
static void continue_handshakes(struct task *task)
{
    struct handshake_queue *queue = CONTAINER_OF(task, struct handshake_queue, task);
    int64_t now_ms = clock_now();
    int64_t end_ms =
        now_ms + MAX(HANDSHAKES_MIN_MS, MIN(now_ms - queue->waiting_since_ms, HANDSHAKES_MAX_MS));
    while (!list_is_empty(&queue->ready)) {
        struct connection *connection =
            CONTAINER_OF(queue->ready.next, struct tls_wait, link)->connection;
        struct task *run_instance = connection->run_instance;
        if (clock_now() >= end_ms) {
            queue->waiting_since_ms = end_ms;
            task_schedule(&connection->worker->loop, task);
            return;
        }
        check_after_run(connection);
        connection_take_back(connection);
        task_cancel(run_instance);
        run_instance->run(run_instance);
    }
}

void handshake_queue_init(struct handshake_queue *queue)
{
    list_init(&queue->ready);
    task_init(&queue->task, continue_handshakes);
}

static void on_handshake_ready(struct watch *watch, uint32_t events)
{
    struct tls_wait *wait = CONTAINER_OF(watch, struct tls_wait, watch);
    (void)events;
    if (list_is_empty(&wait->queue->ready))
        wait->queue->waiting_since_ms = wait->connection->worker->loop.now_ms;
    if (list_is_empty(&wait->link))
        list_append(&wait->queue->ready, &wait->link);
    task_schedule(&wait->connection->worker->loop, &wait->queue->task);
}

/* While the connection is suspended a direct socket reads it, and that needs no help. */
static int on_key_update(gnutls_session_t session, unsigned type, unsigned when,
                         unsigned is_incoming, const gnutls_datum_t *message)
{
    struct connection *connection = gnutls_db_get_ptr(session);
    (void)type;
    (void)when;
    (void)message;
    if (is_incoming && !connection->suspended)
        check_after_run(connection);
    return 0;
}

void tls_wait_start(struct connection *connection, struct list *pending,
                    struct handshake_queue *queue)
{
    gnutls_session_t session = connection_socket(connection).tls;
    connection->tls_wait = memory_zeroed(sizeof *connection->tls_wait);
    *connection->tls_wait = (struct tls_wait){.connection = connection,
                                              .pending = pending,
                                              .queue = queue,
                                              .watch.ready = on_handshake_ready};
    list_init(&connection->tls_wait->link);
    check_after_run(connection);
    tickets_enable(session, certificate_pem(), connection->worker->loop.now_ms);

    /* libmicrohttpd has taken the session's ordinary pointer for the application. */
    gnutls_db_set_ptr(session, connection);
    gnutls_handshake_set_hook_function(session, GNUTLS_HANDSHAKE_KEY_UPDATE, GNUTLS_HOOK_PRE,
                                       on_key_update);
}

void tls_wait_stop(struct connection *connection)
{
    list_remove(&connection->tls_wait->link);
    loop_unwatch(&connection->worker->loop, -1, &connection->tls_wait->watch);
    free(connection->tls_wait);
}

/* GnuTLS describes a session only when its first handshake is complete. */
static bool has_finished_handshake(gnutls_session_t session)
{
    char *description = gnutls_session_get_desc(session);
    bool has_finished = description != NULL;
    gnutls_free(description);
    return has_finished;
}

/* Changing the watch also reports input that is already there, which GnuTLS may have left. */
static void wait_for_socket(struct connection *connection, struct socket socket)
{
    uint32_t events = gnutls_record_get_direction(socket.tls) == 0 ? EPOLLIN : EPOLLOUT;
    connection_suspend(connection);
    if (!loop_watch(&connection->worker->loop, socket.fd, events | EPOLLET,
                    &connection->tls_wait->watch)) {
        shutdown(socket.fd, SHUT_RDWR);
        connection_resume(connection);
    }
}

/* After a resume, libmicrohttpd treats the socket as readable. */
static void read_again(struct connection *connection)
{
    if (connection->suspended)
        return;
    connection_suspend(connection);
    connection_resume(connection);
}

void tls_wait_check(struct list *pending)
{
    LIST_EACH (link, pending) {
        struct connection *connection = CONTAINER_OF(link, struct tls_wait, link)->connection;
        struct socket socket = connection_socket(connection);
        list_remove(link);
        if (connection->tls_wait->is_established)
            read_again(connection);
        else if (has_finished_handshake(socket.tls))
            connection->tls_wait->is_established = true;
        else
            wait_for_socket(connection, socket);
    }
}
