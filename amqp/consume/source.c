#include "amqp/consume/source.h"

#include <stdarg.h>
#include <stdio.h>

#include "amqp/connection/channel_reserve.h"
#include "amqp/protocol/intake.h"
#include "amqp/protocol/random.h"
#include "bridge/util/log.h"

enum {
    BIND_RETRY_MS = 1000,
    PROBE_WAIT_MS = 100,
    NEW_STREAM_MS = 300,
    BIND_PATIENCE_MS = 30000,
    BACKOFF_MAX_MS = 3000,
    STEADY_MS = 3000,         /* being up this long resets the back-off */
    FAILURES_BEFORE_MOVE = 4, /* a replica may only be starting */
    MOVE_WAIT_MAX_MS = 3600000,
    MOVE_STEADY_MS = 600000, /* being up this long resets the wait between moves */
};

static void announce(struct source *source)
{
    source_commit(source);
    if (source->mode->status != NULL)
        source->mode->status(source);
    source->group->changed(source->group->context);
}

/* `is_own_fault` is false when the connection has failed, which logs that itself. */
static void set_down(struct source *source, const char *why, bool is_own_fault)
{
    if (is_own_fault)
        feed_note_tried(source->feed);
    if (!source->is_up && strcmp(source->trouble, why) == 0)
        return;
    if (source->is_up && source->conn->now_ms - source->up_since_ms >= STEADY_MS)
        source->failures = 0;
    if (source->is_up && source->conn->now_ms - source->up_since_ms >= MOVE_STEADY_MS)
        source->move_at_ms = source->moves = 0;
    if (is_own_fault)
        log_line(LOG_LEVEL_WARNING, "feed %s is down: %s", source->settings->name, why);
    (void)snprintf(source->trouble, sizeof source->trouble, "%s", why);
    source->is_up = false;
    feed_mark_down(source->feed, why);
    announce(source);
}

static void mark_up_if_ready(struct source *source)
{
    if (!source->is_bound || !source->is_reading)
        return;
    source_commit(source);
    feed_mark_up(source->feed, source->epoch);
    feed_note_tried(source->feed);
    if (!source->is_up) {
        log_line(LOG_LEVEL_INFO, "feed %s is up, reading %s", source->settings->name,
                 source->names.queue);
        source->up_since_ms = source->conn->now_ms;
    }
    source->is_up = true;
    source->trouble[0] = '\0';
    announce(source);
}

void source_set_reading(struct source *source, uint64_t epoch)
{
    source->is_reading = true;
    source->is_refilling = false;
    source->epoch = epoch;
    mark_up_if_ready(source);
}

void source_stall(struct source *source, const char *why)
{
    source->is_reading = false;
    set_down(source, why, true);
}

static void end(struct source *source)
{
    channel_close(&source->topology.channel);
    source->mode->end(source);
    source->has_begun = source->was_bound = source->is_bound = source->is_reading = false;
}

void source_lose(struct source *source, const char *why)
{
    end(source);
    set_down(source, why, false);
    source->begin_at_ms = source->failures = 0;
}

