#include "http/stomp/subscribe.h"

#include "bridge/cursor.h"
#include "bridge/feed.h"
#include "bridge/memory.h"
#include "http/query.h"
#include "http/reader.h"
#include "http/stomp/answer.h"
#include "http/stomp/destination.h"
#include "http/stomp/message.h"
#include "http/work.h"

enum {
    READS_MAX = 64 /* in one fill */
};

enum ack_mode {
    ACK_AUTO,
    ACK_CLIENT, /* an ACK covers the earlier messages too */
    ACK_INDIVIDUAL,
};

struct stomp_subscription {
    struct reader reader;
    struct stomp_envelope envelope;
    uint64_t variant;  /* not 0 if it can share renderings */
    struct slice name; /* its id; in STOMP 1.0 without one, its destination */
    char *receipt;
    bool receipt_sent;
    enum ack_mode ack;
    uint64_t *held; /* on a work feed: the newest tags that are not settled, oldest first */
    unsigned held_count, prefetch;
};

struct frame_writer {
    struct writer writer;
    struct stomp_session *session;
    struct stomp_subscription *subscription;
    bool has_ended;
    enum close_reason reason;
};

static struct stomp_subscription *find(const struct stomp_session *session, struct slice name)
{
    LIST_EACH (link, &session->client.readers) {
        struct stomp_subscription *subscription =
            CONTAINER_OF(link, struct stomp_subscription, reader.link);
        if (slice_equal(subscription->name, name))
            return subscription;
    }
    return NULL;
}

static void subscription_close(struct stomp_subscription *subscription)
{
    reader_close(&subscription->reader);
    buffer_free(&subscription->envelope.bytes);
    free((char *)subscription->name.data);
    free(subscription->receipt);
    free(subscription->held);
    free(subscription);
}

static bool read_name(const struct stomp_session *session, const struct stomp_frame *frame,
                      struct slice *name, struct refusal *why)
{
    *name = stomp_frame_header(frame, "id");
    if (name->data == NULL && session->version == STOMP_1_0)
        *name = stomp_frame_header(frame, "destination");
    return name->data != NULL ||
           refuse(why, REFUSAL_BAD_REQUEST, "%.*s needs an id", SLICE_ARGS(frame->command));
}

/* What would give the subscription a queue of its own in the broker. */
static bool check_offered(const struct stomp_frame *frame, enum stomp_form form,
                          struct refusal *why)
{
    if (form == STOMP_FORM_QUEUE)
        return true;
    if (slice_is(stomp_frame_header(frame, "durable"), "true") ||
        slice_is(stomp_frame_header(frame, "persistent"), "true"))
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "durable subscriptions are not offered; resume with the cursor header");
    return stomp_frame_header(frame, "x-queue-name").data == NULL ||
           refuse(
               why, REFUSAL_BAD_REQUEST,
               "x-queue-name is not offered; share messages through a work feed, at /queue/NAME");
}

static bool read_ack(const struct stomp_frame *frame, struct stomp_subscription *subscription,
                     struct refusal *why)
{
    struct slice mode = stomp_frame_header(frame, "ack");
    if (slice_is(mode, "client"))
        subscription->ack = ACK_CLIENT;
    else if (slice_is(mode, "client-individual"))
        subscription->ack = ACK_INDIVIDUAL;
    else if (mode.data != NULL && !slice_is(mode, "auto"))
        return refuse(why, REFUSAL_BAD_REQUEST, "ack must be auto, client or client-individual");

    struct slice text = stomp_frame_header(frame, "prefetch-count");
    uint64_t count = WORK_PREFETCH_DEFAULT;
    if (text.data != NULL && !query_read_number("prefetch-count", text, &count, why))
        return false;
    subscription->prefetch =
        count == 0 || count > WORK_PREFETCH_MAX ? WORK_PREFETCH_MAX : (unsigned)count;
    return true;
}

