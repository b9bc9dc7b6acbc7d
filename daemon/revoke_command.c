/* `harecast revoke`: shuts a user out of every node, or lets them in again. */
#include <assert.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "amqp/brokers.h"
#include "bridge/auth/revocation.h"
#include "bridge/message/revocation_record.h"
#include "bridge/store/feed.h"
#include "bridge/util/clock.h"
#include "bridge/util/text.h"
#include "daemon/commands.h"
#include "daemon/config/config.h"

enum {
    PATIENCE_MS = 20000,
    RETRY_NS = 200000000,
};

static const char help[] =
    "Usage: harecast revoke -c FILE --sub USER [--issued-before TIME | --lift]\n"
    "Shuts a user out of every node, by a message to the feed that `revocations` names.\n"
    "\n"
    "  -c, --config FILE         take the broker and that feed from FILE\n"
    "      --sub USER            the user's `sub`, as it is in their tokens\n"
    "      --issued-before TIME  refuse only the tokens whose `iat` is earlier; TIME is now,\n"
    "                            or seconds since 1970\n"
    "      --lift                let the user in again\n"
    "  -h, --help                print this help\n";

struct revoke_options {
    const char *config, *sub, *issued_before;
    bool lifts;
    int64_t issued_before_s;
};

static bool take_option(void *context, int option, struct fault *fault)
{
    struct revoke_options *given = context;
    switch (option) {
    case 'c':
        return command_line_take_once(&given->config, "-c", fault);
    case 'u':
        return command_line_take_once(&given->sub, "--sub", fault);
    case 'i':
        return command_line_take_once(&given->issued_before, "--issued-before", fault) &&
               revocation_parse_time(slice_of(optarg), time(NULL), &given->issued_before_s,
                                     &fault->why);
    default:
        assert(option == 'l');
        given->lifts = true;
        return true;
    }
}

static bool check(void *context, struct fault *fault)
{
    const struct revoke_options *given = context;
    struct slice sub = slice_of(given->sub);
    if (given->config == NULL)
        return fault_set(fault, "name the nodes' configuration, with -c FILE");
    if (sub.len == 0 || sub.len > IDENTITY_SUB_MAX || !text_is_utf8(sub))
        return fault_set(fault, "say whom, as in --sub alice, in 1 to %d bytes of UTF-8",
                         IDENTITY_SUB_MAX);
    return !(given->lifts && given->issued_before != NULL) ||
           fault_set(fault, "--lift takes no --issued-before");
}

struct order_outcome {
    sem_t has_come;
    bool is_confirmed;
    struct refusal why;
};

static void take_outcome(void *context, const struct refusal *why)
{
    struct order_outcome *outcome = context;
    outcome->is_confirmed = why == NULL;
    if (why != NULL)
        outcome->why = *why;
    sem_post(&outcome->has_come);
}

static void ignore_change(void *context)
{
    (void)context;
}

/* The feed starts beside this, as in a node. That makes the stream if no node has done so yet, and
 * finds the cause of a failure. The order does not wait for the stream to be read. */
static bool send_order(struct brokers *brokers, const struct configured_feed *feed,
                       struct revocation_order order, struct fault *fault)
{
    struct broker_api *broker_api = brokers_api(brokers);
    struct order_outcome outcome = {0};
    struct feed_report report;
    int64_t until_ms = clock_now() + PATIENCE_MS;
    order.done = take_outcome;
    order.context = &outcome;
    sem_init(&outcome.has_come, 0, 0);
    for (;; nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL)) {
        feed_report(feed->feed, &report);
        broker_api->revoke(broker_api, feed->settings, &order);
        while (sem_wait(&outcome.has_come) != 0)
            continue;
        if (outcome.is_confirmed || report.state != FEED_STARTING || clock_now() >= until_ms)
            break;
    }
    sem_destroy(&outcome.has_come);
    return outcome.is_confirmed ||
           fault_set(fault, "the broker has not confirmed it: %s",
                     report.state == FEED_DOWN ? report.trouble : outcome.why.message);
}

static bool publish(const struct revoke_options *given, struct settings *settings,
                    struct fault *fault)
{
    if (settings->auth.revocations == NULL)
        return fault_set(fault, "%s has no revocations in its auth section", given->config);
    (void)signal(SIGPIPE, SIG_IGN);
    struct buffer key = {0};
    revocation_record_add_key(&key, slice_of(given->sub));
    struct revocation_order order = {.key = buffer_slice(&key),
                                     .lifts = given->lifts,
                                     .issued_before_s = given->issued_before_s};
    struct feed_set *feed_set = feed_set_new_for_revocations(settings);
    struct brokers *brokers = brokers_start(feed_set, ignore_change, NULL);
    bool is_sent = send_order(brokers, &feed_set->feeds[0], order, fault);
    brokers_free(brokers);
    refcount_release(&feed_set->refcount);
    buffer_free(&key);
    return is_sent;
}

static void report_success(const struct revoke_options *given)
{
    /* "now" includes the running second. After that second, a fresh token is accepted. */
    if (slice_is(slice_of(given->issued_before), "now"))
        while (time(NULL) < given->issued_before_s)
            nanosleep(&(struct timespec){.tv_nsec = RETRY_NS / 10}, NULL);
    if (given->lifts)
        (void)printf("%s is not revoked any more\n", given->sub);
    else if (given->issued_before != NULL)
        (void)printf("the tokens of %s that were issued before %jd are revoked\n", given->sub,
                     (intmax_t)given->issued_before_s);
    else
        (void)printf("%s is revoked\n", given->sub);
}

static bool run(const struct revoke_options *given, struct fault *fault)
{
    struct buffer error = {0};
    struct settings *settings = config_load(given->config, &error);
    bool is_done = settings != NULL ? publish(given, settings, fault)
                                    : fault_set(fault, "%s", buffer_text(&error));
    if (is_done)
        report_success(given);
    if (settings != NULL)
        refcount_release(&settings->refcount);
    buffer_free(&error);
    return is_done;
}

int revoke_command(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"sub", required_argument, NULL, 'u'},
        {"issued-before", required_argument, NULL, 'i'},
        {"lift", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static const struct command_syntax syntax = {.name = "revoke",
                                                 .help = help,
                                                 .options = options,
                                                 .take_option = take_option,
                                                 .check = check};
    struct revoke_options given = {.issued_before_s = NEVER};
    struct fault fault;
    int status = command_line_parse(&syntax, &given, argc, argv);
    if (status == GO_ON)
        status = run(&given, &fault) ? EXIT_SUCCESS : command_line_fail(&syntax, &fault);
    return status;
}
