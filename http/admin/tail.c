/* /api/tail and /api/messages: follow any topic, with every grant. The first is the public /stream.
 * The second describes each message, and gives its JSON as text so that no parser rounds it. */
#include "bridge/util/text.h"
#include "http/admin/admin.h"
#include "http/native/handlers.h"
#include "http/native/long_response.h"

static const char *form_of(const struct entry *entry)
{
    if (entry->data.data == NULL)
        return entry->too_large ? "too_large" : "unreadable";
    if (entry->is_removal)
        return "removal";
    if (entry->is_base64)
        return "binary";
    return entry->is_text ? "text" : "json";
}

json_t *tail_describe_message(const struct feed_settings *feed, const struct entry *entry)
{
    struct example example = example_of(entry);
    struct slice body = entry_slice(entry, entry->published_body);
    return json_pack("{ss so sI sb ss so so so so}", "feed", feed->name, "key",
                     text_to_json(entry->key), "time", (json_int_t)entry->arrived_ms, "estimated",
                     entry->is_refilled, "form", form_of(entry), "size",
                     body.data != NULL ? json_integer((json_int_t)body.len) : json_null(), "data",
                     entry->data.data != NULL ? text_to_json(entry->data) : json_null(), "event",
                     text_to_json(entry->json), "raw", examples_describe_raw(feed, &example));
}

static void write_event(struct writer *writer, const struct event *event)
{
    if (event->type != EVENT_MESSAGE) {
        event_add_json(writer->out, event, false);
        return;
    }
    json_t *description = tail_describe_message(event->feed, event->entry);
    text_add_json(&writer->out->bytes, description);
    json_decref(description);
}

static bool write_line(const struct framing *framing, struct reader *reader, struct output *out,
                       size_t limit)
{
    (void)framing;
    struct output_mark mark = output_mark(out);
    struct writer writer = {.write = write_event, .out = out, .limit = limit, .separator = ','};
    buffer_add_text(&out->bytes, "{\"events\":[");
    bool has_more = reader_read(reader, &writer);
    buffer_add_text(&out->bytes, "],\"cursor\":\"");
    reader_add_cursor(reader, &out->bytes);
    buffer_add_text(&out->bytes, "\"}\n");
    if (writer.events == 0)
        output_rewind(out, mark);
    return has_more;
}

void tail_handle(struct request *request)
{
    request->login = login_for_admin(request->worker);
    stream_handle(request);
}

void tail_handle_described(struct request *request)
{
    static const struct framing described = {
        .transport = TRANSPORT_STREAM,
        .type = "application/x-ndjson; charset=utf-8",
        .write = write_line,
    };
    request->login = login_for_admin(request->worker);
    long_response_start(request, &described, SLICE(""), SLICE(""));
}
