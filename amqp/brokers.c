/* For each `broker` section of the settings: the connections that consume, publish and park. */
#include "amqp/brokers.h"

#include "amqp/consumer.h"
#include "amqp/publish/publisher.h"
#include "amqp/stream/revocation_writer.h"
#include "amqp/work/parking.h"
#include "bridge/util/log.h"

struct broker_section {
    struct list link;
    char *name;
    struct consumer consumer, work;
    struct parking parking;
    struct publisher clients, markers;
    bool is_stopping; /* its connections take no more tasks */

    /* Work subscribers that left while it was stopping. They are told once its threads have ended,
     * so that none hears `left` before its last delivery. */
    struct mailbox departures;
};

struct brokers {
    struct broker_api broker_api;
    struct feed_set *feed_set;
    void (*changed)(void *context);
    void *context;
    pthread_rwlock_t lock; /* guards `sections` and `is_stopping`; only the main thread writes */
    struct list sections;
};

static struct broker_section *section_at(struct list *link)
{
    return CONTAINER_OF(link, struct broker_section, link);
}

static struct broker_section *find_section(struct brokers *brokers, const char *name)
{
    LIST_EACH (link, &brokers->sections)
        if (strcmp(section_at(link)->name, name) == 0)
            return section_at(link);
    return NULL;
}

static struct broker_section *add_section(struct brokers *brokers, struct settings *settings,
                                          const struct broker_settings *broker)
{
    struct broker_section *section = memory_zeroed(sizeof *section);
    section->name = memory_copy_text(broker->name);
    publisher_start(&section->clients, PUBLISHER_FOR_CLIENTS, settings, broker);
    publisher_start(&section->markers, PUBLISHER_FOR_MARKERS, settings, broker);
    consumer_start(&section->consumer, settings, broker, &section->markers, NULL, brokers->changed,
                   brokers->context);
    parking_start(&section->parking, settings, broker);
    consumer_start(&section->work, settings, broker, NULL, &section->parking, brokers->changed,
                   brokers->context);
    list_init(&section->link);
    pthread_rwlock_wrlock(&brokers->lock);
    list_append(&brokers->sections, &section->link);
    pthread_rwlock_unlock(&brokers->lock);
    return section;
}

static bool is_listed(const struct settings *settings, const char *name)
{
    for (size_t i = 0; settings != NULL && i < settings->broker_count; i++)
        if (strcmp(settings->brokers[i].name, name) == 0)
            return true;
    return false;
}

static void stop_section(struct brokers *brokers, struct broker_section *section)
{
    pthread_rwlock_wrlock(&brokers->lock);
    section->is_stopping = true;
    pthread_rwlock_unlock(&brokers->lock);
    broker_conn_stop(&section->consumer.group.conn);
    broker_conn_stop(&section->work.group.conn);
    broker_conn_stop(&section->clients.conn);
}

/* A frozen broker makes this wait, so the lock, which the workers need, is not held meanwhile. */
static void remove_section(struct brokers *brokers, struct broker_section *section)
{
    broker_conn_join(&section->consumer.group.conn);
    broker_conn_stop(&section->markers.conn);
    broker_conn_join(&section->work.group.conn);
    broker_conn_stop(&section->parking.conn);
    broker_conn_join(&section->clients.conn);
    broker_conn_join(&section->markers.conn);
    broker_conn_join(&section->parking.conn);
    pthread_rwlock_wrlock(&brokers->lock);
    list_remove(&section->link);
    pthread_rwlock_unlock(&brokers->lock);
    mailbox_run(&section->departures);
    free(section->name);
    free(section);
}

/* `settings` may be NULL. */
static void remove_unlisted(struct brokers *brokers, const struct settings *settings)
{
    LIST_EACH (link, &brokers->sections)
        if (!is_listed(settings, section_at(link)->name))
            stop_section(brokers, section_at(link));
    LIST_EACH (link, &brokers->sections)
        if (section_at(link)->is_stopping)
            remove_section(brokers, section_at(link));
}

static bool has_queue(const struct feed_set *feed_set, const struct feed_settings *old,
                      const char *queue)
{
    for (size_t i = 0; i < feed_set->feed_count; i++) {
        const struct feed_settings *feed = feed_set->feeds[i].settings;
        struct broker_names names;
        broker_names_make(&names, feed);
        if (strcmp(names.queue, queue) == 0 && strcmp(feed->broker->name, old->broker->name) == 0)
            return true;
    }
    return false;
}

/* We never delete one ourselves: other nodes may still use it. */
static void report_queues_left(const struct feed_set *old, const struct feed_set *feed_set)
{
    for (size_t i = 0; i < old->feed_count; i++) {
        const struct feed_settings *feed = old->feeds[i].settings;
        const struct configured_feed *kept = feed_set_find(feed_set, slice_of(feed->name));
        struct broker_names names;
        broker_names_make(&names, feed);
        if ((kept != NULL && kept->feed == old->feeds[i].feed) || !names.is_ours ||
            feed->mode == FEED_QUEUE || has_queue(feed_set, feed, names.queue))
            continue;
        char *vhost = connect_vhost(feed->broker->urls.items[0]);
        log_line(LOG_LEVEL_WARNING,
                 "feed %s has left a queue on broker %s that still takes messages; once no node "
                 "uses it, run: rabbitmqctl delete_queue --vhost '%s' '%s'",
                 feed->name, feed->broker->name, vhost, names.queue);
        free(vhost);
    }
}

