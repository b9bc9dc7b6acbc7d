/* SockJS's HTTP requests. Each is posted to its session's worker, and comes back with the verdict.
 * A receiver then becomes a direct socket, which writes the batches that the session sends.
 *
 * A browser repeats a request by itself when a kept-alive connection breaks before the answer's
 * head, and the page never learns of it. So each response sets a cookie to its number, and a
 * request that shows an older number has lost one. Where cookies do not come back, connections are
 * not kept alive instead. */
#include <microhttpd.h>

#include "http/server/direct_socket.h"
#include "http/sockjs/directory.h"
#include "http/sockjs/http_session.h"
#include "http/sockjs/transports.h"

enum {
    PRELUDE_BYTES = 2048 /* some browsers show nothing of a shorter response */
};

/* Whichever worker it was last posted to owns it. */
struct call {
    struct remote_task task;
    struct return_path *path; /* its owner is the request, and then the receiver */
    struct worker *home;
    char *user;
    enum sockjs_transport transport;
    uint64_t last_seen;     /* by the cookie; 0 without one */
    struct buffer messages; /* of xhr_send */

    bool is_found, is_whole;
    uint64_t number; /* of the response */
    struct buffer rejection;
    struct slice id;
    char id_bytes[];
};

struct receiver {
    struct direct_socket direct;
    struct call *call;
    struct list batches; /* of struct outbound */
    bool has_begun;
};

static void post(struct call *call, struct worker *worker, void (*run)(struct remote_task *task))
{
    call->task.run = run;
    loop_post(&worker->loop, &call->task);
}

static struct call *call_of(struct remote_task *task)
{
    return CONTAINER_OF(task, struct call, task);
}

static struct call *call_new(struct request *request, struct slice id)
{
    struct call *call = memory_zeroed(sizeof *call + id.len);
    const char *user = login_user(request->login);
    call->user = user != NULL ? memory_copy_text(user) : NULL;
    call->id = (struct slice){memcpy(call->id_bytes, id.data, id.len), id.len};
    if (!slice_to_number(request_cookie(request, RESPONSE_COUNT_COOKIE), 10, &call->last_seen))
        call->last_seen = 0;
    return call;
}

static void call_free(struct call *call)
{
    if (call->path != NULL)
        refcount_release(&call->path->refcount);
    buffer_free(&call->messages);
    buffer_free(&call->rejection);
    free(call->user);
    free(call);
}

/* Holds the request, and has the session's worker run the call. The path gets one reference for its
 * owner, and one for the call. */
static void hold_and_post(struct call *call, struct request *request,
                          const struct return_path_ops *ops, void (*run)(struct remote_task *task))
{
    call->path = return_path_new(ops, request, request);
    refcount_retain(&call->path->refcount);
    request_hold(request, return_path_close, call->path);
    post(call, call->home, run);
}

static struct http_session *find_session(struct call *call)
{
    struct http_session *session = http_session_find(call->home, call->id);
    return session != NULL && http_session_admits(session, call->user) ? session : NULL;
}

static void refuse_unknown(struct request *request)
{
    request_refuse(request, &(struct refusal){REFUSAL_NOT_FOUND,
                                              "this user has no such SockJS session here; with "
                                              "several nodes, keep each session on one"});
}

/* ---- xhr_send ---- */

static void answer_send(struct remote_task *task)
{
    struct call *call = call_of(task);
    struct request *request = call->path->owner;
    if (!call->path->is_gone) {
        return_path_close(call->path);
        request_add_header(request, "Cache-Control", SOCKJS_NOT_CACHED);
        if (call->last_seen == 0 && call->transport != SOCKJS_EVENTSOURCE)
            request_add_header(request, "Connection", "close");
        if (call->is_found)
            request_answer(request, MHD_HTTP_NO_CONTENT, SOCKJS_TYPE_TEXT, SLICE(""));
        else
            refuse_unknown(request);
    }
    call_free(call);
}

static void take_messages(struct remote_task *task)
{
    struct call *call = call_of(task);
    struct http_session *session = find_session(call);
    call->is_found = session != NULL && http_session_take(session, buffer_slice(&call->messages));
    if (call->is_found)
        call->transport = http_session_transport(session);
    post(call, call->path->worker, answer_send);
}

/* The protocol prescribes the status and the first words for a bad body. */
void sockjs_send(struct request *request, struct slice id)
{
    struct call *call = call_new(request, id);
    call->home = directory_find_home(id);
    if (call->home == NULL) {
        refuse_unknown(request);
    } else if (!sockjs_read_messages(buffer_slice(&request->body), &call->messages)) {
        struct refusal why;
        refusal_set(&why, REFUSAL_BAD_REQUEST, "%s The body must be a JSON array of strings",
                    request->body.len > 0 ? "Broken JSON encoding." : "Payload expected.");
        request_refuse_with(request, MHD_HTTP_INTERNAL_SERVER_ERROR, &why);
    } else {
        hold_and_post(call, request, NULL, take_messages);
        return;
    }
    call_free(call);
}

/* ---- Receivers ---- */

static struct receiver *receiver_of(struct direct_socket *direct)
{
    return CONTAINER_OF(direct, struct receiver, direct);
}

