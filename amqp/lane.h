/* The publications for one exchange, and the channels ("outlets") that they go out on.
 *
 * The broker refuses a message by closing its channel, which fails all that is unconfirmed there.
 * So exchanges share no channel, and a message that might be refused goes alone: one larger than
 * any the exchange has taken, and every one after the broker has refused a routing key.
 * Thread: the link's. */
#pragma once

#include "amqp/job.h"

struct lane;

/* Queues the job in the lane for its exchange, among `lanes`. */
void lanes_add(struct list *lanes, struct job *job);

/* Sends what can be sent now, and closes outlets that are done. */
void lanes_send(struct list *lanes);

/* Fails the jobs that are not yet sent. */
void lanes_refuse_queued(struct list *lanes, const char *message);

/* Closes all outlets, and fails the jobs that were sent on them. */
void lanes_disconnect(struct list *lanes, const char *message);

/* They must hold no jobs or outlets. */
void lanes_free(struct list *lanes);
