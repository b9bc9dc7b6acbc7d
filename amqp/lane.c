#include "amqp/lane.h"

#include <stdio.h>

#include "amqp/channel.h"
#include "amqp/intake.h"
#include "amqp/publisher.h"
#include "amqp/send.h"
#include "bridge/journal.h"

#define REPLY_ADDRESS "amq.rabbitmq.reply-to"

enum {
    PRIVATE_OUTLETS_MAX = 1024,
    PERSISTENT = 2,
};

/* Direct reply-to gives each channel an address. A request whose correlation id is the client's
 * gets a private one, so that the id can go out unchanged and still lead to nobody else's reply. */
enum outlet_kind {
    OUTLET_PUBLISHES,
    OUTLET_REQUESTS,
    OUTLET_PRIVATE,
};

struct outlet {
    struct list link;
    struct lane *lane;
    enum outlet_kind kind;
    struct channel *channel;
    uint64_t sequence;
    bool is_trying; /* its one unconfirmed message must stay alone */
    struct list unconfirmed, confirmed;
};

struct lane {
    struct list link;
    struct publisher *publisher;
    struct list queued, outlets;
    struct outlet *common[OUTLET_PRIVATE];
    size_t proven; /* bodies below this size are known to be taken */
    bool is_wary;
    char exchange[];
};

static struct job *job_at(struct list *link)
{
    return CONTAINER_OF(link, struct job, place);
}

static void fail_all(struct list *jobs, enum refusal_code code, const char *message)
{
    LIST_EACH (link, jobs)
        job_fail(job_at(link), code, "%s", message);
}

static void close_outlet(struct outlet *outlet, const char *message)
{
    fail_all(&outlet->unconfirmed, REFUSAL_UNAVAILABLE, message);
    fail_all(&outlet->confirmed, REFUSAL_UNAVAILABLE, message);
    channel_close(&outlet->channel);
    if (outlet->kind == OUTLET_PRIVATE)
        outlet->lane->publisher->private_outlets--;
    else
        outlet->lane->common[outlet->kind] = NULL;
    list_remove(&outlet->link);
    free(outlet);
}

/* The broker's words name its user and vhost, so they go to the log and not to the client. */
static void take_refusal(void *owner, unsigned code, const char *text)
{
    struct outlet *outlet = owner;
    struct lane *lane = outlet->lane;
    bool is_alone = outlet->unconfirmed.next == outlet->unconfirmed.prev;
    const char *mend = "see the broker's log";
    lane->proven = 0;
    if (code == AMQP_NOT_FOUND) {
        mend = "have it declared, or correct the feed's publish_exchange";
        fail_all(&outlet->unconfirmed, REFUSAL_UNROUTABLE,
                 "the exchange that this feed publishes to does not exist");
    } else if (code == AMQP_ACCESS_REFUSED && strstr(text, "topic '") != NULL) {
        mend = "keep the feed's publish grants within the user's topic permissions";
        lane->is_wary = true;
        if (is_alone)
            fail_all(&outlet->unconfirmed, REFUSAL_FORBIDDEN,
                     "the broker does not let the bridge publish with this key");
    } else if (code == AMQP_ACCESS_REFUSED) {
        mend = "give the user write permission on it";
    } else if (is_alone && strstr(text, "message size") != NULL) {
        mend = "keep max_publish within the broker's max_message_size";
        fail_all(&outlet->unconfirmed, REFUSAL_TOO_LARGE,
                 "the message is larger than the broker takes");
    }
    journal(JOURNAL_WARNING, "cannot publish to the exchange %s (%s); %s", lane->exchange, text,
            mend);
    close_outlet(outlet, "the broker refused the bridge; the bridge's log says why");
}

static void note_taken(const struct job *job)
{
    struct lane *lane = job->outlet->lane;
    if (lane->proven <= job->publication->body.len)
        lane->proven = job->publication->body.len + 1;
}

static void confirm(struct outlet *outlet, uint64_t sequence, bool multiple, bool is_taken)
{
    LIST_EACH (link, &outlet->unconfirmed) {
        struct job *job = job_at(link);
        if (job->sequence > sequence)
            break;
        if (job->sequence < sequence && !multiple)
            continue;
        note_taken(job);
        if (!is_taken) {
            job_fail(job, REFUSAL_UNAVAILABLE,
                     "the broker rejected the message, as when a queue is full; try again later");
        } else if (job_is_request(job)) {
            list_remove(&job->confirming);
            list_append(&outlet->confirmed, link);
        } else {
            job_succeed(job, NULL);
        }
    }
}

