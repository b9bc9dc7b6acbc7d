#include "http/bayeux/delivery.h"

#include <stdio.h>

#include "http/bayeux/browsers.h"
#include "http/bayeux/outbox.h"
#include "http/worker/memory_budget.h"

enum {
    /* Clients give a connect 30 s, its download included. */
    BATCH_BYTES = 128 << 10,
    /* A session's expiry leaves time to download the last batch at this rate. */
    SLOW_BYTES_EACH_MS = 2,
    /* A socket is asked to confirm its events at most this often, since each time costs a read. */
    CONFIRM_INTERVAL_MS = 2000,
};

/* ---- What the client has received ---- */

static void send_again(struct bayeux_session *session, uint64_t received)
{
    session->delivery.is_rewound = true;
    if (session->ending == NULL)
        bayeux_channels_seek(&session->channels, buffer_slice(&session->delivery.start));
    bayeux_outbox_acknowledge(session, received);
}

/* Records that the client has this batch and no later one. */
static void acknowledge(struct bayeux_session *session, uint64_t received)
{
    struct bayeux_delivery *delivery = &session->delivery;
    if (received > delivery->acknowledged && received <= delivery->forgotten) {
        static const struct bayeux_ending lost_position = {
            .gap = "410:gap:The session has lost its position among repeated connects"};
        bayeux_session_end(session, &lost_position, CLOSE_GAP);
    }
    delivery->acknowledged = received > delivery->acknowledged ? received : delivery->acknowledged;
    for (size_t i = 0; i < COUNT_OF(delivery->ends); i++) {
        struct bayeux_batch_end *end = &delivery->ends[i];
        if (end->batch == received && received > 0) {
            struct buffer older = delivery->start;
            delivery->start = end->cursor;
            end->cursor = older;
        }
        if (end->batch <= received)
            end->batch = 0;
    }
    if (received < delivery->in_flight) {
        send_again(session, received);
        return;
    }
    if (delivery->in_flight > 0 && delivery->is_rewound)
        send_again(session, received);
    delivery->in_flight = 0;
    bayeux_outbox_acknowledge(session, received);
}

static void postpone_expiry(struct bayeux_session *session, size_t bytes)
{
    session->expires_ms =
        bayeux_session_now(session) + BAYEUX_EXPIRY_MS + (int64_t)(bytes / SLOW_BYTES_EACH_MS);
}

static void resend_last_batch(struct bayeux_session *session)
{
    struct bayeux_delivery *delivery = &session->delivery;
    send_again(session, delivery->in_flight - 1);
    if (!delivery->uses_ack)
        delivery->in_flight = 0;
}

/* A socket has taken the last batch, so the next may follow before the client confirms it. */
static void note_written(struct bayeux_session *session)
{
    session->delivery.unconfirmed.batch = session->delivery.in_flight;
    acknowledge(session, session->delivery.in_flight);
}

static void returned(struct outbound *outbound)
{
    struct bayeux_session *session = outbound->context;
    if (session == NULL)
        return;
    struct bayeux_delivery *delivery = &session->delivery;
    delivery->outbound = NULL;
    if (!outbound->claimed)
        resend_last_batch(session);
    else if (outbound->path->is_socket && !delivery->uses_ack)
        note_written(session);
    if (!outbound->claimed || bayeux_events_are_owed(&session->channels) ||
        session->outbox.counts[OUTBOX_REQUEST] > 0)
        bayeux_session_wake(session);
}

/* Tries to cancel a batch that is still on its way to the client's previous carrier. True if it
 * will not be sent. */
static bool cancel_outbound(struct bayeux_session *session)
{
    struct bayeux_delivery *delivery = &session->delivery;
    struct outbound *outbound = delivery->outbound;
    if (outbound == NULL)
        return false;
    delivery->outbound = NULL;
    outbound->context = NULL;
    if (outbound_claim(outbound))
        return true;
    if (outbound->path->is_socket && !delivery->uses_ack)
        note_written(session);
    return false;
}

