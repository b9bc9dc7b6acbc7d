#include "http/stomp/send.h"

#include "bridge/util/text.h"
#include "http/stomp/destination.h"
#include "http/stomp/message.h"

static json_t *listed_headers(const struct stomp_frame *frame, const struct feed_settings *feed)
{
    json_t *headers = json_object();
    for (size_t i = 0; i < feed->headers.count; i++) {
        const char *name = feed->headers.items[i];
        struct slice value = stomp_frame_header(frame, name);
        if (value.data != NULL && !slice_lists(SLICE("destination,receipt,content-length"), name))
            json_object_set_new(headers, name, text_to_json(value));
    }
    return headers;
}

bool stomp_send(struct stomp_session *session, const struct stomp_frame *frame, struct refusal *why)
{
    struct outbox_echo echo = {.id = stomp_frame_header(frame, "receipt"),
                               .reply_to = stomp_frame_header(frame, "reply-to"),
                               .correlation_id = stomp_frame_header(frame, "correlation-id")};
    struct stomp_destination destination;
    if (!stomp_destination_parse(session->base.client.worker->views.feed_set,
                                 stomp_frame_header(frame, "destination"), true, &destination, why))
        return false;
    if (echo.reply_to.data != NULL && !stomp_destination_is_temp_queue(echo.reply_to))
        return refuse(why, REFUSAL_BAD_REQUEST, "reply-to is offered only as /temp-queue/NAME");

    struct publish_spec spec = {
        .topic = destination_topic(&destination.topic),
        .body = frame->body,
        .content_type = stomp_frame_header(frame, "content-type"),
        .correlation_id = echo.correlation_id,
        .headers = listed_headers(frame, destination.feed),
        .reply_timeout_ms = echo.reply_to.data != NULL ? PUBLISH_REPLY_DEFAULT_MS : 0,
    };
    struct outbox_item *item = outbox_add(&session->outbox, &spec, echo, why);
    json_decref(spec.headers);
    if (item != NULL)
        item->mark = destination.feed->mode;
    return item != NULL;
}

/* A message to a topic that nobody has bound is no error, unless the client asked what became of
 * it. */
static bool is_harmless(const struct outbox_item *failed)
{
    return failed->failure->code == REFUSAL_UNROUTABLE && failed->mark != FEED_WORK &&
           failed->echo.id.data == NULL && failed->kind == OUTBOX_PUBLISH;
}

static void add_reply(struct stomp_session *session, struct output *out,
                      const struct outbox_item *item)
{
    struct slice queue = item->echo.reply_to;
    struct stomp_envelope envelope = {.version = session->version};
    stomp_envelope_fill(&envelope, queue, queue, queue);
    struct event event = {.entry = item->reply, .tag = ++session->replies};
    stomp_message_add_reply(out, session->base.carrier, &envelope, &event,
                            item->echo.correlation_id);
    buffer_free(&envelope.bytes);
}

bool stomp_sends_fill(struct stomp_session *session, struct output *out, size_t limit)
{
    LIST_EACH (link, &session->outbox.finished) {
        if (output_size(out) >= limit)
            return true;
        struct outbox_item *item = CONTAINER_OF(link, struct outbox_item, link);
        outbox_check_reply(item);
        struct stomp_about about = {.receipt = item->echo.id};
        if (item->failure != NULL && !is_harmless(item)) {
            stomp_refuse(session, item->failure, about);
            return false;
        }
        if (item->failure != NULL)
            client_log_refusal(&session->base.client, item->failure);
        if (about.receipt.data != NULL)
            stomp_add_receipt(session, out, about);
        if (item->reply != NULL)
            add_reply(session, out, item);
        outbox_remove(item);
    }
    return false;
}
