#include "http/bayeux/outbox.h"

#include "bridge/util/text.h"
#include "http/bayeux/name.h"

#define SERVICE "/service"

static void answer_publish(struct outbox_item *item, const struct refusal *why, struct entry *reply)
{
    (void)reply;
    struct bayeux_session *session = CONTAINER_OF(item->outbox, struct bayeux_session, outbox);
    bayeux_session_answer(session, item->context, why);
    bayeux_session_wake(session);
}

void bayeux_outbox_open(struct bayeux_session *session)
{
    static const struct outbox_rule rules[] = {
        {BAYEUX_PUBLISHES_MAX, "publishes of this session await the broker", answer_publish},
        {OUTBOX_REQUESTS_MAX, "requests of this session await their replies", NULL}};
    outbox_init(&session->outbox, &session->client, rules);
}

static bool start(struct bayeux_session *session, struct bayeux_message *message,
                  struct refusal *why)
{
    struct slice channel = text_of_json(message->channel);
    bool is_request = bayeux_name_is_under(channel, SERVICE);
    size_t skipped = is_request ? strlen(SERVICE) : 0;
    struct bayeux_name name;
    if (!bayeux_name_parse((struct slice){channel.data + skipped, channel.len - skipped}, &name,
                           why))
        return false;
    if (name.has_wildcard || name.is_inexact)
        return refuse(why, REFUSAL_METHOD_NOT_ALLOWED,
                      "a message cannot be published to a wildcard, or to a word with a brace");
    struct publish_spec spec = {
        .topic = bayeux_name_topic(&name),
        .body = bayeux_message_text(message, "data"),
        .content_type = SLICE("application/json"),
        .reply_timeout_ms = is_request ? PUBLISH_REPLY_DEFAULT_MS : 0,
    };
    if (spec.body.data == NULL)
        return refuse(why, REFUSAL_BAD_REQUEST, "a publish needs data");

    /* A request's message is freed before the outcome comes, so the outcome's opening is kept. */
    struct buffer opening = {0};
    if (is_request)
        bayeux_reply_open(&opening, message);
    struct outbox_item *item = outbox_add(&session->outbox, &spec,
                                          (struct outbox_echo){.id = buffer_slice(&opening)}, why);
    buffer_free(&opening);
    if (item != NULL && is_request)
        bayeux_session_answer(session, message, NULL);
    else if (item != NULL)
        item->context = message;
    return item != NULL;
}

void bayeux_outbox_add(struct bayeux_session *session, struct bayeux_message *message)
{
    struct refusal why;
    if (!start(session, message, &why))
        bayeux_session_answer(session, message, &why);
}

/* An item's mark is the batch that its outcome went in, or 0. Every batch since its first mark has
 * held it. */
void bayeux_outbox_read(struct bayeux_session *session, struct output *out, size_t limit,
                        uint64_t batch)
{
    LIST_EACH (link, &session->outbox.finished) {
        struct outbox_item *item = CONTAINER_OF(link, struct outbox_item, link);
        if (item->mark != 0)
            continue;
        if (output_size(out) >= limit) {
            item->first_mark = 0;
            continue;
        }
        item->mark = batch;
        if (item->first_mark == 0)
            item->first_mark = batch;
        outbox_check_reply(item);
        buffer_add(&out->bytes, item->echo.id);
        if (item->failure != NULL) {
            bayeux_reply_close(&out->bytes, &(struct bayeux_reply){.why = item->failure}, NULL);
        } else {
            buffer_add_text(&out->bytes, "\"successful\":true");
            bayeux_add_payload(out, item->reply);
        }
    }
}

void bayeux_outbox_drop_received(struct bayeux_session *session, uint64_t batch)
{
    LIST_EACH (link, &session->outbox.finished) {
        struct outbox_item *item = CONTAINER_OF(link, struct outbox_item, link);
        if (item->first_mark != 0 && item->first_mark <= batch)
            outbox_remove(item);
    }
}

void bayeux_outbox_acknowledge(struct bayeux_session *session, uint64_t received)
{
    LIST_EACH (link, &session->outbox.finished) {
        struct outbox_item *item = CONTAINER_OF(link, struct outbox_item, link);
        if (item->mark > received)
            item->mark = 0;
        else if (item->mark != 0)
            outbox_remove(item);
    }
}
