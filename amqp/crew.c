#include "amqp/crew.h"

#include <stdio.h>

#include "bridge/clock.h"
#include "bridge/journal.h"

/* A worker that let a message time out has no consumer for this long, or the broker might hand it
 * the same message straight back. */
enum {
    REST_MS = 1000
};

struct member {
    UT_hash_handle hh, by_consumer;
    struct worker *worker;
    uint64_t consumer; /* its consumer's tag, in hexadecimal; 0 while it has none */
    bool is_accepted, is_told, told_up;
    struct list held;
    struct list resting;
    int64_t rested_at_ms;
};

struct held {
    UT_hash_handle hh;
    struct list of_member, of_feed;
    struct member *member;
    uint64_t tag, delivery_tag;
    int64_t due_ms;
    bool too_large;
};

struct crew {
    struct source source;
    struct channel *channel;
    struct member *members, *consumers;
    struct held *held;
    struct list by_deadline, resting;
};

static _Atomic uint64_t last_number;

static struct crew *crew_of(struct source *source)
{
    return CONTAINER_OF(source, struct crew, source);
}

static void tell(struct crew *crew, struct member *member)
{
    bool up = member->is_accepted && crew->source.is_up;
    bool is_known = up || crew->source.trouble[0] != '\0';
    if (!is_known || (member->is_told && member->told_up == up))
        return;
    member->is_told = true;
    member->told_up = up;
    member->worker->status(member->worker, up);
}

static void consume(struct crew *crew, struct member *member)
{
    char tag[20];
    unsigned prefetch = member->worker->prefetch;
    member->consumer = ++last_number;
    HASH_ADD(by_consumer, crew->consumers, consumer, sizeof member->consumer, member);
    (void)snprintf(tag, sizeof tag, "%jx", (uintmax_t)member->consumer);
    channel_consume(crew->channel, &(struct consumption){
                                       .queue = crew->source.layout.queue,
                                       .tag = tag,
                                       .prefetch = prefetch < 1            ? 1
                                                   : prefetch > UINT16_MAX ? UINT16_MAX
                                                                           : prefetch,
                                   });
}

static void cancel(struct crew *crew, struct member *member)
{
    char tag[20];
    if (member->consumer == 0)
        return;
    (void)snprintf(tag, sizeof tag, "%jx", (uintmax_t)member->consumer);
    if (crew->channel != NULL)
        channel_send(crew->channel, AMQP_BASIC_CANCEL_METHOD,
                     &(amqp_basic_cancel_t){.consumer_tag = amqp_cstring_bytes(tag)});
    HASH_DELETE(by_consumer, crew->consumers, member); // NOLINT(clang-analyzer-*): it is there
    member->consumer = 0;
}

static struct member *find_consumer(struct crew *crew, struct slice tag)
{
    struct member *member = NULL;
    uint64_t consumer;
    if (slice_to_number(tag, 16, &consumer))
        HASH_FIND(by_consumer, crew->consumers, &consumer, sizeof consumer, member);
    return member;
}

static struct member *find_member(struct crew *crew, struct worker *worker)
{
    struct member *member;
    HASH_FIND_PTR(crew->members, &worker, member);
    return member;
}

static void reject(struct crew *crew, uint64_t delivery_tag, bool requeue)
{
    channel_send(crew->channel, AMQP_BASIC_REJECT_METHOD,
                 &(amqp_basic_reject_t){.delivery_tag = delivery_tag, .requeue = requeue});
}

/* A message past max_message is shown once and then dead-lettered: no worker could do better. */
static void release(struct crew *crew, struct held *held, enum settlement how)
{
    if (crew->channel != NULL && how == SETTLE_DONE)
        channel_send(crew->channel, AMQP_BASIC_ACK_METHOD,
                     &(amqp_basic_ack_t){.delivery_tag = held->delivery_tag});
    else if (crew->channel != NULL)
        reject(crew, held->delivery_tag, how == SETTLE_GIVE_BACK && !held->too_large);
    HASH_DELETE(hh, crew->held, held); // NOLINT(clang-analyzer-*): it is there
    list_remove(&held->of_member);
    list_remove(&held->of_feed);
    free(held);
}

static void give_back_all(struct crew *crew, struct member *member)
{
    cancel(crew, member);
    list_remove(&member->resting);
    LIST_EACH (link, &member->held)
        release(crew, CONTAINER_OF(link, struct held, of_member), SETTLE_GIVE_BACK);
}

static void hand_over(struct crew *crew, struct member *member, struct entry *entry,
                      const struct delivery *delivery)
{
    struct source *source = &crew->source;
    struct held *held = memory_zeroed(sizeof *held);
    held->member = member;
    held->tag = ++last_number;
    held->delivery_tag = delivery->tag;
    held->due_ms = source->link->now_ms + source->settings->ack_timeout_ms;
    held->too_large = entry->too_large;
    list_init(&held->of_member);
    list_init(&held->of_feed);
    list_append(&member->held, &held->of_member);
    list_append(&crew->by_deadline, &held->of_feed);
    HASH_ADD(hh, crew->held, tag, sizeof held->tag, held);
    source_tick_at(source, held->due_ms);

    source->feed->counters.messages_in++;
    source->feed->counters.too_large += entry->too_large;
    if (entry->too_large)
        journal(JOURNAL_WARNING,
                "feed %s: a message is past max_message, so no worker can do it; raise that, or "
                "give the queue a dead-letter exchange by policy",
                source->settings->name);
    member->worker->deliver(member->worker, entry, held->tag, delivery->redelivered);
}