void source_fail(struct source *source, const char *format, ...)
{
    char why[TROUBLE_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    end(source);
    set_down(source, why, true);
    source->begin_at_ms = source->conn->now_ms + random_backoff(source->failures++, BACKOFF_MAX_MS);
    source_tick_at(source, source->begin_at_ms);
}

/* RabbitMQ 3.10 says "a replica", and later releases say "a running replica". */
static bool lacks_replica(const char *text)
{
    return strstr(text, "have a replica") != NULL || strstr(text, "running replica") != NULL;
}

static const char *advice_for(const struct source *source, unsigned code, const char *text)
{
    if (strstr(text, "exclusive use") != NULL)
        return SOURCE_SHARED_QUEUE;
    if (lacks_replica(text))
        return "add a replica on this node with `rabbitmq-streams add_replica`, or list a node "
               "that has one in url";
    if (code == AMQP_ACCESS_REFUSED && strstr(text, "topic '") != NULL)
        return "keep the feed's bind within what the user's topic permissions let it read";
    if (code == AMQP_ACCESS_REFUSED)
        return source->names.is_ours ? "give the user configure, write and read permission on "
                                       "^harecast\\., and read on the feed's exchange"
                                     : "give the user read permission on the queue";
    if (code == AMQP_NOT_FOUND)
        return source->names.is_ours ? "check that the node which holds it is running"
                                     : "have the queue declared, or correct the feed's queue";
    if (code == AMQP_PRECONDITION_FAILED)
        return "check that what has this name in the broker fits the feed's mode";
    return "see the broker's log";
}

void source_take_refusal(void *owner, unsigned code, const char *text)
{
    struct source *source = owner;
    if (code == AMQP_ACCESS_REFUSED && broker_conn_has_expired(source->conn))
        source_fail(source, "%s", CONNECT_TOKEN_EXPIRED);
    else if (code == AMQP_PRECONDITION_FAILED && strstr(text, "x-priority") != NULL)
        source_fail(source,
                    "the queue %s is a stream, which would give every job to every subscriber; "
                    "work needs a classic or quorum queue",
                    source->names.queue);
    else
        source_fail(source, "%s; %s", text, advice_for(source, code, text));

    /* The next connection may reach another node, also through the same URL of a load balancer.
     * Moving disturbs the other feeds, so the wait doubles each time. */
    int64_t now_ms = source->conn->now_ms;
    if (lacks_replica(text) && source->failures >= FAILURES_BEFORE_MOVE &&
        now_ms >= source->move_at_ms) {
        source->move_at_ms = now_ms + random_backoff(source->moves++, MOVE_WAIT_MAX_MS);
        frame_socket_break(&source->conn->socket, "this node has no replica of %s",
                           source->names.queue);
    }
}

void source_take_cancel(struct source *source)
{
    source_fail(source, "the queue %s was deleted, or its node has failed; %s", source->names.queue,
                source->names.is_ours ? "it will be made again" : "have it declared again");
}

void source_fail_for_channels(struct source *source)
{
    source_fail(source, "the connection has no channel left; raise the broker's channel_max, or "
                        "spread the feeds over several broker sections");
}

struct channel *source_open_channel(struct source *source, const struct channel_handler *handler,
                                    void *owner, size_t body_limit)
{
    struct channel *channel = channel_open(source->conn, handler, owner, body_limit);
    if (channel == NULL)
        source_fail_for_channels(source);
    return channel;
}

void source_read_from(struct source *source, struct channel *channel, const char *tag,
                      unsigned prefetch, amqp_field_value_t offset)
{
    if (channel != NULL)
        channel_consume(
            channel, &(struct consumption){source->names.queue, tag, prefetch, .offset = offset});
}

/* When the exchange is missing the consumer keeps running, so that nothing in the queue is lost. */
static void take_topology(struct topology *topology, unsigned code, const char *text)
{
    struct source *source = CONTAINER_OF(topology, struct source, topology);
    bool lacks_exchange = code == AMQP_NOT_FOUND && strstr(text, "no exchange") != NULL;
    bool was_in_place = source->is_bound;
    if (code == TOPOLOGY_TOO_NEW) {
        source->bind_at_ms = source->conn->now_ms + NEW_STREAM_MS;
        source_tick_at(source, source->bind_at_ms);
        return;
    }
    if (code != 0 && !lacks_exchange) {
        source_take_refusal(source, code, text);
        return;
    }
    source->is_bound = code == 0;
    source->bind_at_ms = source->conn->now_ms + (code == 0 ? BIND_AGAIN_MS : BIND_RETRY_MS);
    source_tick_at(source, source->bind_at_ms);
    if (lacks_exchange) {
        char why[TROUBLE_MAX];
        (void)snprintf(why, sizeof why, "%s; have it declared, or correct the feed's exchange",
                       text);
        set_down(source, why, true);
    } else if (!source->was_bound) {
        source->was_bound = true;
        source->mode->bound(source);
    } else if (!was_in_place) {
        mark_up_if_ready(source);
    }
}

void source_bind(struct source *source)
{
    source->bind_at_ms = source->conn->now_ms + BIND_PATIENCE_MS;
    if (!topology_start(&source->topology, TOPOLOGY_LOOK))
        source_fail_for_channels(source);
}

static void begin(struct source *source)
{
    source->has_begun = true;
    source->bind_at_ms = source->conn->now_ms + BIND_PATIENCE_MS;
    if (!source->names.fits)
        source_fail(source,
                    "its queue's name is past %d bytes; shorten the feed's name, or route "
                    "into the feed's own exchange",
                    SHORT_STRING_MAX);
    else if (source->mode->begin != NULL)
        source->mode->begin(source);
    else
        source_bind(source);
}

int64_t source_tick(struct source *source)
{
    int64_t now_ms = source->conn->now_ms;
    if (!broker_conn_is_open(source->conn))
        return NEVER;
    bool is_bind_due = source->has_begun && now_ms >= source->bind_at_ms;
    if (!source->has_begun && now_ms >= source->begin_at_ms)
        begin(source);
    else if (is_bind_due && source->topology.channel != NULL)
        source_fail(source, "the broker does not answer about %s; see its log",
                    source->names.queue);
    else if (is_bind_due && channel_reserve_is_probing(source->conn))
        source->bind_at_ms = now_ms + PROBE_WAIT_MS;
    else if (is_bind_due)
        source_bind(source);

    int64_t due_ms = source->was_bound ? source->mode->tick(source) : NEVER;
    int64_t own_ms = source->has_begun ? source->bind_at_ms : source->begin_at_ms;
    return MIN(own_ms, due_ms);
}

void source_commit(struct source *source)
{
    assert(owner_thread_is_current(&source->conn->owner_thread));
    list_remove(&source->touched);
    feed_commit(source->feed, source->is_refilling ? 0 : source->conn->now_ms);
}

struct entry *source_intake(struct source *source, const struct delivery *delivery)
{
    struct entry *entry = intake_message(source->settings, delivery, source->conn->now_ms);
    if (entry == NULL)
        feed_counters(source->feed)->unbound++;
    return entry;
}

void *source_new(size_t size, const struct source_mode *mode, struct source_group *group,
                 struct feed *feed)
{
    struct source *source = memory_zeroed(size);
    *source = (struct source){
        .mode = mode,
        .group = group,
        .conn = &group->conn,
        .feed = feed,
        .settings = feed_settings(feed),
        .topology = {.conn = &group->conn,
                     .feed = feed_settings(feed),
                     .names = &source->names,
                     .done = take_topology},
    };
    feed_retain(feed);
    list_init(&source->member);
    list_init(&source->touched);
    broker_names_make(&source->names, source->settings);
    return source;
}

void source_free(struct source *source)
{
    end(source);
    list_remove(&source->member);
    list_remove(&source->touched);
    if (source->mode->destroy != NULL)
        source->mode->destroy(source);
    feed_release(source->feed);
    free(source);
}
