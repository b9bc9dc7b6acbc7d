#include "amqp/connection/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "amqp/connection/channel.h"
#include "amqp/connection/channel_reserve.h"
#include "amqp/protocol/random.h"
#include "bridge/util/log.h"

enum {
    BURST_FRAMES = 768,
    BURST_MS = 10,
    BATCHING_MS = 4,
    TURN_MAX_MS = 1000,
    STEADY_MS = 5000, /* a connection that lasted this long resets the back-off */
    WARN_AGAIN_MS = 60000,
    CLOSE_WAIT_MS = 200,
};

static void share_fd(struct broker_conn *conn, int fd)
{
    pthread_mutex_lock(&conn->lock);
    conn->shared_fd = fd;
    pthread_mutex_unlock(&conn->lock);
}

static void adopt(struct broker_conn *conn, const struct connect_result *result)
{
    memcpy(conn->address, result->address, sizeof conn->address);
    conn->heartbeat_ms = amqp_get_heartbeat(result->connection) * 1000;
    conn->opened_ms = conn->heard_ms = conn->now_ms;
    conn->urls_failed = 0;
    conn->warned_ms = 0;

    /* If the broker accepts a token that has expired by our clock, we ignore its expiry. */
    conn->token_expires_s = result->token_expires_s > time(NULL) ? result->token_expires_s : NEVER;
    frame_socket_open(&conn->socket, result);
    share_fd(conn, conn->socket.fd);
    log_line(LOG_LEVEL_INFO, "broker %s: connected to %s for %s", conn->broker->name, conn->address,
             conn->role->purpose);
}

static void disconnect(struct broker_conn *conn)
{
    channels_free(conn);
    share_fd(conn, -1);
    frame_socket_close(&conn->socket);
    conn->is_blocked = false;
}

static void report_lost(struct broker_conn *conn, const char *address, const char *trouble,
                        bool was_open)
{
    struct buffer why = {0};
    buffer_printf(&why, "broker %s at %s: %s", conn->broker->name, address, trouble);
    conn->role->lost(conn->owner, buffer_text(&why), was_open);
    buffer_free(&why);
    conn->connect_at_ms =
        conn->now_ms + random_backoff(conn->rounds_failed++, conn->role->backoff_max_ms);
}

static void drop_broken(struct broker_conn *conn)
{
    log_line(LOG_LEVEL_WARNING, "broker %s: lost the connection to %s for %s: %s",
             conn->broker->name, conn->address, conn->role->purpose, conn->socket.broken);
    if (conn->now_ms - conn->opened_ms >= STEADY_MS)
        conn->rounds_failed = 0;
    report_lost(conn, conn->address, conn->socket.broken, true);
    disconnect(conn);
    conn->url++;
}

static void note_failed_attempt(struct broker_conn *conn, const struct connect_result *result)
{
    bool may_warn = conn->now_ms >= conn->warned_ms + WARN_AGAIN_MS;
    if (may_warn)
        log_line(LOG_LEVEL_WARNING, "broker %s at %s: %s", conn->broker->name, result->address,
                 result->trouble);
    conn->url++;
    if (++conn->urls_failed < conn->broker->urls.count)
        return;
    conn->urls_failed = 0;
    if (may_warn)
        conn->warned_ms = conn->now_ms;
    report_lost(conn, result->address, result->trouble, false);
}

static void take_attempt(struct broker_conn *conn)
{
    struct connect_result result;
    if (!connect_take(&conn->attempt, &result))
        return;
    if (result.connection != NULL)
        adopt(conn, &result);
    else
        note_failed_attempt(conn, &result);
}

/* Returns when it is due again. */
static int64_t connect_if_wanted(struct broker_conn *conn)
{
    if (conn->socket.amqp != NULL || conn->attempt != NULL || !conn->is_wanted)
        return NEVER;
    if (conn->now_ms < conn->connect_at_ms)
        return conn->connect_at_ms;
    conn->url %= conn->broker->urls.count;
    conn->attempt =
        connect_start(conn->settings, conn->broker, conn->url, conn->role->purpose, 0, conn->wake);
    return NEVER;
}

static void take_connection_method(struct broker_conn *conn, const amqp_method_t *method)
{
    if (method->id == AMQP_CONNECTION_CLOSE_METHOD) {
        const amqp_connection_close_t *close = method->decoded;
        send_method(&conn->socket, 0, AMQP_CONNECTION_CLOSE_OK_METHOD,
                    &(amqp_connection_close_ok_t){0});
        channel_reserve_note_close(conn, rabbit_slice(close->reply_text));
        frame_socket_break(&conn->socket, "the broker closed it (%.*s)",
                           SLICE_ARGS(rabbit_slice(close->reply_text)));
    } else if (method->id == AMQP_CONNECTION_CLOSE_OK_METHOD) {
        frame_socket_break(&conn->socket, "closed");
    } else if (method->id == AMQP_CONNECTION_BLOCKED_METHOD) {
        const amqp_connection_blocked_t *blocked = method->decoded;
        conn->is_blocked = true;
        log_line(
            LOG_LEVEL_WARNING, "broker %s blocks %s (%.*s) until its resource alarm is cleared",
            conn->broker->name, conn->role->purpose, SLICE_ARGS(rabbit_slice(blocked->reason)));
    } else if (method->id == AMQP_CONNECTION_UNBLOCKED_METHOD) {
        conn->is_blocked = false;
        log_line(LOG_LEVEL_INFO, "broker %s allows %s again", conn->broker->name,
                 conn->role->purpose);
    }
}