static void deliver(struct return_path *path, struct outbound *outbound)
{
    struct receiver *receiver = path->owner;
    list_append(&receiver->batches, &outbound->link);
    direct_socket_wake(&receiver->direct);
}

static bool fill(struct direct_socket *direct, struct output *out, size_t limit)
{
    (void)limit;
    struct receiver *receiver = receiver_of(direct);
    enum sockjs_transport transport = receiver->call->transport;
    struct slice rejection = buffer_slice(&receiver->call->rejection);
    if (!receiver->has_begun && transport == SOCKJS_STREAMING) {
        memset(buffer_reserve(&out->bytes, PRELUDE_BYTES), 'h', PRELUDE_BYTES);
        out->bytes.len += PRELUDE_BYTES;
        buffer_add_byte(&out->bytes, '\n');
    } else if (!receiver->has_begun && transport == SOCKJS_EVENTSOURCE) {
        buffer_add_text(&out->bytes, "\r\n");
    } else if (rejection.len > 0) {
        buffer_add(&out->bytes, rejection);
        direct_socket_end(direct, CLOSE_DONE);
    } else if (!list_is_empty(&receiver->batches)) {
        struct outbound *batch = CONTAINER_OF(receiver->batches.next, struct outbound, link);
        output_append(out, &batch->output, 0);
        if (batch->is_last)
            direct_socket_end(direct, CLOSE_DONE);
        outbound_drop(batch);
    }
    receiver->has_begun = true;
    return rejection.len > 0 || !list_is_empty(&receiver->batches);
}

static void detach(struct remote_task *task)
{
    struct call *call = call_of(task);
    struct http_session *session = http_session_find(call->home, call->id);
    if (session != NULL)
        http_session_detach(session, call->path, call->is_whole);
    call_free(call);
}

/* The response's last chunk has not left yet, so the session hears of this before the client can
 * ask again. */
static void closed(struct direct_socket *direct, enum close_reason reason)
{
    struct receiver *receiver = receiver_of(direct);
    struct call *call = receiver->call;
    call->is_whole = reason == CLOSE_DONE && !direct->request->cut_short;
    return_path_close(call->path);
    LIST_EACH (link, &receiver->batches)
        outbound_drop(CONTAINER_OF(link, struct outbound, link));
    free(receiver);
    post(call, call->home, detach);
}

/* Without a Path, the cookie goes only to this session's URLs. It lasts until the next request is
 * overdue. A page on another site can keep it only over TLS. */
static void add_cookie(struct request *request, uint64_t number)
{
    const struct settings *settings = worker_settings(request->worker);
    int64_t life_ms =
        SOCKJS_RESPONSE_MS + settings->heartbeat_ms + http_session_expiry_ms(settings);
    struct slice origin = slice_of(request->origin);
    struct buffer cookie = {0};
    buffer_printf(&cookie, RESPONSE_COUNT_COOKIE "=%ju; Max-Age=%jd; HttpOnly; Priority=Low; %s",
                  (uintmax_t)number, (intmax_t)(number > 0 ? life_ms / 1000 : 0),
                  slice_take_prefix(&origin, SLICE("https://"))
                      ? "SameSite=None; Secure; Partitioned"
                      : "SameSite=Lax");
    request_add_header(request, "Set-Cookie", buffer_text(&cookie));
    buffer_free(&cookie);
}

static void start_response(struct call *call, struct request *request)
{
    static const struct direct_socket_ops ops = {.fill = fill, .closed = closed};
    bool is_xhr = call->transport != SOCKJS_EVENTSOURCE;
    struct receiver *receiver = memory_zeroed(sizeof *receiver);
    receiver->call = call;
    list_init(&receiver->batches);
    call->path->owner = receiver;
    request_add_header(request, "Cache-Control", SOCKJS_NOT_CACHED);
    if (is_xhr)
        add_cookie(request, call->number);
    if (is_xhr && call->number > 1 && call->last_seen == 0)
        request_add_header(request, "Connection", "close");
    direct_socket_stream(&receiver->direct, &ops, request,
                         is_xhr ? "application/javascript; charset=UTF-8" : "text/event-stream");
}

static void answer_receiver(struct remote_task *task)
{
    struct call *call = call_of(task);
    if (call->path->is_gone) {
        post(call, call->home, detach);
    } else if (call->is_found) {
        start_response(call, call->path->owner);
    } else {
        refuse_unknown(call->path->owner);
        return_path_close(call->path);
        call_free(call);
    }
}

static void attach(struct remote_task *task)
{
    struct call *call = call_of(task);
    struct http_session *session = find_session(call);
    call->is_found = session != NULL && http_session_transport(session) == call->transport;
    if (call->is_found)
        call->number = http_session_attach(session, call->path, call->last_seen, &call->rejection);
    post(call, call->path->worker, answer_receiver);
}

void sockjs_receive(struct request *request, struct slice id, enum sockjs_transport transport,
                    const struct protocol *protocol)
{
    static const struct return_path_ops ops = {.deliver = deliver};
    struct call *call = call_new(request, id);
    call->transport = transport;
    call->home = http_session_open(request, id, transport, protocol);
    if (call->home != NULL)
        hold_and_post(call, request, &ops, attach);
    else
        call_free(call);
}
