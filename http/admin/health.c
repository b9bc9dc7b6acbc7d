/* /healthz and /readyz. A "no" here is an answer to a probe, so it is not counted as a refusal. */
#include "bridge/store/feed.h"
#include "http/admin/admin.h"

static void answer(struct request *request, unsigned status, const char *text)
{
    request_answer(request, status, TYPE_TEXT, slice_of(text));
}

void health_handle_alive(struct request *request)
{
    bool is_alive = server_is_alive(request->worker->server);
    answer(request, is_alive ? 200 : 503, is_alive ? "ok\n" : "a worker has stopped\n");
}

/* The cause may name hosts and users, so it is left to /api/feeds, which needs the token. */
static void answer_for_feed(struct request *request, struct slice name)
{
    const struct configured_feed *found = feed_set_find(request->worker->views.feed_set, name);
    if (found == NULL) {
        struct refusal why;
        refusal_set(&why, REFUSAL_UNKNOWN_FEED, "there is no feed \"%.*s\"", SLICE_ARGS(name));
        request_refuse(request, &why);
        return;
    }
    struct feed_report report;
    feed_report(found->feed, &report);
    if (report.state == FEED_UP)
        answer(request, 200, "ok\n");
    else
        answer(request, 503, report.state == FEED_DOWN ? "down; the log says why\n" : "starting\n");
}

void health_handle_ready(struct request *request)
{
    struct slice feed = request_parameter(request, "feed");
    if (request->worker->server->draining)
        answer(request, 503, "draining\n");
    else if (feed.data)
        answer_for_feed(request, feed);
    else if (!feed_set_has_started(request->worker->views.feed_set))
        answer(request, 503, "starting\n");
    else if (!feed_set_was_tried(request->worker->views.feed_set))
        answer(request, 503,
               "a broker has accepted no login yet, or its feeds are catching up; see the log\n");
    else if (!feed_set_knows_revocations(request->worker->views.feed_set))
        answer(request, 503, "the list of revocations has not been read; the log says why\n");
    else
        answer(request, 200, "ok\n");
}
