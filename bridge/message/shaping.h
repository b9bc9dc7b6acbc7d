/* Applies a feed's shape to a message, once for all readers: finds its key and whether it deletes
 * that, and removes all that `data` and `fields` do not list. Thread: any. */
#pragma once

#include "bridge/message/message_key.h"

/* With one reference. Every message from a broker becomes an entry through this function, whether
 * or not the feed has a shape. A reply keeps the key that it comes with, and so does a reduced
 * value on a feed with key_headers. */
struct entry *shaping_make_entry(const struct feed_settings *feed,
                                 const struct message_sources *sources, int64_t arrived_ms);

/* Fills empty buffers with the key that the message would have on a feed that makes keys, and with
 * any previous key that it would delete. False if the key needs a body that cannot be parsed. */
bool shaping_find_key(const struct feed_settings *feed, const struct message_sources *sources,
                      struct buffer *key, struct buffer *previous_key);