static void end_with_possible_loss(struct bayeux_session *session)
{
    static const struct bayeux_ending possible_loss = {
        .gap = "410:gap:The connection dropped while messages were on their way"};
    bayeux_session_end(session, &possible_loss, CLOSE_GAP);
}

/* The client has left a socket whose last events it never confirmed. */
static void recover_unconfirmed(struct bayeux_session *session, enum bayeux_previous_reply reply)
{
    struct bayeux_unconfirmed *unconfirmed = &session->delivery.unconfirmed;
    unconfirmed->batch = 0;
    if (reply != BAYEUX_REPLY_LOST || !unconfirmed->can_resend)
        end_with_possible_loss(session);
    else if (session->ending == NULL)
        bayeux_channels_seek(&session->channels, buffer_slice(&unconfirmed->start));
}

static void learn_from_other_path(struct bayeux_session *session,
                                  const struct bayeux_message *connect,
                                  enum bayeux_previous_reply reply)
{
    struct bayeux_delivery *delivery = &session->delivery;
    bool is_unsent = cancel_outbound(session);
    if (delivery->uses_ack && connect->has_ack) {
        uint64_t received = delivery->batch;
        if (connect->ack < (double)delivery->batch)
            received = connect->ack > 0 ? (uint64_t)connect->ack : 0;
        bayeux_outbox_drop_received(session, received);
        acknowledge(session, received);
        return;
    }
    if (delivery->in_flight > 0 && !is_unsent && reply == BAYEUX_REPLY_ASSUMED)
        delivery->has_assumed_arrival = true;
    if (delivery->in_flight > 0 && (is_unsent || reply == BAYEUX_REPLY_LOST))
        resend_last_batch(session);
    else if (delivery->in_flight > 0 && reply == BAYEUX_REPLY_UNKNOWN)
        end_with_possible_loss(session);
    else
        acknowledge(session, delivery->batch);
    if (delivery->unconfirmed.batch > 0)
        recover_unconfirmed(session, reply);
}

/* Call it while the previous connect is still held, if it is. */
static void learn_from(struct bayeux_session *session, const struct bayeux_message *connect)
{
    struct bayeux_delivery *delivery = &session->delivery;
    struct bayeux_unconfirmed *unconfirmed = &delivery->unconfirmed;
    enum bayeux_previous_reply reply = bayeux_retries_note_connect(&delivery->retries, connect);
    if (connect->call->path != delivery->socket)
        learn_from_other_path(session, connect, reply);
    else if (delivery->connect == NULL && unconfirmed->batch <= unconfirmed->answered)
        unconfirmed->batch = 0;
    unconfirmed->can_resend = false;

    /* Its repeated id was a retry after all. */
    if (delivery->has_assumed_arrival && delivery->retries.connect_ids_differ)
        end_with_possible_loss(session);
    if (delivery->retries.was_misled && !delivery->uses_ack)
        end_with_possible_loss(session);
}

/* ---- Holding a connect ---- */

static void set_socket(struct bayeux_delivery *delivery, struct return_path *socket)
{
    if (socket != NULL)
        refcount_retain(&socket->refcount);
    if (delivery->socket != NULL)
        refcount_release(&delivery->socket->refcount);
    delivery->socket = socket;
}

static struct bayeux_message *take_connect(struct bayeux_session *session)
{
    struct bayeux_message *connect = session->delivery.connect;
    session->delivery.connect = NULL;
    bayeux_browser_release(connect->call->path);
    if (session->expires_ms < bayeux_session_now(session) + BAYEUX_EXPIRY_MS)
        postpone_expiry(session, 0);
    return connect;
}

void bayeux_delivery_release(struct bayeux_session *session, const struct bayeux_reply *reply)
{
    if (session->delivery.connect != NULL)
        bayeux_answer(take_connect(session), reply);
}

static int64_t hold_of(const struct bayeux_delivery *delivery, const struct bayeux_message *connect)
{
    double wish_ms = connect->timeout_ms;
    bool is_shared = !connect->call->path->is_socket && connect->call->count > 1;
    if (!delivery->has_connected || is_shared || wish_ms <= 0)
        return 0;
    return wish_ms < BAYEUX_HOLD_MS ? (int64_t)wish_ms : BAYEUX_HOLD_MS;
}