static void check_heartbeats(struct broker_conn *conn)
{
    if (conn->now_ms - conn->heard_ms > 2 * conn->heartbeat_ms)
        frame_socket_break(
            &conn->socket,
            "nothing came for two heartbeats (%jd s); check the broker and the network",
            (intmax_t)(2 * conn->heartbeat_ms / 1000));
    if (broker_conn_is_open(conn) && conn->now_ms >= conn->beat_at_ms) {
        conn->beat_at_ms = conn->now_ms + conn->heartbeat_ms / 2;
        send_heartbeat(&conn->socket);
    }
}

bool broker_conn_has_expired(const struct broker_conn *conn)
{
    return conn->token_expires_s != NEVER && conn->token_expires_s <= time(NULL);
}

/* librabbitmq 0.11 cannot renew a token in place. RabbitMQ 3 leaves the connection open and refuses
 * all that it asks, so we end it ourselves, and the next one reads the password file again. */
static void check_expiry(struct broker_conn *conn)
{
    if (broker_conn_has_expired(conn))
        frame_socket_break(&conn->socket, "the token that it logged in with has expired");
}

static bool has_buffered(const struct broker_conn *conn)
{
    return broker_conn_is_open(conn) && conn->socket.has_more;
}

/* A few compressed kilobytes can take long to decode and much to keep, so a burst also ends by the
 * clock: evictions, heartbeats and the other feeds wait for its end. */
static bool may_go_on(const struct broker_conn *conn, unsigned count)
{
    return count < BURST_FRAMES && has_buffered(conn) && clock_now() - conn->now_ms < BURST_MS;
}

/* Takes the frames that one read from the socket has brought. */
static void read_burst(struct broker_conn *conn)
{
    for (unsigned count = 0; count == 0 || may_go_on(conn, count); count++) {
        amqp_frame_t frame;
        bool is_trimmed;
        if (!receive_frame(&conn->socket, conn->settings, &frame, &is_trimmed))
            return;
        conn->heard_ms = conn->now_ms;
        if (frame.channel == 0 && frame.frame_type == AMQP_FRAME_METHOD)
            take_connection_method(conn, &frame.payload.method);
        if (frame.channel == 0 || channels_take(conn, &frame, is_trimmed))
            amqp_maybe_release_buffers_on_channel(conn->socket.amqp, frame.channel);
    }
}

/* When we send nothing back, Linux acknowledges each TCP segment at once, which costs more than
 * decoding a small message. RabbitMQ does not wait for these ACKs, so they are delayed during a
 * steady flow. The kernel resets the option by itself, so it is set again and again. */
static void acknowledge_in_batches(struct broker_conn *conn)
{
    if (conn->now_ms - conn->heard_ms > 0 || conn->now_ms < conn->batching_until_ms)
        return;
    conn->batching_until_ms = conn->now_ms + BATCHING_MS;
    (void)setsockopt(conn->socket.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){0}, sizeof(int));
}

/* Waits for the socket, a task or that time, and takes what has come. */
static void take_input(struct broker_conn *conn, int64_t due_ms)
{
    int64_t wait_ms = broker_conn_is_open(conn) ? conn->heartbeat_ms / 4 : TURN_MAX_MS;
    wait_ms = MIN(MIN(wait_ms, TURN_MAX_MS), due_ms - conn->now_ms);
    if (wait_ms < 0 || has_buffered(conn))
        wait_ms = 0;
    struct pollfd watched[] = {
        {.fd = conn->wake, .events = POLLIN},
        {.fd = conn->socket.fd, .events = conn->socket.awaits_room ? POLLIN | POLLOUT : POLLIN},
    };
    poll(watched, COUNT_OF(watched), (int)wait_ms);
    conn->now_ms = clock_now();
    if (watched[1].revents & POLLOUT)
        conn->socket.awaits_room = false;
    if (watched[1].revents & POLLIN) {
        acknowledge_in_batches(conn);
        conn->heard_ms = conn->now_ms;
    }

    if (broker_conn_is_open(conn) && !has_buffered(conn) && (watched[1].revents & ~POLLOUT))
        receive_fill(&conn->socket);
    read_burst(conn);
    check_heartbeats(conn);
    if (watched[0].revents != 0) {
        eventfd_read(conn->wake, &(eventfd_t){0});
        mailbox_run(&conn->tasks);
        take_attempt(conn);
    }
}

