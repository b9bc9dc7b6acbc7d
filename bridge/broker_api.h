/* Publishing and taking jobs, which amqp/ implements and http/ calls from any worker. Callbacks
 * come on any thread, possibly before the call returns, and must only hand over to their worker. */
#pragma once

#include "bridge/job_lease.h"
#include "bridge/limits/shares.h"
#include "bridge/message/entry.h"
#include "bridge/util/refusal.h"

/* A broker that has not confirmed by then is reported as unavailable. */
enum {
    BROKER_API_CONFIRM_MS = 5000
};

/* The caller keeps it, and all that it points to, alive and unchanged until `done`. */
struct publication {
    const struct feed_settings *feed;
    struct slice key, body, content_type, correlation_id;
    json_t *headers;          /* an object of strings, numbers and booleans; or NULL */
    int64_t reply_timeout_ms; /* not 0: a request, done when its reply comes */
    struct holder_id holder;  /* who is charged when memory or channels run out */
    size_t size;              /* the memory that it holds; if 0, its body and properties count */
    atomic_bool is_abandoned; /* the caller may set this later: nobody awaits the reply */

    /* Exactly once. `why` is NULL on success; a request then has its reply, with a reference for
     * the callee. */
    void (*done)(struct publication *publication, const struct refusal *why, struct entry *reply);
};

/* One subscriber of a work feed. The caller keeps it alive until `left`. */
struct work_subscriber {
    struct feed *feed;
    unsigned prefetch; /* the most messages that it holds unacknowledged */
    struct holder_id holder;

    /* With a reference to the entry and to the lease for the callee. A message that is not settled
     * within the feed's ack_timeout goes to another subscriber. */
    void (*deliver)(struct work_subscriber *subscriber, struct entry *entry,
                    struct job_lease *lease, bool redelivered);

    /* Whether the broker has it as a consumer. Called once that is known, and at each change.
     */
    void (*status)(struct work_subscriber *subscriber, bool up);

    /* The broker has no room for it, or its holder must make room for another's. Nothing more is
     * delivered, and the caller is still to call `leave`. */
    void (*dismissed)(struct work_subscriber *subscriber);

    /* The last call, once, after `leave`. */
    void (*left)(struct work_subscriber *subscriber);
};

enum settlement {
    SETTLE_DONE,
    SETTLE_GIVE_BACK,
    SETTLE_REJECT, /* the broker drops it, or dead-letters it */
};

/* A change to the list of revocations. It is borrowed for the call. */
struct revocation_order {
    struct slice key; /* from revocation_record_add_key */
    bool lifts;
    int64_t issued_before_s; /* NEVER refuses the user altogether */

    /* Exactly once. `why` is NULL if the broker has confirmed it. */
    void (*done)(void *context, const struct refusal *why);
    void *context;
};

struct broker_api {
    void (*publish)(struct broker_api *api, struct publication *publication);
    void (*join)(struct broker_api *api, struct work_subscriber *subscriber);

    /* The caller has ended the lease. A tag that this subscriber does not hold is ignored. */
    void (*settle)(struct broker_api *api, struct work_subscriber *subscriber, uint64_t tag,
                   enum settlement how);

    /* What it still holds goes to others. */
    void (*leave)(struct broker_api *api, struct work_subscriber *subscriber);

    /* `feed` is the one that `revocations` names. */
    void (*revoke)(struct broker_api *api, const struct feed_settings *feed,
                   const struct revocation_order *order);
};
