/* A publish grant is for a topic, but a feed with `key` takes a message's key from its contents.
 * These checks keep a client's message from appearing under a key that it was not granted.
 * Thread: any. */
#pragma once

#include "bridge/auth/access.h"

/* Lists the feeds that must drop a client's message if it reaches them. See docs/formats.md. */
#define DENIED_HEADER "x-harecast-denied"

/* A message that access_publish has allowed. Everything is borrowed. */
struct client_message {
    const struct feed_settings *feed;
    struct slice key; /* the topic's */
    struct slice routing_key, body, content_type, correlation_id;
    json_t *headers; /* an object */
    bool is_request;
};

/* Sets `routing_key`, and adds the headers that the feed reads as words of the key. One that the
 * client gave must be that word. */
bool publish_keys_fill(struct client_message *message, struct refusal *why);

/* In its own feed the message must get the topic's key. In every other feed on the same exchange
 * that makes keys, it must get one that the caller may publish to. Bindings that we cannot see may
 * take it to further feeds, so DENIED_HEADER is set to those in which it would fail that check.
 * This may parse the body. */
bool publish_keys_check(const struct feed_set *feed_set, struct caller caller,
                        struct client_message *message, struct refusal *why);

/* Whether `denials`, the value of DENIED_HEADER, keeps a delivered message out of this feed. */
bool publish_keys_is_denied(const struct feed_settings *feed, struct slice denials,
                            struct slice exchange, struct slice routing_key, uint64_t body_size);
