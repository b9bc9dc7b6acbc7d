/* GET /history answers with one page of a feed's history. A long search takes several turns of the
 * event loop, during which the request is held. */
#include "bridge/subscription/cursor.h"
#include "bridge/subscription/page.h"
#include "bridge/util/memory.h"
#include "http/client/query.h"
#include "http/client/reader.h"
#include "http/native/handlers.h"
#include "http/worker/memory_budget.h"

enum {
    LIMIT_DEFAULT = 50,
    LIMIT_MAX = 1000,
    PAGE_BYTES = 2 << 20,
    EXAMINED_MAX = 1000000,
    WAIT_MS = 5000, /* for a feed that is starting, or for the broker to confirm `before` */
};

struct page_request {
    struct client client;
    struct reader reader;
    struct request *request;
    struct task task;
    struct timer timer;
    struct page page;
};

static void end(struct page_request *asked, enum close_reason reason)
{
    page_free(&asked->page);
    reader_close(&asked->reader);
    task_cancel(&asked->task);
    timer_set(&asked->client.worker->loop, &asked->timer, NEVER);
    client_close(&asked->client, reason);
    free(asked);
}

static void abandon(void *asked)
{
    end(asked, CLOSE_PEER_GONE);
}

static void fail(struct page_request *asked, const struct refusal *why)
{
    request_refuse(asked->request, why);
    end(asked, CLOSE_DENIED);
}

static void try_to_answer(struct page_request *asked)
{
    static const struct refusal gone = {
        REFUSAL_GONE, "before is from a history that this feed no longer has, or from another "
                      "node's queue feed; ask again without it"};
    static const struct refusal starting = {
        REFUSAL_UNAVAILABLE, "the feed is starting or cannot reach its broker; try again shortly"};
    static const struct refusal dismissed = {REFUSAL_UNAVAILABLE,
                                             "this node has ended the request; try again shortly"};
    if (asked->client.dismissed || asked->reader.end_reason != NULL) {
        fail(asked, asked->reader.end_reason != NULL ? asked->reader.end_reason : &dismissed);
        return;
    }
    struct worker *worker = asked->client.worker;
    int64_t deadline_ms = asked->client.since_ms + WAIT_MS;
    enum page_state state = page_search(&asked->page, asked->reader.subscription);
    if (state == PAGE_DONE) {
        page_add_json(&asked->page, asked->reader.subscription, &worker->scratch);
        if (asked->reader.compresses)
            output_allow_compression(&worker->scratch, 0);
        request_answer_output(asked->request, 200, TYPE_JSON, &worker->scratch);
        end(asked, CLOSE_DONE);
    } else if (state == PAGE_GONE) {
        fail(asked, &gone);
    } else if (state == PAGE_SEARCHING) {
        request_hold(asked->request, abandon, asked);
        task_schedule(&worker->loop, &asked->task);
    } else if (worker->loop.now_ms < deadline_ms) {
        request_hold(asked->request, abandon, asked);
        timer_set(&worker->loop, &asked->timer, deadline_ms);
    } else {
        fail(asked, &starting);
    }
}

static void run(struct task *task)
{
    try_to_answer(CONTAINER_OF(task, struct page_request, task));
}

static void wake(struct client *client)
{
    task_schedule(&client->worker->loop, &CONTAINER_OF(client, struct page_request, client)->task);
}

static void time_out(struct timer *timer)
{
    wake(&CONTAINER_OF(timer, struct page_request, timer)->client);
}

static void dismiss(struct client *client, enum close_reason reason)
{
    (void)reason;
    wake(client);
}

static const struct client_kind kind = {
    .transport = TRANSPORT_POLL, .wake = wake, .dismiss = dismiss};

struct parameters {
    struct query query;
    uint64_t limit;
    struct refusal *why;
};

static bool add_parameter(const char *name, struct slice value, void *context)
{
    struct parameters *parameters = context;
    if (strcmp(name, "topic") == 0 || strcmp(name, "where") == 0)
        return query_add(&parameters->query, name, value, parameters->why);
    static const char *const for_subscriptions[] = {"since", "recent", "snapshot", "latest",
                                                    "cursor"};
    for (size_t i = 0; i < COUNT_OF(for_subscriptions); i++)
        if (strcmp(name, for_subscriptions[i]) == 0)
            return refuse(parameters->why, REFUSAL_BAD_REQUEST,
                          "%s is for subscriptions; /history takes topic, where, limit and before",
                          name);
    if (strcmp(name, "before") == 0)
        parameters->query.spec.cursor = value;
    if (strcmp(name, "limit") != 0)
        return true;
    return (slice_to_number(value, 10, &parameters->limit) && parameters->limit > 0 &&
            parameters->limit <= LIMIT_MAX) ||
           refuse(parameters->why, REFUSAL_BAD_REQUEST,
                  "limit must be a whole number from 1 to %d, as in limit=%d", LIMIT_MAX,
                  LIMIT_DEFAULT);
}

static bool check_spec(const struct subscription_spec *spec, struct refusal *why)
{
    struct slice feed = spec->topics[0].feed;
    for (size_t i = 1; i < spec->topic_count; i++)
        if (!slice_equal(spec->topics[i].feed, feed))
            return refuse(
                why, REFUSAL_BAD_REQUEST,
                "/history reads one feed at a time; ask for each in a request of its own");
    struct position position;
    return spec->cursor.len == 0 ||
           (cursor_find_position(spec->cursor, feed, &position) && position.has_offset) ||
           refuse(why, REFUSAL_BAD_REQUEST,
                  "before must be the `before` of an earlier page of this feed, as in "
                  "before=%.*s.5d1c9e07a3b2.2f; leave it out for the newest page",
                  SLICE_ARGS(feed));
}

void history_handle(struct request *request)
{
    struct refusal why;
    struct parameters parameters = {.limit = LIMIT_DEFAULT, .why = &why};
    const struct subscription_spec *spec = &parameters.query.spec;
    struct page_request *asked = memory_zeroed(sizeof *asked);
    client_open(&asked->client, &kind, request);
    bool is_open = request_each_parameter(request, add_parameter, &parameters) &&
                   query_check(&parameters.query, &why) && check_spec(spec, &why) &&
                   reader_open(&asked->reader, &asked->client, spec, 0, &why);
    query_free(&parameters.query);
    if (!is_open) {
        client_refuse(&asked->client, request, &why);
        free(asked);
        return;
    }
    asked->request = request;
    asked->timer.fire = time_out;
    task_init(&asked->task, run);
    asked->page = (struct page){
        .count_max = parameters.limit,
        .bytes_max = memory_budget_batch(request->worker, &asked->client.holder, PAGE_BYTES),
        .examined_max = EXAMINED_MAX,
    };
    try_to_answer(asked);
}
