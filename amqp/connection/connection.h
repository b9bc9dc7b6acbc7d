/* A broker connection and the thread that owns it. It connects over the list of URLs, notices a
 * silent broker, hands frames to channels, and runs the tasks that other threads post.
 * Thread: its own, unless a function says otherwise. */
#pragma once

#include "amqp/connection/frame_socket.h"
#include "bridge/util/clock.h"
#include "bridge/util/mailbox.h"
#include "bridge/util/memory.h"
#include "bridge/util/owner_thread.h"

/* What the connection is for, and how it calls its owner. */
struct broker_conn_role {
    const char *purpose; /* in logs, and in the broker's list of connections */
    int64_t backoff_max_ms;

    /* The connection is gone (`was_open`), or no URL answered. Close all channels. */
    void (*lost)(void *owner, const char *why, bool was_open);

    /* After every burst of frames or tasks, and at least once a second. Returns when it is due, or
     * NEVER. */
    int64_t (*turn)(void *owner);

    /* The last call. */
    void (*finish)(void *owner);
};

struct broker_conn {
    const struct broker_conn_role *role;
    void *owner;
    struct settings *settings; /* keeps `broker` alive */
    const struct broker_settings *broker;
    int64_t now_ms;  /* as of this burst */
    bool is_wanted;  /* set by the owner: connect, if there is no connection */
    bool is_blocked; /* the broker has a resource alarm, and has stopped reading from us */

    struct frame_socket socket;
    char address[300];
    int64_t heartbeat_ms, opened_ms, heard_ms, beat_at_ms, batching_until_ms;
    int64_t token_expires_s; /* of the token that it logged in with, by time(); or NEVER */
    struct channel *channels[CHANNEL_MAX + 1]; /* by number */
    unsigned channel_count;                    /* including those that are closing or spare */
    unsigned closing_count, spare_count;

    struct connect_attempt *attempt;
    size_t url, urls_failed;
    unsigned rounds_failed;
    int64_t connect_at_ms, warned_ms;

    pthread_t thread;
    struct owner_thread owner_thread;
    struct mailbox tasks;
    int wake;
    atomic_bool is_stopping;
    pthread_mutex_t lock; /* keeps `shared_fd` open while the main thread shuts it down */
    int shared_fd;        /* the socket's descriptor, or -1 */
};

/* Thread: the main one. Aborts when the machine has no thread or descriptor left for it. */
void broker_conn_start(struct broker_conn *conn, const struct broker_conn_role *role, void *owner,
                       struct settings *settings, const struct broker_settings *broker);

/* Connects again if the broker's settings have changed. Thread: the main one. */
void broker_conn_configure(struct broker_conn *conn, struct settings *settings,
                           const struct broker_settings *broker);

/* Tasks that were posted before still run. Thread: the main one. */
void broker_conn_stop(struct broker_conn *conn);
void broker_conn_join(struct broker_conn *conn);

/* Thread: any, until broker_conn_stop. */
void broker_conn_post(struct broker_conn *conn, struct remote_task *task);
void broker_conn_wake(struct broker_conn *conn);

static inline bool broker_conn_is_open(const struct broker_conn *conn)
{
    return frame_socket_is_open(&conn->socket);
}

/* Whether the OAuth 2 token that the open connection logged in with has expired. */
bool broker_conn_has_expired(const struct broker_conn *conn);

/* Only while it is open. */
static inline unsigned broker_conn_channel_max(const struct broker_conn *conn)
{
    return MIN((unsigned)amqp_get_channel_max(conn->socket.amqp), CHANNEL_MAX);
}
