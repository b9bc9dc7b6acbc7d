#include "http/vertx/send.h"

#include "bridge/config/destination.h"
#include "bridge/util/text.h"

bool vertx_send(struct vertx_session *session, const struct vertx_frame *frame, struct refusal *why)
{
    struct mapped_topic mapped;
    if (!vertx_map_address(session, frame, &mapped, why))
        return false;
    struct publish_spec spec = {
        .topic = destination_topic(&mapped),
        .body = frame->body,
        .content_type = SLICE("application/json"),
        .headers = vertx_frame_message_headers(frame),
        .reply_timeout_ms = frame->reply_address.len > 0 ? PUBLISH_REPLY_DEFAULT_MS : 0,
    };
    struct outbox_echo echo = {.id = buffer_slice(&frame->address),
                               .reply_to = buffer_slice(&frame->reply_address)};
    struct outbox_item *item = outbox_add(&session->outbox, &spec, echo, why);
    json_decref(spec.headers);
    if (item != NULL)
        item->mark = frame->type;
    return item != NULL;
}

static void add_reply(struct vertx_session *session, struct output *out,
                      const struct outbox_item *item)
{
    struct entry *reply = item->reply;
    struct output_mark mark = output_mark(out);
    buffer_add_text(&out->bytes, "{\"type\":\"rec\",\"address\":");
    text_add_json_string(&out->bytes, item->echo.reply_to);
    buffer_add_text(&out->bytes, ",\"body\":");
    output_share(out, reply->data, &reply->refcount);
    buffer_add_text(&out->bytes, reply->is_base64 ? ",\"encoding\":\"base64\"}" : "}");
    session->base.carrier->frame(out, mark, true);
}

static void tell_outcome(struct vertx_session *session, struct output *out,
                         const struct outbox_item *item)
{
    struct vertx_about about = {.address = item->echo.id, .reply_address = item->echo.reply_to};

    /* A publish is for whoever listens, which may be nobody. */
    if (item->failure != NULL && item->failure->code == REFUSAL_UNROUTABLE &&
        item->mark == VERTX_PUBLISH)
        client_log_refusal(&session->base.client, item->failure);
    else if (item->failure != NULL)
        vertx_refuse(session, item->failure, about);
    else if (item->reply != NULL && item->reply->data.data == NULL)
        vertx_refuse(session, publish_reply_fault(item->reply), about);
    else if (item->reply != NULL)
        add_reply(session, out, item);
}

bool vertx_sends_fill(struct vertx_session *session, struct output *out, size_t limit)
{
    LIST_EACH (link, &session->outbox.finished) {
        if (output_size(out) >= limit)
            return true;
        struct outbox_item *item = CONTAINER_OF(link, struct outbox_item, link);
        outbox_check_reply(item);
        tell_outcome(session, out, item);
        outbox_remove(item);
    }
    return false;
}