void brokers_apply(struct brokers *brokers, struct feed_set *feed_set)
{
    struct settings *settings = feed_set->settings;
    remove_unlisted(brokers, settings);
    for (size_t i = 0; i < settings->broker_count; i++) {
        const struct broker_settings *broker = &settings->brokers[i];
        struct broker_section *section = find_section(brokers, broker->name);
        if (section == NULL)
            section = add_section(brokers, settings, broker);
        broker_conn_configure(&section->clients.conn, settings, broker);
        broker_conn_configure(&section->markers.conn, settings, broker);
        broker_conn_configure(&section->consumer.group.conn, settings, broker);
        broker_conn_configure(&section->parking.conn, settings, broker);
        broker_conn_configure(&section->work.group.conn, settings, broker);
        consumer_apply(&section->consumer, feed_set, broker);
        consumer_apply(&section->work, feed_set, broker);
    }
    refcount_retain(&feed_set->refcount);
    if (brokers->feed_set != NULL) {
        report_queues_left(brokers->feed_set, feed_set);
        refcount_release(&brokers->feed_set->refcount);
    }
    brokers->feed_set = feed_set;
}

static const struct refusal has_left = {REFUSAL_UNAVAILABLE,
                                        "the bridge has left this broker; try again"};

static void publish(struct broker_api *broker_api, struct publication *publication)
{
    struct brokers *brokers = CONTAINER_OF(broker_api, struct brokers, broker_api);
    const struct feed_settings *feed = publication->feed;
    struct refusal why;
    if (feed->publish_exchange == NULL || strlen(feed->publish_exchange) > SHORT_STRING_MAX) {
        refusal_set(&why, REFUSAL_UNROUTABLE, "feed %s has no publish_exchange", feed->name);
        publication->done(publication, &why, NULL);
        return;
    }
    pthread_rwlock_rdlock(&brokers->lock);
    struct broker_section *section = find_section(brokers, feed->broker->name);
    bool is_running = section != NULL && !section->is_stopping;
    if (is_running)
        publisher_send(&section->clients, publication, feed->publish_exchange, NULL);
    pthread_rwlock_unlock(&brokers->lock);
    if (!is_running)
        publication->done(publication, &has_left, NULL);
}

/* It takes the markers' connection, where no client's messages can be ahead of it. */
static void send_revocation(struct broker_api *broker_api, const struct feed_settings *feed,
                            const struct revocation_order *order)
{
    struct brokers *brokers = CONTAINER_OF(broker_api, struct brokers, broker_api);
    pthread_rwlock_rdlock(&brokers->lock);
    struct broker_section *section = find_section(brokers, feed->broker->name);
    bool is_running = section != NULL && !section->is_stopping;
    if (is_running)
        revocation_writer_send(&section->markers, feed, order);
    pthread_rwlock_unlock(&brokers->lock);
    if (!is_running)
        order->done(order->context, &has_left);
}

static void post_call(struct broker_api *broker_api, struct work_call call)
{
    struct brokers *brokers = CONTAINER_OF(broker_api, struct brokers, broker_api);
    pthread_rwlock_rdlock(&brokers->lock);
    struct broker_section *section =
        find_section(brokers, feed_settings(call.subscriber->feed)->broker->name);
    call.consumer = section != NULL && !section->is_stopping ? &section->work : NULL;
    struct remote_task *task = work_call_new(call);
    if (call.consumer != NULL)
        broker_conn_post(&call.consumer->group.conn, task);
    else if (section != NULL && call.kind == WORK_LEAVE)
        mailbox_post(&section->departures, task);
    else
        task->run(task);
    pthread_rwlock_unlock(&brokers->lock);
}

static void join(struct broker_api *broker_api, struct work_subscriber *subscriber)
{
    post_call(broker_api, (struct work_call){WORK_JOIN, .subscriber = subscriber});
}

static void settle(struct broker_api *broker_api, struct work_subscriber *subscriber, uint64_t tag,
                   enum settlement how)
{
    post_call(broker_api, (struct work_call){WORK_SETTLE, subscriber, .tag = tag, .how = how});
}

static void leave(struct broker_api *broker_api, struct work_subscriber *subscriber)
{
    post_call(broker_api, (struct work_call){WORK_LEAVE, .subscriber = subscriber});
}

struct brokers *brokers_start(struct feed_set *feed_set, void (*changed)(void *context),
                              void *context)
{
    struct brokers *brokers = memory_zeroed(sizeof *brokers);
    brokers->broker_api = (struct broker_api){publish, join, settle, leave, send_revocation};
    brokers->changed = changed;
    brokers->context = context;
    pthread_rwlock_init(&brokers->lock, NULL);
    list_init(&brokers->sections);
    brokers_apply(brokers, feed_set);
    return brokers;
}

struct broker_api *brokers_api(struct brokers *brokers)
{
    return &brokers->broker_api;
}

void brokers_stop(struct brokers *brokers)
{
    remove_unlisted(brokers, NULL);
}

void brokers_free(struct brokers *brokers)
{
    brokers_stop(brokers);
    refcount_release(&brokers->feed_set->refcount);
    pthread_rwlock_destroy(&brokers->lock);
    free(brokers);
}

const char *brokers_check_url(const char *url)
{
    return connect_check_url(url);
}
