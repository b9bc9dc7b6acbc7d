/* One attempt to connect and log in. It runs on a thread of its own, because name lookup and the
 * handshakes block, so that whoever waits for it can go on working, or walk away. */
#pragma once

#include <pthread.h>

#include "amqp/rabbit.h"
#include "bridge/settings.h"

enum {
    TROUBLE_MAX = 700
};

struct dial_result {
    amqp_connection_state_t connection; /* NULL when it failed */
    char address[300];                  /* host and port */
    char trouble[TROUBLE_MAX];          /* the cause and the mend; never a password */
};

struct dial;

/* `broker` belongs to `owner`. The eventfd `wake` is written when the attempt is over. */
struct dial *dial_start(struct settings *owner, const struct broker_settings *broker, size_t url,
                        const char *purpose, int wake);

/* False while it runs. Otherwise the connection is the caller's. */
bool dial_take(struct dial *dial, struct dial_result *result);

/* At any time; never waits. */
void dial_free(struct dial *dial);

/* NULL if this is a good broker URL, else the cause. */
const char *dial_check_url(const char *url);

/* The vhost of a good URL, which the caller frees. */
char *dial_vhost(const char *url);

/* Starts a thread with no signals, and a stack that the most deeply nested headers fit in. */
bool dial_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
