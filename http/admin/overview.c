/* /api/feeds: the node and its feeds, with what looks wrong about each. */
#include "bridge/store/feed.h"
#include "bridge/util/text.h"
#include "config.h"
#include "http/admin/admin.h"

static const char *const state_labels[] = {
    [FEED_STARTING] = "starting", [FEED_UP] = "up", [FEED_DOWN] = "down"};

static json_t *age_or_null(int64_t then_ms, int64_t now_ms)
{
    return then_ms ? json_integer(then_ms < now_ms ? now_ms - then_ms : 0) : json_null();
}

static json_t *describe_strings(const struct strings *strings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < strings->count; i++)
        json_array_append_new(list, text_to_json(slice_of(strings->items[i])));
    return list;
}

static json_t *describe_counts(const char *const *labels, const counter *values, size_t count)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(counts, labels[i], json_integer((json_int_t)values[i]));
    return counts;
}

static const char *cause_of_silence(const struct feed_settings *settings)
{
    if (settings->mode == FEED_WORK)
        return "This node has had no message. Work waits in the broker until somebody subscribes.";
    if (settings->exchanges.count > 0)
        return "This node has had no message. Check that publishers use this exchange and virtual "
               "host, and routing keys that match bind.";
    if (settings->queue)
        return "This node has had no message. Check the bindings of the queue in the broker.";
    return "This node has had no message. Bind an exchange to this feed's own exchange.";
}

static void add_hint(json_t *hints, const char *code, const char *message)
{
    json_array_append_new(hints, json_pack("{ss ss}", "hint", code, "message", message));
}

static json_t *describe_hints(const struct configured_feed *feed, const struct feed_report *report)
{
    const struct feed_counters *counters = feed_counters(feed->feed);
    json_t *hints = json_array();
    if (report->state == FEED_UP && counters->messages_in == 0 && report->value_count == 0)
        add_hint(hints, "no_messages", cause_of_silence(feed->settings));
    if (counters->unbound)
        add_hint(hints, "unbound",
                 "Messages were dropped because their routing key matches no pattern of bind. "
                 "Widen bind, or remove the queue's other bindings. Clients' messages that "
                 "lacked a grant here count too, and the log names those.");
    if (counters->too_large)
        add_hint(hints, "too_large", "Messages lost their data because they exceed max_message.");
    if (counters->missing_words)
        add_hint(hints, "missing_word",
                 "Messages lacked a word of their key, which was left empty. Compare the last "
                 "example with the setting key.");
    if (counters->unreadable)
        add_hint(hints, "unreadable",
                 "Messages were neither JSON nor XML, or lacked the part that the setting data "
                 "names. Look at the last example.");
    if (counters->values_dropped)
        add_hint(hints, "values_dropped", "Snapshots lack some keys. Raise last_value_size.");
    if (report->is_partial)
        add_hint(hints, "partial", "Snapshots may lack keys, because this node missed messages.");
    return hints;
}

json_t *overview_describe_feed(const struct configured_feed *feed, int64_t now_ms)
{
    const struct feed_settings *settings = feed->settings;
    const struct feed_counters *counters = feed_counters(feed->feed);
    struct feed_report report;
    feed_report(feed->feed, &report);
    const struct {
        const char *name;
        json_t *value;
    } members[] = {
        {"name", json_string(settings->name)},
        {"mode", json_string(feed_mode_labels[settings->mode])},
        {"state", json_string(state_labels[report.state])},
        {"trouble", admin_text_or_null(report.state == FEED_DOWN ? report.trouble : NULL)},
        {"broker", admin_text_or_null(settings->broker->name)},
        {"exchange",
         admin_text_or_null(settings->exchanges.count == 1 ? settings->exchanges.items[0] : NULL)},
        {"exchanges", describe_strings(&settings->exchanges)},
        {"queue", admin_text_or_null(settings->queue)},
        {"bind", describe_strings(&settings->bind)},
        {"public", json_boolean(settings->is_public)},
        {"compress", json_boolean(settings->compress)},
        {"last_value", json_boolean(settings->last_value)},
        {"messages_in", json_integer((json_int_t)counters->messages_in)},
        {"messages_out", json_integer((json_int_t)counters->messages_out)},
        {"refilled", json_integer((json_int_t)counters->refilled)},
        {"unbound", json_integer((json_int_t)counters->unbound)},
        {"missing_words", json_integer((json_int_t)counters->missing_words)},
        {"unreadable", json_integer((json_int_t)counters->unreadable)},
        {"gaps", describe_counts(gap_labels, counters->gaps, GAP_REASON_COUNT)},
        {"history_messages", json_integer((json_int_t)report.history_messages)},
        {"history_bytes", json_integer((json_int_t)report.history_bytes)},
        {"last_values", json_integer((json_int_t)report.value_count)},
        {"oldest_age_ms", age_or_null(report.oldest_ms, now_ms)},
        {"newest_age_ms", age_or_null(report.newest_ms, now_ms)},
        {"newest_estimated", json_boolean(report.is_newest_refilled)},
        {"hints", describe_hints(feed, &report)},
    };
    json_t *description = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_object_set_new(description, members[i].name, members[i].value);
    return description;
}

void overview_handle(struct request *request)
{
    const struct worker *worker = request->worker;
    const struct feed_set *feed_set = worker->views.feed_set;
    json_t *feeds = json_array();
    for (size_t i = 0; i < feed_set->feed_count; i++)
        json_array_append_new(feeds,
                              overview_describe_feed(&feed_set->feeds[i], worker->loop.now_ms));
    struct loop_counters sums = {0};
    metrics_sum_workers(worker->server, &sums);
    json_t *clients = describe_counts(transport_labels, sums.clients, TRANSPORT_COUNT);
    json_t *compression =
        json_pack("{sI sI}", "bytes_before", (json_int_t)sums.compression.bytes_before,
                  "bytes_after", (json_int_t)sums.compression.bytes_after);
    admin_answer(request, json_pack("{ss sI sI sb so so so}", "version", PACKAGE_VERSION, "started",
                                    (json_int_t)worker->server->started_ms, "time",
                                    (json_int_t)worker->loop.now_ms, "draining",
                                    (int)worker->server->draining, "clients", clients,
                                    "compression", compression, "feeds", feeds));
}
