/* A feed in queue mode. Offsets are this node's own count, and each new consumer is a new epoch,
 * since nobody can tell what was lost with the last one. */
#pragma once

#include "amqp/source.h"

struct source *queue_new(struct source_group *group, struct feed *feed);
