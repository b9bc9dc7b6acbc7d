/* The one place that decides who may subscribe to what, and publish what. Thread: any. */
#pragma once

#include "bridge/auth/identity.h"
#include "bridge/match/pattern.h"
#include "bridge/store/feed_set.h"

struct caller {
    const struct identity *identity; /* NULL for nobody */
    const struct refusal *failure;   /* why its credentials gave no identity; NULL if it had none */
};

/* Its credentials cannot be checked at the moment, and may still give an identity. */
static inline bool caller_is_undecided(struct caller caller)
{
    return caller.failure != NULL && caller.failure->code == REFUSAL_UNAVAILABLE;
}

/* Finds the topic's feed, appends its plain pattern to `pattern` (`**` as `#`, and each {CLAIM}
 * filled in), checks that, and decides. NULL, with `why`, if the caller may not subscribe. */
const struct configured_feed *access_subscribe(const struct feed_set *feed_set,
                                               struct caller caller, struct topic topic,
                                               struct buffer *pattern, struct refusal *why);

/* Decides again for a plain pattern, after the rules or the identity changed. */
bool access_still_allowed(const struct feed_set *feed_set, struct caller caller, struct topic topic,
                          struct refusal *why);

/* As access_subscribe, for publishing to one key. */
const struct configured_feed *access_publish(const struct feed_set *feed_set, struct caller caller,
                                             struct topic topic, struct buffer *key,
                                             struct refusal *why);

/* Whether a grant lets the identity publish to this key, which may have any bytes. */
bool access_has_publish_grant(const struct feed_settings *feed, const struct identity *identity,
                              struct slice key);
bool access_has_any_publish_grant(const struct feed_settings *feed,
                                  const struct identity *identity);

/* `[{"feed":F,"subscribe":[…],"publish":[…]}]`: all that the identity (or NULL) is granted. */
json_t *access_grants(const struct feed_set *feed_set, const struct identity *identity);
