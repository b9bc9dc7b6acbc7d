/* GET /events: Server-Sent Events. Every event has the whole cursor as its id, since the browser
 * may lose the connection after any of them. */
#include "http/routes.h"
#include "http/streamed.h"

static void write_event(struct writer *writer, const struct event *event)
{
    struct buffer *bytes = &writer->out->bytes;
    if (event->type != EVENT_MESSAGE) {
        buffer_add(bytes, SLICE("event: "));
        buffer_add_text(bytes, event_labels[event->type]);
        buffer_add_byte(bytes, '\n');
    }
    buffer_add(bytes, SLICE("id: "));
    subscription_add_cursor(event->subscription, bytes);
    buffer_add(bytes, SLICE("\ndata: "));
    event_add_json(writer->out, event, false);
    buffer_add(bytes, SLICE("\n\n"));
}

static bool write_events(const struct framing *framing, struct reader *reader, struct output *out,
                         size_t limit)
{
    (void)framing;
    return reader_read(
        reader,
        &(struct writer){.write = write_event, .out = out, .limit = limit, .shareable = true});
}

static const struct framing sse = {
    .transport = TRANSPORT_SSE, .type = TYPE_EVENTS, .write = write_events};

void sse_handle(struct request *request)
{
    struct buffer opening = {0};
    request_add_retry(&opening);
    streamed_start(request, &sse, buffer_slice(&opening),
                   slice_of(request_header(request, "Last-Event-ID")));
    buffer_free(&opening);
}