static void take_method(void *owner, const amqp_method_t *method)
{
    if (method->id == AMQP_BASIC_ACK_METHOD) {
        const amqp_basic_ack_t *ack = method->decoded;
        confirm(owner, ack->delivery_tag, ack->multiple, true);
    } else if (method->id == AMQP_BASIC_NACK_METHOD) {
        const amqp_basic_nack_t *nack = method->decoded;
        confirm(owner, nack->delivery_tag, nack->multiple, false);
    }
}

static struct job *find_sent(struct outlet *outlet, struct slice id)
{
    struct job *job = NULL;
    if (outlet->kind == OUTLET_PRIVATE) {
        struct list *jobs =
            list_is_empty(&outlet->confirmed) ? &outlet->unconfirmed : &outlet->confirmed;
        return list_is_empty(jobs) ? NULL : job_at(jobs->next);
    }
    if (id.len > 0)
        HASH_FIND(hh, outlet->lane->publisher->sent, id.data, id.len, job);
    return job != NULL && job->outlet == outlet ? job : NULL;
}

static void take_message(void *owner, const struct delivery *delivery)
{
    struct outlet *outlet = owner;
    const amqp_basic_properties_t *properties = delivery->properties;
    struct job *job = find_sent(
        outlet, delivery->is_return ? RABBIT_PROPERTY(properties, MESSAGE_ID, message_id)
                                    : RABBIT_PROPERTY(properties, CORRELATION_ID, correlation_id));
    if (job == NULL)
        return;
    const struct publication *publication = job->publication;
    note_taken(job);
    if (delivery->is_return)
        job_fail(job, REFUSAL_UNROUTABLE, "no queue is bound to take the key \"%.*s\"",
                 SLICE_ARGS(publication->key));
    else if (job_is_request(job))
        job_succeed(job, intake_as(publication->feed, delivery, publication->key,
                                   job->publisher->link.now_ms));
}

static struct outlet *open_outlet(struct lane *lane, enum outlet_kind kind)
{
    static const struct channel_handler handler = {take_method, take_message, take_refusal};
    struct publisher *publisher = lane->publisher;
    if (kind == OUTLET_PRIVATE && publisher->private_outlets == PRIVATE_OUTLETS_MAX)
        return NULL;
    struct outlet *outlet = memory_zeroed(sizeof *outlet);
    size_t reply_limit = kind == OUTLET_PUBLISHES ? 0 : publisher->link.settings->max_message;
    outlet->channel = channel_open(&publisher->link, &handler, outlet, reply_limit);
    if (outlet->channel == NULL) {
        free(outlet);
        return NULL;
    }
    outlet->lane = lane;
    outlet->kind = kind;
    list_init(&outlet->link);
    list_init(&outlet->unconfirmed);
    list_init(&outlet->confirmed);
    list_append(&lane->outlets, &outlet->link);
    if (kind == OUTLET_PRIVATE)
        publisher->private_outlets++;
    else
        lane->common[kind] = outlet;
    channel_send(outlet->channel, AMQP_CONFIRM_SELECT_METHOD, &(amqp_confirm_select_t){0});
    if (kind != OUTLET_PUBLISHES)
        channel_consume(outlet->channel,
                        &(struct consumption){.queue = REPLY_ADDRESS, .tag = "replies"});
    return outlet;
}

static void write_job(struct outlet *outlet, struct job *job)
{
    const struct publication *publication = job->publication;
    amqp_basic_properties_t properties = job->outgoing.properties;
    char expiration[24];
    properties._flags |= AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_DELIVERY_MODE_FLAG;
    properties.message_id = amqp_cstring_bytes(job->id);
    properties.delivery_mode = job_is_request(job) ? 1 : PERSISTENT;
    if (job->type != NULL) {
        properties._flags |= AMQP_BASIC_TYPE_FLAG;
        properties.type = amqp_cstring_bytes(job->type);
    }
    if (job_is_request(job)) {
        /* A request that nobody waits for any more should not be carried out. */
        (void)snprintf(expiration, sizeof expiration, "%jd",
                       (intmax_t)publication->reply_timeout_ms);
        properties._flags |=
            AMQP_BASIC_REPLY_TO_FLAG | AMQP_BASIC_CORRELATION_ID_FLAG | AMQP_BASIC_EXPIRATION_FLAG;
        properties.reply_to = amqp_cstring_bytes(REPLY_ADDRESS);
        properties.expiration = amqp_cstring_bytes(expiration);
        if (publication->correlation_id.len == 0)
            properties.correlation_id = properties.message_id;
    }
    send_message(&job->publisher->link, channel_number(outlet->channel),
                 &(amqp_basic_publish_t){.exchange = amqp_cstring_bytes(job->exchange),
                                         .routing_key = rabbit_bytes(publication->key),
                                         .mandatory = true},
                 &properties, publication->body);
    job->outlet = outlet;
    job->sequence = ++outlet->sequence;
    list_append(&outlet->unconfirmed, &job->place);
    HASH_ADD_STR(job->publisher->sent, id, job);
}

