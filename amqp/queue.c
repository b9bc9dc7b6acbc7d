#include "amqp/queue.h"

#include "amqp/chance.h"
#include "bridge/clock.h"

/* Only on somebody else's queue: that may be a stream, and consuming one without acknowledgements
 * closes the whole connection. */
enum {
    PREFETCH = 1000,
    ACK_BATCH = 100,
};

struct queue {
    struct source source;
    struct channel *channel;
    uint64_t next_offset;
    bool
        name_is_spent; /* until then, retries declare the same queue rather than pile up new ones */
};

static struct queue *queue_of(struct source *source)
{
    return CONTAINER_OF(source, struct queue, source);
}

static void take_message(void *owner, const struct delivery *delivery)
{
    struct queue *queue = queue_of(owner);
    struct entry *entry = source_intake(&queue->source, delivery);
    if (entry != NULL) {
        feed_append(queue->source.feed, entry, queue->next_offset++);
        source_touch(&queue->source);
    }
    if (!queue->source.layout.is_ours)
        channel_ack_in_batches(queue->channel, delivery->tag, ACK_BATCH);
}

static void take_method(void *owner, const amqp_method_t *method)
{
    struct source *source = owner;
    if (method->id == AMQP_BASIC_CANCEL_METHOD) {
        source_take_cancel(source);
    } else if (method->id == AMQP_BASIC_CONSUME_OK_METHOD) {
        feed_restart(source->feed, false);
        queue_of(source)->next_offset = 0;
        queue_of(source)->name_is_spent = true;
        source_set_reading(source, chance_epoch());
        if (source->layout.is_ours)
            source_bind(source);
    }
}

static void consume(struct source *source)
{
    static const struct channel_handler handler = {take_method, take_message, source_take_refusal};
    struct queue *queue = queue_of(source);
    queue->channel = source_open_channel(source, &handler, source, source->settings->max_message);
    if (queue->channel == NULL)
        return;
    if (source->layout.is_ours)
        channel_send(queue->channel, AMQP_QUEUE_DECLARE_METHOD,
                     &(amqp_queue_declare_t){.queue = amqp_cstring_bytes(source->layout.queue),
                                             .exclusive = true,
                                             .auto_delete = true});
    channel_consume(queue->channel, &(struct consumption){
                                        .queue = source->layout.queue,
                                        .tag = "harecast",
                                        .prefetch = source->layout.is_ours ? 0 : PREFETCH,
                                        .exclusive = true,
                                    });
}

/* Our own queue gets its consumer before its bindings, so that it never fills up unread. */
static void begin(struct source *source)
{
    if (queue_of(source)->name_is_spent)
        layout_make(&source->layout, source->settings);
    queue_of(source)->name_is_spent = false;
    if (source->layout.is_ours)
        consume(source);
    else
        source_bind(source);
}

static void bound(struct source *source)
{
    if (!source->layout.is_ours)
        consume(source);
    else if (source->is_reading)
        source_set_reading(source, source->epoch);
}

static int64_t tick(struct source *source)
{
    channel_flush_acks(queue_of(source)->channel);
    return NEVER;
}

static void end(struct source *source)
{
    channel_close(&queue_of(source)->channel);
}

static void destroy(struct source *source)
{
    free(queue_of(source));
}

struct source *queue_new(struct source_group *group, struct feed *feed)
{
    static const struct source_mode mode = {
        .begin = begin, .bound = bound, .tick = tick, .end = end, .free = destroy};
    struct queue *queue = memory_zeroed(sizeof *queue);
    source_init(&queue->source, &mode, group, feed);
    return &queue->source;
}