static bool read_query(const struct stomp_frame *frame, struct query *query, struct refusal *why)
{
    static const char *const names[] = {"cursor", "snapshot", "recent", "latest"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct slice value = stomp_frame_header(frame, names[i]);
        if (value.data != NULL && !query_add(query, names[i], value, why))
            return false;
    }
    for (size_t i = 0; i < frame->header_count; i++)
        if (slice_is(frame->headers[i].name, "where") &&
            !query_add(query, "where", frame->headers[i].value, why))
            return false;
    return true;
}

/* A feed that has not caught up has no present to start from, and STOMP cannot say "not yet": the
 * client would think itself subscribed while messages passed. One with a cursor can safely wait. */
static bool check_started(const struct hub *hub, const struct subscription_spec *spec,
                          struct refusal *why)
{
    struct slice name = spec->topics[0].feed;
    struct feed *feed = hub_find(hub, name)->feed;
    struct place place;
    if (feed->settings->mode == FEED_WORK || !cursor_find_place(spec->cursor, name, &place) ||
        place.has_offset)
        return true;
    pthread_rwlock_rdlock(&feed->lock);
    bool caught_up = feed->caught_up;
    pthread_rwlock_unlock(&feed->lock);
    return caught_up ||
           refuse(why, REFUSAL_UNAVAILABLE,
                  "feed %.*s is starting or cannot reach its broker; connect again shortly",
                  SLICE_ARGS(name));
}

static bool open_reader(struct stomp_session *session, const struct stomp_frame *frame,
                        struct stomp_subscription *subscription, struct topic topic,
                        struct refusal *why)
{
    struct loop *loop = session->client.loop;
    struct query query = {.spec = {.topics = &topic, .topic_count = 1}};
    bool is_open = read_query(frame, &query, why);

    /* A client that resumes has its RECEIPT repeated, so that a quiet key's cursor stays fresh. */
    if (query.spec.cursor.data != NULL && stomp_frame_header(frame, "receipt").data != NULL)
        query.spec.heartbeat_ms = loop_settings(loop)->heartbeat_ms;
    is_open = is_open && reader_open(&subscription->reader, &session->client, &query.spec,
                                     subscription->prefetch, why);
    if (is_open && !check_started(loop->router.hub, &query.spec, why)) {
        reader_close(&subscription->reader);
        is_open = false;
    }
    query_free(&query);
    return is_open;
}

/* On one feed, this is all that an envelope depends on. It has room for ids up to "sub-999", so
 * that stompjs clients, which all count from "sub-0", share their frames. */
static uint64_t pack_variant(const struct stomp_envelope *envelope, enum stomp_form form,
                             struct slice id)
{
    if (id.data == NULL || id.len >= sizeof(uint64_t) || form == STOMP_FORM_QUEUE)
        return 0;
    uint64_t variant = 0;
    for (size_t i = 0; i < id.len; i++)
        variant = variant << 8 | (unsigned char)id.data[i];
    return variant << 8 | (unsigned)form << 4 | (unsigned)envelope->version << 2 |
           (unsigned)envelope->shows_ack << 1 | 1;
}

static void address(struct stomp_subscription *subscription, enum stomp_version version,
                    struct slice id, const struct stomp_destination *destination)
{
    enum stomp_form form = destination->form;
    subscription->envelope = (struct stomp_envelope){
        .version = version,
        .shows_key = form != STOMP_FORM_QUEUE,
        .trims_slash = form == STOMP_FORM_FEED || form == STOMP_FORM_EXCHANGE,
        .shows_ack = version == STOMP_1_2 && subscription->ack != ACK_AUTO,
    };
    struct buffer prefix = {0};
    stomp_destination_add_prefix(&prefix, destination);
    stomp_envelope_fill(&subscription->envelope, id, subscription->name, buffer_slice(&prefix));
    buffer_free(&prefix);
    subscription->variant = pack_variant(&subscription->envelope, form, id);
}

bool stomp_subscribe(struct stomp_session *session, const struct stomp_frame *frame,
                     struct refusal *why)
{
    struct slice name;
    struct stomp_destination destination;
    if (!read_name(session, frame, &name, why) ||
        !stomp_destination_parse(session->client.loop->router.hub,
                                 stomp_frame_header(frame, "destination"), false, &destination,
                                 why) ||
        !check_offered(frame, destination.form, why))
        return false;
    if (find(session, name) != NULL)
        return refuse(why, REFUSAL_BAD_REQUEST, "there is already a subscription \"%.*s\"",
                      SLICE_ARGS(name));