void bayeux_delivery_connect(struct bayeux_session *session, struct bayeux_message *message)
{
    struct bayeux_delivery *delivery = &session->delivery;
    struct return_path *path = message->call->path;
    if (!delivery->uses_ack && bayeux_retries_note_overtaken(&delivery->retries, message)) {
        bayeux_answer(message, &(struct bayeux_reply){.advice = BAYEUX_RETRY});
        return;
    }
    learn_from(session, message);
    bayeux_delivery_release(session, &(struct bayeux_reply){.advice = BAYEUX_RETRY});
    set_socket(delivery, path->is_socket && !delivery->uses_ack ? path : NULL);

    int64_t hold_ms = hold_of(delivery, message);
    delivery->is_extra_tab = hold_ms > 0 && !bayeux_browser_hold(path);
    delivery->connect = message;
    delivery->connect_due_ms = bayeux_session_now(session) + (delivery->is_extra_tab ? 0 : hold_ms);
    delivery->has_connected = true;
}

/* ---- Sending ---- */

/* Connects that the client has abandoned may arrive late and in any order. Each gets a batch, and
 * the client may acknowledge any one of them. */
static void note_end(struct bayeux_session *session)
{
    struct bayeux_delivery *delivery = &session->delivery;
    struct bayeux_batch_end *oldest = delivery->ends;
    for (size_t i = 1; i < COUNT_OF(delivery->ends); i++)
        if (delivery->ends[i].batch < oldest->batch)
            oldest = &delivery->ends[i];
    if (oldest->batch > 0)
        delivery->forgotten = oldest->batch;
    oldest->batch = delivery->batch;
    bayeux_channels_get_cursor(&session->channels, &oldest->cursor);
}

/* The outcomes of requests are freed once they are written, so they cannot be sent again. */
static void note_unconfirmed(struct bayeux_delivery *delivery, bool is_with_reply,
                             bool has_outcomes)
{
    struct bayeux_unconfirmed *unconfirmed = &delivery->unconfirmed;
    if (unconfirmed->batch == 0) {
        unconfirmed->can_resend = is_with_reply || delivery->connect == NULL;
        unconfirmed->start.len = 0;
        buffer_add(&unconfirmed->start, buffer_slice(&delivery->start));
    }
    if (has_outcomes)
        unconfirmed->can_resend = false;
}

/* Appends the next batch; false if there is nothing for one. */
static bool read_batch(struct bayeux_session *session, struct output *out, bool is_with_reply)
{
    struct bayeux_delivery *delivery = &session->delivery;
    struct bayeux_channels *channels = &session->channels;
    size_t before = output_size(out);
    size_t room = memory_budget_batch(session->client.worker, &session->client.holder, BATCH_BYTES);
    if (delivery->outbound != NULL || session->ending != NULL)
        return false;
    if (delivery->in_flight == 0)
        bayeux_channels_get_cursor(channels, &delivery->start);
    bayeux_outbox_read(session, out, before + room / 2, delivery->batch + 1);
    bool has_outcomes = output_size(out) > before;
    struct bayeux_ending ending;
    if (!bayeux_events_read(channels, out, before + room, &ending))
        bayeux_session_end(session, &ending, bayeux_ending_reason(&ending));
    if (output_size(out) == before) {
        /* A read is bounded, and may have found nothing so far. */
        if (bayeux_events_are_owed(channels))
            bayeux_session_wake(session);
        return false;
    }
    delivery->in_flight = ++delivery->batch;
    delivery->is_rewound = false;
    if (delivery->uses_ack)
        note_end(session);
    else if (delivery->socket != NULL)
        note_unconfirmed(delivery, is_with_reply, has_outcomes);
    return true;
}

static void send_batch(struct bayeux_session *session, struct return_path *path, struct output *out)
{
    postpone_expiry(session, output_size(out));
    struct outbound *outbound = outbound_new(path, out);
    outbound->sender = session->client.worker;
    outbound->returned = returned;
    outbound->context = session;
    session->delivery.outbound = outbound;
    outbound_send(outbound);
}

