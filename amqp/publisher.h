/* A publishing connection, made when it is first needed. Every publication is answered by its
 * deadline, whatever the broker does. */
#pragma once

#include "amqp/link.h"
#include "bridge/uplink.h"

struct publisher {
    struct link link;
    atomic_size_t outstanding; /* bytes */
    struct list lanes;
    struct list confirming, asking; /* jobs, by deadline */
    struct job *sent;
    unsigned private_outlets;
};

enum publisher_use {
    PUBLISHER_FOR_CLIENTS,
    PUBLISHER_FOR_MARKERS,
};

/* Thread: the main one. It is stopped through its link. */
void publisher_start(struct publisher *publisher, enum publisher_use use, struct settings *settings,
                     const struct broker_settings *broker);

/* `exchange` and `type`, which may be NULL, must last until the publication is done. Thread: any.
 */
void publisher_send(struct publisher *publisher, struct publication *publication,
                    const char *exchange, const char *type);