static void take_message(void *owner, const struct delivery *delivery)
{
    struct crew *crew = crew_of(owner);
    struct member *member = find_consumer(crew, delivery->consumer);
    struct entry *entry = member ? source_intake(&crew->source, delivery) : NULL;
    if (entry != NULL) {
        hand_over(crew, member, entry, delivery);
        return;
    }
    reject(crew, delivery->tag, member == NULL);
    if (member != NULL)
        journal(JOURNAL_WARNING,
                "feed %s: rejected a message with the key \"%.*s\", which is not for this feed; "
                "remove old bindings from the queue %s",
                crew->source.settings->name, SLICE_ARGS(delivery->key), crew->source.layout.queue);
}

static void take_method(void *owner, const amqp_method_t *method)
{
    struct crew *crew = crew_of(owner);
    if (method->id == AMQP_BASIC_CANCEL_METHOD) {
        source_take_cancel(&crew->source);
    } else if (method->id == AMQP_BASIC_CONSUME_OK_METHOD) {
        const amqp_basic_consume_ok_t *accepted = method->decoded;
        struct member *member = find_consumer(crew, rabbit_slice(accepted->consumer_tag));
        if (member != NULL)
            member->is_accepted = true;
        if (!crew->source.is_reading)
            source_set_reading(&crew->source, 1);
        if (member != NULL)
            tell(crew, member);
    }
}

static void bound(struct source *source)
{
    static const struct channel_handler handler = {take_method, take_message, source_take_refusal};
    struct crew *crew = crew_of(source);
    crew->channel = source_open_channel(source, &handler, source, source->settings->max_message);
    if (crew->channel == NULL)
        return;
    for (struct member *member = crew->members; member != NULL; member = member->hh.next)
        consume(crew, member);
    if (crew->members == NULL)
        source_set_reading(source, 1);
}

static int64_t expire_held(struct crew *crew, int64_t now_ms)
{
    LIST_EACH (link, &crew->by_deadline) {
        struct held *held = CONTAINER_OF(link, struct held, of_feed);
        if (held->due_ms > now_ms)
            return held->due_ms;
        cancel(crew, held->member);
        held->member->rested_at_ms = now_ms + REST_MS;
        list_append(&crew->resting, &held->member->resting);
        release(crew, held, SETTLE_GIVE_BACK);
    }
    return NEVER;
}

/* A new consumer has a whole prefetch, so the worker must hold nothing from its last. */
static int64_t tick(struct source *source)
{
    struct crew *crew = crew_of(source);
    int64_t now_ms = source->link->now_ms;
    int64_t due_ms = expire_held(crew, now_ms);
    LIST_EACH (link, &crew->resting) {
        struct member *member = CONTAINER_OF(link, struct member, resting);
        if (member->rested_at_ms > now_ms)
            return member->rested_at_ms < due_ms ? member->rested_at_ms : due_ms;
        if (list_is_empty(&member->held)) {
            list_remove(link);
            consume(crew, member);
        }
    }
    return due_ms;
}

static void end(struct source *source)
{
    struct crew *crew = crew_of(source);
    channel_close(&crew->channel);
    for (struct member *member = crew->members; member != NULL; member = member->hh.next) {
        give_back_all(crew, member);
        member->is_accepted = false;
    }
}

static void status(struct source *source)
{
    struct crew *crew = crew_of(source);
    for (struct member *member = crew->members; member != NULL; member = member->hh.next)
        tell(crew, member);
}

void crew_join(struct source *source, struct worker *worker)
{
    struct crew *crew = crew_of(source);
    struct member *member = memory_zeroed(sizeof *member);
    member->worker = worker;
    list_init(&member->held);
    list_init(&member->resting);
    HASH_ADD_PTR(crew->members, worker, member);
    if (crew->channel != NULL)
        consume(crew, member);
    tell(crew, member);
}

void crew_settle(struct source *source, struct worker *worker, uint64_t tag, enum settlement how)
{
    struct crew *crew = crew_of(source);
    struct held *held;
    HASH_FIND(hh, crew->held, &tag, sizeof tag, held);
    if (held != NULL && held->member->worker == worker)
        release(crew, held, how);
}

void crew_leave(struct source *source, struct worker *worker)
{
    struct crew *crew = crew_of(source);
    struct member *member = find_member(crew, worker);
    if (member == NULL)
        return;
    give_back_all(crew, member);
    HASH_DELETE(hh, crew->members, member);
    free(member);
}

static void destroy(struct source *source)
{
    struct crew *crew = crew_of(source);
    while (crew->members != NULL) {
        struct worker *worker = crew->members->worker; // NOLINT(clang-analyzer-*): still there
        if (!crew->members->is_told || crew->members->told_up)
            worker->status(worker, false);
        crew_leave(source, worker);
    }
    free(crew);
}

struct source *crew_new(struct source_group *group, struct feed *feed)
{
    static const struct source_mode mode = {
        .bound = bound, .tick = tick, .end = end, .status = status, .free = destroy};
    struct crew *crew = memory_zeroed(sizeof *crew);
    source_init(&crew->source, &mode, group, feed);
    list_init(&crew->by_deadline);
    list_init(&crew->resting);
    return &crew->source;
}
