#include "http/sockjs/http_session.h"

#include <assert.h>

#include "http/session/session_table.h"
#include "http/sockjs/directory.h"
#include "http/sockjs/inbox.h"
#include "http/sockjs/transports.h"
#include "http/worker/memory_budget.h"

enum {
    BATCH_BYTES = 256 << 10,
    EXPIRY_MIN_MS = 5000,

    /* A client whose messages and replies pile up beyond this has stopped receiving. */
    PENDING_MAX = 8 << 20,

    CODE_INTERRUPTED = 1002,
    CODE_SECOND_RECEIVER = 2010,
};

/* All its work happens in one task, so the protocol is never re-entered. */
struct http_session {
    struct client client; /* has the first request's login, and outlasts `inner` */
    struct session *inner;
    struct directory_entry entry;
    struct charge *slot, *memory;
    struct task task;
    struct timer timer; /* for a heartbeat, or without a receiver for the expiry */
    enum sockjs_transport transport;

    struct sockjs_inbox inbox;
    struct buffer queued; /* messages for the next batch */
    bool wants_fill, owes_heartbeat, has_opened;

    struct return_path *receiver;
    uint64_t responses;
    size_t response_size;
    int64_t attached_ms, sent_ms;
    bool is_response_complete;

    /* The next batch is made when the receiver has taken these. */
    unsigned batches_out;
    size_t batches_size;

    /* An ended session stays until it expires, to tell its client why. */
    unsigned close_code;
    const char *close_text;
    enum close_reason reason;
    bool is_leaving, has_left;
};

static struct http_session *session_under(struct session *inner)
{
    return CONTAINER_OF(inner->anchor, struct http_session, inner);
}

static void schedule(struct http_session *session)
{
    task_schedule(&session->client.worker->loop, &session->task);
}

static void end_with(struct http_session *session, unsigned code, const char *text,
                     enum close_reason reason)
{
    if (session->close_code == 0) {
        session->close_code = code;
        session->close_text = text;
        session->reason = reason;
        session->inbox.is_ended = true;
    }
    schedule(session);
}

/* Ends the session without sending anything that would follow the lost frames. */
static void interrupt(struct http_session *session)
{
    buffer_free(&session->queued);
    end_with(session, CODE_INTERRUPTED, "Connection interrupted", CLOSE_PEER_GONE);
}

/* Ends the session without waiting for another receiver. */
static void leave(struct http_session *session, enum close_code code, enum close_reason reason)
{
    end_with(session, code, close_labels[reason], reason);
    session->is_leaving = true;
}

/* ---- The carrier ---- */

static void send_message(struct session *inner, struct slice message)
{
    struct http_session *session = session_under(inner);
    if (session->close_code == 0)
        sockjs_add_message(&session->queued, session->transport, message);
    schedule(session);
}

static void wake(struct session *inner)
{
    session_under(inner)->wants_fill = true;
    schedule(session_under(inner));
}

static void pause_input(struct session *inner, bool is_paused)
{
    session_under(inner)->inbox.is_paused = is_paused;
    schedule(session_under(inner));
}

static void recount(struct session *inner)
{
    schedule(session_under(inner));
}

static void end(struct session *inner, enum close_code code, enum close_reason reason)
{
    end_with(session_under(inner), code, sockjs_close_text(inner, reason), reason);
}