static void add_connect_reply(struct bayeux_session *session, const struct bayeux_message *connect)
{
    const struct bayeux_delivery *delivery = &session->delivery;
    bool may_pause = delivery->is_extra_tab && !bayeux_events_are_owed(&session->channels);
    char ack[32] = "";
    if (delivery->uses_ack)
        (void)snprintf(ack, sizeof ack, "\"ack\":%ju", (uintmax_t)delivery->batch);

    /* Clients of the first draft want a connectionId, and only send it back. */
    struct bayeux_reply reply = {.advice = may_pause ? BAYEUX_RETRY_LATER : BAYEUX_RETRY,
                                 .members = SLICE(",\"connectionId\":\"1\""),
                                 .ext = slice_of(ack)};
    if (session->ending != NULL) {
        reply = bayeux_session_last_reply(session);
        session->is_over = true;
    }
    bayeux_reply_add(&connect->call->replies.bytes, connect, &reply);
}

static bool awaits_confirmation(const struct bayeux_delivery *delivery)
{
    return delivery->socket != NULL &&
           (delivery->unconfirmed.batch > 0 || delivery->outbound != NULL);
}

/* On a quiet WebSocket, events go with the connect's reply, so that a lost batch can be resent. */
static bool events_go_with_reply(const struct bayeux_session *session)
{
    const struct bayeux_delivery *delivery = &session->delivery;
    return delivery->socket == NULL ||
           (delivery->connect != NULL &&
            delivery->unconfirmed.next_ask_ms <= bayeux_session_now(session));
}

static void serve_connect(struct bayeux_session *session)
{
    struct bayeux_delivery *delivery = &session->delivery;
    struct bayeux_call *call = delivery->connect->call;
    if (!call->path->is_socket && call->references > 1)
        return;
    struct bayeux_unconfirmed *unconfirmed = &delivery->unconfirmed;
    bool has_events = events_go_with_reply(session) && read_batch(session, &call->replies, true);
    if (awaits_confirmation(delivery) && unconfirmed->next_ask_ms < delivery->connect_due_ms)
        delivery->connect_due_ms = unconfirmed->next_ask_ms;
    if (!has_events && session->ending == NULL &&
        bayeux_session_now(session) < delivery->connect_due_ms)
        return;
    delivery->batch += !has_events;
    unconfirmed->answered = delivery->batch;
    if (delivery->socket != NULL && (has_events || awaits_confirmation(delivery)))
        unconfirmed->next_ask_ms = bayeux_session_now(session) + CONFIRM_INTERVAL_MS;
    add_connect_reply(session, take_connect(session));
    if (has_events)
        send_batch(session, call->path, &call->replies);
    bayeux_call_release(call);
}

void bayeux_delivery_serve(struct bayeux_session *session)
{
    struct bayeux_delivery *delivery = &session->delivery;
    struct output *out = &session->client.worker->scratch;
    if (delivery->connect != NULL && delivery->connect->call->path->is_gone)
        bayeux_delivery_release(session, &(struct bayeux_reply){.advice = BAYEUX_RETRY});
    if (delivery->socket != NULL && delivery->socket->is_gone)
        set_socket(delivery, NULL);
    if (!events_go_with_reply(session) && read_batch(session, out, false))
        send_batch(session, delivery->socket, out);
    if (delivery->connect != NULL)
        serve_connect(session);
}

void bayeux_delivery_close(struct bayeux_session *session)
{
    struct bayeux_delivery *delivery = &session->delivery;
    struct bayeux_reply last_reply = bayeux_session_last_reply(session);
    bayeux_delivery_release(session, &last_reply);
    if (delivery->outbound != NULL)
        delivery->outbound->context = NULL;
    set_socket(delivery, NULL);
    buffer_free(&delivery->start);
    buffer_free(&delivery->unconfirmed.start);
    buffer_free(&delivery->retries.connect_id);
    for (size_t i = 0; i < COUNT_OF(delivery->ends); i++)
        buffer_free(&delivery->ends[i].cursor);
}