    struct stomp_subscription *subscription = memory_zeroed(sizeof *subscription);
    if (!read_ack(frame, subscription, why) ||
        !open_reader(session, frame, subscription, stomp_destination_topic(&destination), why)) {
        free(subscription);
        return false;
    }
    subscription->name = (struct slice){stomp_keep(name), name.len};
    subscription->receipt = stomp_keep(stomp_frame_header(frame, "receipt"));
    if (destination.form == STOMP_FORM_QUEUE && subscription->ack != ACK_INDIVIDUAL)
        subscription->held = memory_zeroed(subscription->prefetch * sizeof *subscription->held);
    address(subscription, session->version, stomp_frame_header(frame, "id"), &destination);
    reader_wake(&subscription->reader);
    return true;
}

/* As in Web-STOMP, an unknown id does not end the session: stompjs programs often unsubscribe
 * from what they had before a reconnect. */
bool stomp_unsubscribe(struct stomp_session *session, const struct stomp_frame *frame,
                       struct refusal *why)
{
    struct slice name;
    if (!read_name(session, frame, &name, why))
        return false;
    struct stomp_subscription *subscription = find(session, name);
    if (subscription != NULL) {
        if (!subscription->receipt_sent)
            stomp_send_receipt(session, slice_of(subscription->receipt));
        subscription_close(subscription);
    }
    stomp_send_receipt(session, stomp_frame_header(frame, "receipt"));
    return true;
}

static void drop_held(struct stomp_subscription *subscription, unsigned count)
{
    subscription->held_count -= count;
    memmove(subscription->held, subscription->held + count,
            subscription->held_count * sizeof *subscription->held);
}

static void hold(struct stomp_subscription *subscription, uint64_t tag)
{
    /* One more than prefetch means that the oldest has timed out. */
    if (subscription->held_count == subscription->prefetch)
        drop_held(subscription, 1);
    subscription->held[subscription->held_count++] = tag;
}

static void settle_held(struct stomp_subscription *subscription, unsigned count,
                        enum settlement how)
{
    for (unsigned i = 0; i < count; i++)
        reader_settle(&subscription->reader, subscription->held[i], how);
    drop_held(subscription, count);
}

static void settle(struct stomp_subscription *subscription, uint64_t tag, enum settlement how)
{
    if (subscription->held == NULL) {
        reader_settle(&subscription->reader, tag, how);
        return;
    }
    for (unsigned i = 0; i < subscription->held_count; i++)
        if (subscription->held[i] == tag)
            settle_held(subscription, i + 1, how);
}

/* NULL unless it names a message of one of the session's work feeds. */
static struct stomp_subscription *find_worker(const struct stomp_session *session,
                                              struct slice message_id, uint64_t *tag)
{
    size_t separator_len = sizeof STOMP_ID_SEPARATOR - 1;
    const char *last = memrchr(message_id.data, STOMP_ID_SEPARATOR[0], message_id.len);
    size_t tag_at = last != NULL ? (size_t)(last + 1 - message_id.data) : 0;
    if (tag_at < separator_len ||
        !slice_to_number((struct slice){message_id.data + tag_at, message_id.len - tag_at}, 16,
                         tag))
        return NULL;
    struct stomp_subscription *subscription =
        find(session, (struct slice){message_id.data, tag_at - separator_len});
    return subscription != NULL && subscription->reader.work != NULL ? subscription : NULL;
}

/* A message that is no longer held has gone to another worker, which is no fault of this one. */
bool stomp_settle(struct stomp_session *session, const struct stomp_frame *frame,
                  struct refusal *why)
{
    struct slice id = stomp_frame_header(frame, "id");
    if (id.data == NULL || session->version != STOMP_1_2)
        id = stomp_frame_header(frame, "message-id");
    if (id.data == NULL)
        return refuse(why, REFUSAL_BAD_REQUEST, "%.*s needs %s", SLICE_ARGS(frame->command),
                      session->version == STOMP_1_2 ? "an id, which is the MESSAGE's ack header"
                                                    : "a message-id");
    enum settlement how = SETTLE_DONE;
    if (slice_is(frame->command, "NACK"))
        how = slice_is(stomp_frame_header(frame, "requeue"), "false") ? SETTLE_REJECT
                                                                      : SETTLE_GIVE_BACK;
    uint64_t tag;
    struct stomp_subscription *subscription = find_worker(session, id, &tag);
    if (subscription != NULL)
        settle(subscription, tag, how);
    stomp_send_receipt(session, stomp_frame_header(frame, "receipt"));
    return true;
}