#define DEFINE_CARRIER(name, transport)                                                            \
    static void frame_escaped_##name(struct output *out, struct output_mark mark,                  \
                                     struct slice escaped, struct refcount *owner)                 \
    {                                                                                              \
        sockjs_frame_message(out, mark, transport, escaped, owner);                                \
    }                                                                                              \
    static void frame_##name(struct output *out, struct output_mark mark, bool is_text)            \
    {                                                                                              \
        assert(is_text);                                                                           \
        sockjs_frame_message(out, mark, transport, SLICE(""), NULL);                               \
    }                                                                                              \
    static const struct carrier name = {.send = send_message,                                      \
                                        .frame = frame_##name,                                     \
                                        .wake = wake,                                              \
                                        .pause = pause_input,                                      \
                                        .recount = recount,                                        \
                                        .end = end,                                                \
                                        .escape = sockjs_escape,                                   \
                                        .frame_escaped = frame_escaped_##name}

DEFINE_CARRIER(polling, SOCKJS_POLLING);
DEFINE_CARRIER(streaming, SOCKJS_STREAMING);
DEFINE_CARRIER(eventsource, SOCKJS_EVENTSOURCE);

/* ---- Sending ---- */

static void take_queued(struct http_session *session, struct output *out)
{
    buffer_add(&out->bytes, buffer_slice(&session->queued));
    buffer_free(&session->queued);
}

static void add_messages(struct http_session *session, struct output *out)
{
    struct client *client = &session->client;
    take_queued(session, out);
    if (session->wants_fill && session->close_code == 0) {
        session->wants_fill = false;
        size_t limit = memory_budget_batch(client->worker, &client->holder, BATCH_BYTES);
        if (session->inner->protocol->fill(session->inner, out, limit))
            wake(session->inner);
        take_queued(session, out);
    }
    if (session->transport == SOCKJS_POLLING && output_size(out) > 0)
        sockjs_join_messages(out);
}

/* Returns whether it has added the close frame. */
static bool add_frames(struct http_session *session, struct output *out)
{
    if (!session->has_opened) {
        session->has_opened = true;
        sockjs_add_frame(&out->bytes, session->transport, "o");
        return false;
    }
    add_messages(session, out);
    bool has_room =
        output_size(out) == 0 || session->transport != SOCKJS_POLLING || session->is_leaving;
    if (session->close_code != 0 && has_room) {
        sockjs_add_close(&out->bytes, session->transport, session->close_code, session->close_text);
        return true;
    }
    if (session->owes_heartbeat && output_size(out) == 0)
        sockjs_add_frame(&out->bytes, session->transport, "h");
    return false;
}

/* The client cannot tell an EventSource that ends from one that is cut, and opens another in both
 * cases. So ours never ends, and a second one always means a loss. */
static bool is_response_full(const struct http_session *session)
{
    if (session->transport != SOCKJS_STREAMING)
        return session->transport == SOCKJS_POLLING;
    return session->response_size >= SOCKJS_RESPONSE_BYTES ||
           session->sent_ms - session->attached_ms >= SOCKJS_RESPONSE_MS;
}

static void take_back_batch(struct outbound *outbound)
{
    struct http_session *session = outbound->context;
    if (--session->batches_out > 0)
        return;
    session->batches_size = 0;
    if (session->has_left)
        free(session);
    else
        schedule(session);
}

static void send_batch(struct http_session *session)
{
    struct worker *worker = session->client.worker;
    struct output *out = &worker->scratch;
    bool has_closed = add_frames(session, out);
    if (output_size(out) == 0)
        return;
    session->owes_heartbeat = false;
    session->sent_ms = worker->loop.now_ms;
    session->response_size += output_size(out);
    session->is_response_complete = has_closed || is_response_full(session);
    session->batches_out++;
    session->batches_size += output_own_size(out);

    struct outbound *outbound = outbound_new(session->receiver, out);
    outbound->is_last = session->is_response_complete || session->is_leaving;
    outbound->sender = worker;
    outbound->returned = take_back_batch;
    outbound->context = session;
    outbound_send(outbound);
}

/* ---- Its life ---- */

static void charge(struct http_session *session)
{
    struct client *client = &session->client;
    if (session->inner != NULL &&
        memcmp(&client->holder, &session->inner->client.holder, sizeof client->holder) != 0) {
        client->holder = session->inner->client.holder;
        charge_set_holder(session->slot, client->holder);
        charge_set_holder(session->memory, client->holder);
    }
    size_t held = sockjs_inbox_held(&session->inbox, session->inner) + session->queued.capacity +
                  session->batches_size;
    if (!memory_budget_hold(&session->memory, client_payer(client), held))
        leave(session, CLOSE_CODE_TRY_LATER, CLOSE_FULL);
}

static void destroy(struct http_session *session)
{
    if (session->receiver != NULL)
        refcount_release(&session->receiver->refcount);
    directory_remove(&session->entry);
    task_cancel(&session->task);
    timer_set(&session->client.worker->loop, &session->timer, NEVER);
    buffer_free(&session->inbox.messages);
    buffer_free(&session->queued);
    charge_release(&session->slot);
    charge_release(&session->memory);
    client_close(&session->client, session->reason);
    session->has_left = true;
    if (session->batches_out == 0)
        free(session);
}

static void run(struct task *task)
{
    struct http_session *session = CONTAINER_OF(task, struct http_session, task);
    bool is_leaving = session->is_leaving;
    if (sockjs_inbox_deliver(&session->inbox, session->inner))
        schedule(session);
    if (session->receiver != NULL && !session->is_response_complete &&
        (session->batches_out == 0 || is_leaving))
        send_batch(session);
    if (session->close_code != 0 && session->inner != NULL) {
        session_close(session->inner, session->reason);
        session->inner = NULL;
    }
    if (is_leaving)
        destroy(session);
    else
        charge(session);
}

int64_t http_session_expiry_ms(const struct settings *settings)
{
    return 2 * settings->heartbeat_ms > EXPIRY_MIN_MS ? 2 * settings->heartbeat_ms : EXPIRY_MIN_MS;
}

static void await_receiver(struct http_session *session)
{
    struct worker *worker = session->client.worker;
    int64_t wait_ms = session->close_code != 0 && session->queued.len == 0
                          ? EXPIRY_MIN_MS
                          : http_session_expiry_ms(worker_settings(worker));
    timer_set(&worker->loop, &session->timer, worker->loop.now_ms + wait_ms);
}

/* Each batch postpones the heartbeat without moving the timer, so this may fire early. */
static void check_time(struct timer *timer)
{
    struct http_session *session = CONTAINER_OF(timer, struct http_session, timer);
    struct loop *loop = &session->client.worker->loop;
    int64_t period_ms = worker_settings(session->client.worker)->heartbeat_ms;
    if (session->receiver == NULL) {
        leave(session, CLOSE_CODE_GOING_AWAY, CLOSE_SILENT);
    } else if (session->sent_ms + period_ms > loop->now_ms) {
        timer_set(loop, timer, session->sent_ms + period_ms);
    } else {
        session->owes_heartbeat = true;
        schedule(session);
        timer_set(loop, timer, loop->now_ms + period_ms);
    }
}

static void dismiss(struct client *client, enum close_reason reason)
{
    leave(CONTAINER_OF(client, struct http_session, client), session_dismissal_code(reason),
          reason);
}

struct worker *http_session_open(struct request *request, struct slice id,
                                 enum sockjs_transport transport, const struct protocol *protocol)
{
    static const struct client_kind kind = {.dismiss = dismiss, .is_carrier = true};
    static const struct carrier *const carriers[] = {[SOCKJS_POLLING] = &polling,
                                                     [SOCKJS_STREAMING] = &streaming,
                                                     [SOCKJS_EVENTSOURCE] = &eventsource};
    struct http_session *session = memory_zeroed(sizeof *session);
    struct worker *home = directory_add(&session->entry, request->worker, id);
    if (home != NULL) {
        free(session);
        return home;
    }
    struct session *inner = session_new(protocol, request);
    client_open_like(&session->client, &kind, &inner->client, login_copy(inner->client.login));
    task_init(&session->task, run);

    struct refusal why;
    if (!session_table_take_slot(&session->slot, client_payer(&session->client), &why)) {
        session_refuse(inner, request, &why);
        destroy(session);
        return NULL;
    }
    inner->carrier = carriers[transport];
    inner->anchor = &session->inner;
    session->inner = inner;
    session->transport = transport;
    session->wants_fill = true;
    session->timer.fire = check_time;
    await_receiver(session);
    return request->worker;
}

struct http_session *http_session_find(struct worker *here, struct slice id)
{
    struct directory_entry *entry = directory_find(here, id);
    return entry != NULL ? CONTAINER_OF(entry, struct http_session, entry) : NULL;
}

bool http_session_admits(const struct http_session *session, const char *user)
{
    const char *owner = client_user(&session->client);
    return !session->is_leaving && (owner == NULL || (user != NULL && strcmp(owner, user) == 0));
}

enum sockjs_transport http_session_transport(const struct http_session *session)
{
    return session->transport;
}

bool http_session_take(struct http_session *session, struct slice messages)
{
    size_t pending = sockjs_inbox_waiting(&session->inbox) + session->queued.len;
    if (pending > PENDING_MAX + worker_settings(session->client.worker)->max_publish)
        leave(session, CLOSE_CODE_POLICY, CLOSE_TOO_SLOW);
    if (session->close_code == 0)
        buffer_add(&session->inbox.messages, messages);
    schedule(session);
    return !session->is_leaving;
}

/* A client asks again only when it has lost the first receiver. */
static void turn_away(struct http_session *session, struct buffer *frame)
{
    if (session->close_code != 0)
        sockjs_add_close(frame, session->transport, session->close_code, session->close_text);
    else
        sockjs_add_close(frame, session->transport, CODE_SECOND_RECEIVER,
                         "Another connection still open");
    interrupt(session);
}

uint64_t http_session_attach(struct http_session *session, struct return_path *path,
                             uint64_t last_seen, struct buffer *rejection)
{
    struct worker *worker = session->client.worker;
    if (session->receiver != NULL) {
        turn_away(session, rejection);
        return 0;
    }
    if (last_seen != 0 && session->responses != 0 && last_seen != session->responses)
        interrupt(session);
    refcount_retain(&path->refcount);
    session->receiver = path;
    session->response_size = 0;
    session->is_response_complete = false;
    session->attached_ms = session->sent_ms = worker->loop.now_ms;
    timer_set(&worker->loop, &session->timer,
              worker->loop.now_ms + worker_settings(worker)->heartbeat_ms);
    schedule(session);
    return session->close_code == 0 ? ++session->responses : 0;
}

void http_session_detach(struct http_session *session, const struct return_path *path,
                         bool is_whole)
{
    if (session->receiver != path)
        return;
    refcount_release(&session->receiver->refcount);
    session->receiver = NULL;
    if (!is_whole)
        interrupt(session);
    await_receiver(session);
}
