/* From the broker's delivery to the bridge's entry: the check against `bind`, the key, and only
 * what the feed exposes. No I/O. */
#pragma once

#include "amqp/assembly.h"
#include "bridge/entry.h"

/* With one reference; NULL when the message is not for this feed. */
struct entry *intake_message(const struct feed_settings *feed, const struct delivery *delivery,
                             int64_t now_ms);

/* With one reference, under this key and unchecked, as for the reply to a request. */
struct entry *intake_as(const struct feed_settings *feed, const struct delivery *delivery,
                        struct slice key, int64_t now_ms);