static void write_ending(struct frame_writer *frames, const struct event *event,
                         struct stomp_about about)
{
    struct output *out = frames->writer.out;
    frames->has_ended = true;
    frames->writer.limit = 0;
    frames->reason = event->type == EVENT_GAP ? CLOSE_GAP : CLOSE_DENIED;
    about.subscription = frames->subscription->name;
    if (event->type == EVENT_CLOSED) {
        stomp_add_error(frames->session, out, refusal_label(event->why->code), event->why->message,
                        about);
        return;
    }
    struct buffer message = {0};
    buffer_printf(&message, "gap (%s) in feed %s; messages may have been missed",
                  gap_labels[event->reason], event->feed->name);
    stomp_add_error(frames->session, out, "gap", buffer_text(&message), about);
    buffer_free(&message);
}

static void write_notice(struct frame_writer *frames, const struct event *event)
{
    struct stomp_subscription *subscription = frames->subscription;
    struct stomp_about about = {0};
    struct buffer cursor = {0};
    if (event->subscription != NULL) {
        subscription_add_cursor(event->subscription, &cursor);
        about.cursor = buffer_slice(&cursor);
    }
    if (!subscription->receipt_sent)
        about.receipt = slice_of(subscription->receipt);

    if (event->type == EVENT_GAP || event->type == EVENT_CLOSED) {
        write_ending(frames, event, about);
    } else if (event->type == (subscription->receipt_sent ? EVENT_HEARTBEAT : EVENT_READY) &&
               subscription->receipt != NULL) {
        subscription->receipt_sent = true;
        about.receipt = slice_of(subscription->receipt);
        stomp_add_receipt(frames->session, frames->writer.out, about);
    }
    buffer_free(&cursor);
}

static void write_event(struct writer *writer, const struct event *event)
{
    struct frame_writer *frames = CONTAINER_OF(writer, struct frame_writer, writer);
    struct stomp_subscription *subscription = frames->subscription;
    if (frames->has_ended)
        return;
    if (event->type != EVENT_MESSAGE) {
        write_notice(frames, event);
        return;
    }
    struct output_mark mark = output_mark(writer->out);
    bool is_text = stomp_message_add(writer->out, &subscription->envelope, event);
    frames->session->host->wrap(writer->out, mark, is_text);
    if (subscription->held != NULL)
        hold(subscription, event->tag);
}

bool stomp_subscriptions_fill(struct stomp_session *session, struct output *out, size_t limit)
{
    for (int reads = 0; reads < READS_MAX && output_size(out) < limit; reads++) {
        struct reader *reader = reader_next_owed(&session->client);
        if (reader == NULL)
            break;
        struct stomp_subscription *subscription =
            CONTAINER_OF(reader, struct stomp_subscription, reader);
        struct frame_writer frames = {
            .writer = {.write = write_event,
                       .out = out,
                       .limit = limit,
                       .shareable = subscription->variant != 0,
                       .variant = subscription->variant},
            .session = session,
            .subscription = subscription,
        };
        reader_read(reader, &frames.writer);
        if (frames.has_ended) {
            stomp_end(session, frames.reason);
            return false;
        }
        if (subscription->ack == ACK_AUTO && subscription->held != NULL)
            settle_held(subscription, subscription->held_count, SETTLE_DONE);
    }
    return reader_next_owed(&session->client) != NULL;
}

void stomp_subscriptions_close(struct stomp_session *session)
{
    LIST_EACH (link, &session->client.readers)
        subscription_close(CONTAINER_OF(link, struct stomp_subscription, reader.link));
}