/* Waiting for the answer keeps the broker from logging a warning, and our last acks from being
 * discarded. */
static void send_close(struct broker_conn *conn)
{
    int64_t until_ms = conn->now_ms + CLOSE_WAIT_MS;
    if (conn->is_blocked || conn->socket.awaits_room)
        return;
    send_method(&conn->socket, 0, AMQP_CONNECTION_CLOSE_METHOD,
                &(amqp_connection_close_t){.reply_code = AMQP_REPLY_SUCCESS,
                                           .reply_text = amqp_cstring_bytes("stopping")});
    send_flush(&conn->socket);
    while (broker_conn_is_open(conn) && conn->now_ms < until_ms)
        take_input(conn, until_ms);
}

static void *run(void *argument)
{
    struct broker_conn *conn = argument;
    owner_thread_take(&conn->owner_thread);
    conn->now_ms = clock_now();
    while (!conn->is_stopping) {
        check_expiry(conn);
        int64_t due_ms = conn->role->turn(conn->owner);
        send_flush(&conn->socket);
        if (conn->socket.broken[0] != '\0') {
            drop_broken(conn);
            continue;
        }
        int64_t connect_ms = connect_if_wanted(conn);
        take_input(conn, MIN(connect_ms, due_ms));
    }
    mailbox_run(&conn->tasks);
    connect_free(&conn->attempt);
    conn->role->finish(conn->owner);
    send_close(conn);
    disconnect(conn);
    return NULL;
}

void broker_conn_start(struct broker_conn *conn, const struct broker_conn_role *role, void *owner,
                       struct settings *settings, const struct broker_settings *broker)
{
    *conn = (struct broker_conn){
        .role = role,
        .owner = owner,
        .settings = settings,
        .broker = broker,
        .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .socket.fd = -1,
        .shared_fd = -1,
        .token_expires_s = NEVER,
    };
    refcount_retain(&settings->refcount);
    if (conn->wake < 0 || !connect_start_thread(&conn->thread, run, conn)) {
        log_line(LOG_LEVEL_ERROR,
                 "broker %s: no thread or descriptor left; raise the service's limits",
                 broker->name);
        abort();
    }
    pthread_setname_np(conn->thread, "harecast-amqp");
}

struct change {
    struct remote_task task;
    struct broker_conn *conn;
    struct settings *settings;
    const struct broker_settings *broker;
};

static void apply_change(struct remote_task *task)
{
    struct change *change = CONTAINER_OF(task, struct change, task);
    struct broker_conn *conn = change->conn;
    if (!settings_same_broker(conn->broker, change->broker)) {
        connect_free(&conn->attempt);
        if (conn->socket.amqp != NULL) {
            frame_socket_break(&conn->socket, "its settings have changed");
            drop_broken(conn);
        }
        conn->url = conn->urls_failed = 0;
    }
    refcount_release(&conn->settings->refcount);
    conn->settings = change->settings;
    conn->broker = change->broker;
    conn->connect_at_ms = conn->warned_ms = conn->rounds_failed = 0;
    free(change);
}

void broker_conn_configure(struct broker_conn *conn, struct settings *settings,
                           const struct broker_settings *broker)
{
    struct change *change = memory_zeroed(sizeof *change);
    *change = (struct change){{.run = apply_change}, conn, settings, broker};
    refcount_retain(&settings->refcount);
    broker_conn_post(conn, &change->task);
}

void broker_conn_wake(struct broker_conn *conn)
{
    eventfd_write(conn->wake, 1);
}

void broker_conn_post(struct broker_conn *conn, struct remote_task *task)
{
    if (mailbox_post(&conn->tasks, task))
        broker_conn_wake(conn);
}

void broker_conn_stop(struct broker_conn *conn)
{
    conn->is_stopping = true;
    broker_conn_wake(conn);
}

void broker_conn_join(struct broker_conn *conn)
{
    struct timespec patience;
    clock_gettime(CLOCK_REALTIME, &patience);
    patience.tv_sec++;
    if (pthread_timedjoin_np(conn->thread, NULL, &patience) != 0) {
        /* It may be writing to a broker that does not read. */
        pthread_mutex_lock(&conn->lock);
        if (conn->shared_fd >= 0)
            shutdown(conn->shared_fd, SHUT_RDWR);
        pthread_mutex_unlock(&conn->lock);
        pthread_join(conn->thread, NULL);
    }
    assert(mailbox_is_empty(&conn->tasks));
    close(conn->wake);
    pthread_mutex_destroy(&conn->lock);
    refcount_release(&conn->settings->refcount);
}
