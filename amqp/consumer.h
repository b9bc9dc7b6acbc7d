/* The consuming connection to one broker, with a source for each of its feeds. */
#pragma once

#include "amqp/source.h"
#include "bridge/hub.h"
#include "bridge/uplink.h"

struct consumer {
    struct source_group group;
    struct list sources;
    int64_t sweep_at_ms;
};

/* Thread: the main one. It is stopped through its link. */
void consumer_start(struct consumer *consumer, struct settings *settings,
                    const struct broker_settings *broker, struct publisher *markers,
                    void (*changed)(void *context), void *context);

/* From now on its feeds are those of this hub that use this broker. Thread: the main one. */
void consumer_apply(struct consumer *consumer, struct hub *hub,
                    const struct broker_settings *broker);

enum worker_act {
    WORKER_JOIN,
    WORKER_ACK,
    WORKER_GIVE_BACK,
    WORKER_REJECT,
    WORKER_LEAVE,
};

/* `consumer` is NULL when the worker's broker is gone. Thread: any. */
void consumer_post_worker(struct consumer *consumer, struct worker *worker, enum worker_act act,
                          uint64_t tag);
