/* Last values as the rest of a MARKER_VALUES. No I/O. */
#pragma once

#include "amqp/marker.h"
#include "bridge/feed.h"

/* Begins the rest, with what a reader needs to judge whether the values are for its feed. */
void carried_begin(struct buffer *out, const struct feed_settings *feed);
void carried_add(struct buffer *out, const struct entry *entry);

/* Gives the feed those that its own settings let in and expose: the writer's may have differed. */
void carried_restore(struct feed *feed, const struct marker *marker, uint64_t offset);
