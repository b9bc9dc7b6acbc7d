/* A client's publishes and requests, from when they start until the client has been told their
 * outcomes. It limits their number and charges their memory. Thread: the client's worker's. */
#pragma once

#include "http/client/publish.h"
#include "http/client/requester.h"

/* The usual limits of a session whose outcomes wait until it has been told them. */
enum {
    OUTBOX_PUBLISHES_MAX = 10000,
    OUTBOX_REQUESTS_MAX = 100, /* fewer, because their replies are kept */
};

enum outbox_kind {
    OUTBOX_PUBLISH,
    OUTBOX_REQUEST,
};

/* What the protocol's answer repeats from the client's message. Each may be absent. */
struct outbox_echo {
    struct slice id, reply_to, correlation_id;
};

struct outbox_item {
    struct list link; /* in `waiting`, and then in `finished` */
    struct outbox *outbox;
    enum outbox_kind kind;
    struct publishing *publishing; /* NULL once there is an outcome */
    struct requester *requester;   /* NULL for a publish */
    size_t charged;

    struct outbox_echo echo;
    void *context; /* for the protocol, as are the marks */
    uint64_t mark, first_mark;

    struct refusal *failure; /* the outcome, once it is in `finished` */
    struct entry *reply;
    char bytes[];
};

/* A protocol has one of these for each outbox_kind. */
struct outbox_rule {
    unsigned limit;
    const char *at_limit; /* the refusal's text, which follows that number */

    /* Tells the client an outcome at once; the item is then freed. Without this function, the item
     * is charged to the client, and its outcome waits in `finished` while the client is woken. */
    void (*answer)(struct outbox_item *item, const struct refusal *why, struct entry *reply);
};

struct outbox {
    struct client *client;
    const struct outbox_rule *rules;
    struct list waiting, finished;
    unsigned counts[OUTBOX_REQUEST + 1]; /* of the items in both lists, by kind */
};

void outbox_init(struct outbox *outbox, struct client *client, const struct outbox_rule *rules);

/* Starts the publish, and copies `echo`. NULL, with `why`, if it is refused at once. */
struct outbox_item *outbox_add(struct outbox *outbox, const struct publish_spec *spec,
                               struct outbox_echo echo, struct refusal *why);

/* Turns a finished item's reply into a failure if the client may no longer have it. Call it just
 * before each time that the outcome is written. */
void outbox_check_reply(struct outbox_item *item);

/* A message that has been handed to the broker's thread is still published. */
void outbox_remove(struct outbox_item *item);

/* Removes every item. Unless `why` is NULL, those with an `answer` function are refused first. */
void outbox_clear(struct outbox *outbox, const struct refusal *why);