/* False when it has to wait its turn. */
static bool send_job(struct lane *lane, struct job *job)
{
    size_t frame_max = lane->publisher->link.frame_max;
    bool is_risky = lane->is_wary || job->publication->body.len >= lane->proven;
    enum outlet_kind kind = OUTLET_PUBLISHES;
    if (job_is_request(job))
        kind =
            is_risky || job->publication->correlation_id.len > 0 ? OUTLET_PRIVATE : OUTLET_REQUESTS;
    struct outlet *outlet = kind == OUTLET_PRIVATE ? NULL : lane->common[kind];
    if (outlet != NULL && !list_is_empty(&outlet->unconfirmed) && (is_risky || outlet->is_trying))
        return false;
    if (job->outgoing.properties_size > (frame_max < SEND_FRAME_MAX ? frame_max : SEND_FRAME_MAX)) {
        job_fail(job, REFUSAL_TOO_LARGE, "the message's headers are too large; shorten them");
        return true;
    }
    if (outlet == NULL)
        outlet = open_outlet(lane, kind);
    if (outlet == NULL) {
        job_fail(job, REFUSAL_UNAVAILABLE,
                 "too many requests wait for replies; try again, or without a correlation id");
        return true;
    }
    outlet->is_trying = is_risky;
    write_job(outlet, job);
    return true;
}

static void close_spent_outlets(struct lane *lane)
{
    LIST_EACH (link, &lane->outlets) {
        struct outlet *outlet = CONTAINER_OF(link, struct outlet, link);
        if (outlet->kind == OUTLET_PRIVATE && list_is_empty(&outlet->unconfirmed) &&
            list_is_empty(&outlet->confirmed) && send_has_room(&lane->publisher->link))
            close_outlet(outlet, "");
    }
}

void lanes_send(struct list *lanes)
{
    LIST_EACH (link, lanes) {
        struct lane *lane = CONTAINER_OF(link, struct lane, link);
        close_spent_outlets(lane);
        LIST_EACH (queued, &lane->queued)
            if (!send_has_room(&lane->publisher->link) || !send_job(lane, job_at(queued)))
                break;
    }

    /* They take turns at going first, for when the socket has too little room for all. */
    if (!list_is_empty(lanes))
        list_append(lanes, lanes->next);
}

void lanes_add(struct list *lanes, struct job *job)
{
    struct lane *lane = NULL;
    LIST_EACH (link, lanes)
        if (strcmp(CONTAINER_OF(link, struct lane, link)->exchange, job->exchange) == 0)
            lane = CONTAINER_OF(link, struct lane, link);
    if (lane == NULL) {
        size_t size = strlen(job->exchange) + 1;
        lane = memory_zeroed(sizeof *lane + size);
        memcpy(lane->exchange, job->exchange, size);
        lane->publisher = job->publisher;
        list_init(&lane->link);
        list_init(&lane->queued);
        list_init(&lane->outlets);
        list_append(lanes, &lane->link);
    }
    list_append(&lane->queued, &job->place);
}

void lanes_refuse_queued(struct list *lanes, const char *message)
{
    LIST_EACH (link, lanes)
        fail_all(&CONTAINER_OF(link, struct lane, link)->queued, REFUSAL_UNAVAILABLE, message);
}

void lanes_disconnect(struct list *lanes, const char *message)
{
    LIST_EACH (link, lanes) {
        struct lane *lane = CONTAINER_OF(link, struct lane, link);
        lane->proven = 0;
        LIST_EACH (item, &lane->outlets)
            close_outlet(CONTAINER_OF(item, struct outlet, link), message);
    }
}

void lanes_free(struct list *lanes)
{
    LIST_EACH (link, lanes)
        free(CONTAINER_OF(link, struct lane, link));
}
