#include "http/websocket/websocket.h"

#include "bridge/util/memory.h"
#include "http/server/direct_socket.h"
#include "http/websocket/deflate.h"
#include "http/websocket/frame.h"
#include "http/websocket/input.h"
#include "http/worker/memory_budget.h"

enum {
    READ_BYTES = 16384,           /* in one turn */
    COMPRESSED_READ_BYTES = 1024, /* in one read, since that may inflate to a megabyte */
    OVERHEAD_MAX = 65536, /* bytes of an incoming message beyond max_publish; then code 1009 */
    SILENCE_MIN_MS = 5000,
    CLOSE_FRAME_QUEUED = 1, /* as a close code: the decoder has put one among the replies */
};

struct websocket {
    struct direct_socket direct;
    struct session *session;
    struct websocket_input *input; /* only while a message is half read */
    struct buffer replies;         /* frames for the next write */
    struct timer timer;
    int64_t first_ping_ms; /* when the first of the unanswered pings was sent */
    bool pinged;           /* and not heard from since */
    uint16_t close_code;
    struct buffer backlog;         /* messages that were read before a pause took effect */
    struct charge *memory;         /* for input and replies */
    struct deflate_stream deflate; /* its window_bits are 0 unless that was negotiated */
};

static struct websocket *socket_under(struct session *session)
{
    return CONTAINER_OF(session->anchor, struct websocket, session);
}

static struct websocket *socket_of(struct direct_socket *direct)
{
    return CONTAINER_OF(direct, struct websocket, direct);
}

static void add_close_frame(struct buffer *out, uint16_t code, struct slice text)
{
    char header[OUTPUT_INSERT_MAX];
    buffer_add(out, websocket_frame_header(header, OPCODE_CLOSE, sizeof code + text.len));
    buffer_add_byte(out, (char)(code >> 8));
    buffer_add_byte(out, (char)code);
    buffer_add(out, text);
}

void websocket_frame(struct output *out, struct output_mark mark, bool is_text)
{
    char header[OUTPUT_INSERT_MAX];
    unsigned opcode = is_text ? OPCODE_TEXT : OPCODE_BINARY;
    output_insert(out, mark, websocket_frame_header(header, opcode, output_size(out) - mark.size));
}

static void end(struct session *session, enum close_code code, enum close_reason reason)
{
    struct websocket *socket = socket_under(session);
    if (socket->close_code != 0)
        return;
    socket->close_code = code;
    direct_socket_end(&socket->direct, reason);
}

static void wake(struct session *session)
{
    direct_socket_wake(&socket_under(session)->direct);
}

static void recount(struct session *session)
{
    struct websocket *socket = socket_under(session);
    size_t held = websocket_input_size(socket->input) + socket->backlog.len + socket->replies.len +
                  (session->protocol->held != NULL ? session->protocol->held(session) : 0);
    if (memory_budget_hold(&socket->memory, direct_socket_payer(&socket->direct), held))
        return;
    end(session, CLOSE_CODE_TRY_LATER, CLOSE_FULL);

    /* A peer that is not reading would keep the memory while the close frame waits. */
    if (socket->direct.unsent != NULL && socket->direct.stage < DIRECT_SOCKET_LINGERING &&
        socket->direct.is_slow)
        direct_socket_evict(&socket->direct);
}

static void send_text(struct session *session, struct slice message)
{
    if (socket_under(session)->close_code != 0)
        return;
    websocket_frame_add(&socket_under(session)->replies, OPCODE_TEXT, message);
    recount(session);
    wake(session);
}

static void take_replies(struct websocket *socket, struct output *out)
{
    if (socket->replies.len == 0)
        return;
    buffer_add(&out->bytes, buffer_slice(&socket->replies));
    buffer_free(&socket->replies);
    recount(socket->session);
}

static bool fill(struct direct_socket *direct, struct output *out, size_t limit)
{
    struct websocket *socket = socket_of(direct);
    take_replies(socket, out);
    bool has_more =
        socket->close_code == 0 && socket->session->protocol->fill(socket->session, out, limit);
    if (socket->close_code > CLOSE_FRAME_QUEUED) {
        take_replies(socket, out);
        add_close_frame(&out->bytes, socket->close_code, slice_of(socket->session->close_text));
    }
    if (socket->deflate.window_bits != 0 && out->compressible.count > 0)
        websocket_deflate(direct->worker->compressor, &socket->deflate, out,
                          direct->worker->loop.now_ms);
    return has_more;
}

struct backlog_item {
    size_t len;
    bool is_text;
};

static void take_message(void *context, struct slice payload, bool is_text)
{
    struct websocket *socket = context;
    if (socket->close_code != 0)
        return;
    if (!socket->direct.input_paused) {
        socket->session->protocol->message(socket->session, payload, is_text);
        return;
    }
    struct backlog_item item = {payload.len, is_text};
    buffer_add(&socket->backlog, (struct slice){(const char *)&item, sizeof item});
    buffer_add(&socket->backlog, payload);
}

static void deliver_backlog(struct websocket *socket)
{
    struct buffer backlog = socket->backlog;
    socket->backlog = (struct buffer){0};
    for (size_t at = 0; at < backlog.len;) {
        struct backlog_item item;
        memcpy(&item, backlog.data + at, sizeof item);
        take_message(socket, (struct slice){backlog.data + at + sizeof item, item.len},
                     item.is_text);
        at += sizeof item + item.len;
    }
    buffer_free(&backlog);
    recount(socket->session);
}

static void pause_input(struct session *session, bool paused)
{
    struct websocket *socket = socket_under(session);
    socket->direct.input_paused = paused;
    if (!paused && socket->backlog.len > 0)
        socket->direct.has_input = true;
    direct_socket_wake(&socket->direct);
}

/* Returns how many bytes were inflated. */
static size_t decode(struct direct_socket *direct, struct slice bytes)
{
    struct websocket *socket = socket_of(direct);
    struct websocket_sink sink = {take_message, socket, &socket->replies,
                                  worker_settings(direct->worker)->max_publish + OVERHEAD_MAX,
                                  .takes_deflate = socket->deflate.window_bits != 0};
    enum websocket_outcome outcome = websocket_input_feed(&socket->input, bytes, &sink);
    if (outcome == WEBSOCKET_HEARD) {
        socket->pinged = false;
    } else if (outcome != WEBSOCKET_INCOMPLETE) {
        socket->close_code = CLOSE_FRAME_QUEUED;
        direct_socket_end(direct, outcome == WEBSOCKET_CLOSED ? CLOSE_DONE : CLOSE_PROTOCOL);
    }
    recount(socket->session);
    if (socket->replies.len > 0)
        direct_socket_wake(direct);
    return sink.inflated;
}

static void take_bytes(struct direct_socket *direct, struct slice bytes)
{
    decode(direct, bytes);
}

static void readable(struct direct_socket *direct)
{
    if (socket_of(direct)->backlog.len > 0) {
        deliver_backlog(socket_of(direct));
        return;
    }
    char bytes[READ_BYTES];
    size_t room = socket_of(direct)->deflate.window_bits != 0 ? COMPRESSED_READ_BYTES : READ_BYTES;
    for (size_t taken = 0; taken < READ_BYTES; taken += room) {
        ssize_t len = direct_socket_receive(direct, bytes, room);
        if (len == 0)
            direct_socket_abort(direct, CLOSE_PEER_GONE);
        else if (len > 0)
            taken += decode(direct, (struct slice){bytes, (size_t)len});
        if (len < (ssize_t)room || direct->input_paused || direct->stage != DIRECT_SOCKET_OPEN)
            return;
    }
}

/* Browsers answer pings themselves, also in a hidden tab. */
static void ping(struct timer *timer)
{
    struct websocket *socket = CONTAINER_OF(timer, struct websocket, timer);
    struct direct_socket *direct = &socket->direct;
    int64_t now_ms = direct->worker->loop.now_ms;
    int64_t period_ms = worker_settings(direct->worker)->heartbeat_ms;

    /* While output is blocked a pong is late through no fault of the peer's. The direct socket has
     * its own time limit for that. */
    if (direct->has_blocked || direct->unsent != NULL || direct->input_paused || !socket->pinged)
        socket->first_ping_ms = now_ms;
    direct->has_blocked = false;
    int64_t silence_ms = now_ms - socket->first_ping_ms;
    if (silence_ms >= 2 * period_ms && silence_ms >= SILENCE_MIN_MS) {
        direct_socket_abort(direct, CLOSE_SILENT);
        return;
    }
    if (socket->close_code == 0 && socket->replies.len == 0) {
        websocket_frame_add(&socket->replies, OPCODE_PING, SLICE(""));
        direct_socket_wake(direct);
    }
    socket->pinged = true;
    timer_set(&direct->worker->loop, timer, now_ms + period_ms);
}

static void closed(struct direct_socket *direct, enum close_reason reason)
{
    struct websocket *socket = socket_of(direct);
    timer_set(&direct->worker->loop, &socket->timer, NEVER);
    websocket_input_free(&socket->input);
    buffer_free(&socket->replies);
    buffer_free(&socket->backlog);
    charge_release(&socket->memory);
    deflate_stream_free(&socket->deflate);
    socket->close_code = CLOSE_FRAME_QUEUED;
    session_close(socket->session, reason);
    free(socket);
}

/* With nothing to compress, the extension would only cost the client memory. */
static void negotiate_deflate(struct websocket *socket, struct request *request)
{
    struct buffer answer = {0};
    if (worker_may_compress(request->worker) &&
        websocket_deflate_negotiate(slice_of(request_header(request, "Sec-WebSocket-Extensions")),
                                    &socket->deflate, &answer))
        request_add_header(request, "Sec-WebSocket-Extensions", buffer_text(&answer));
    buffer_free(&answer);
}

void websocket_accept(struct session *session, struct request *request, const char *subprotocol)
{
    static const struct direct_socket_ops direct_socket_ops = {
        .fill = fill, .readable = readable, .early_input = take_bytes, .closed = closed};
    static const struct carrier carrier = {.send = send_text,
                                           .frame = websocket_frame,
                                           .wake = wake,
                                           .pause = pause_input,
                                           .recount = recount,
                                           .end = end};
    struct worker *worker = request->worker;
    struct websocket *socket = memory_zeroed(sizeof *socket);
    socket->session = session;
    session->carrier = &carrier;
    session->anchor = &socket->session;
    session->client.direct = &socket->direct;
    socket->timer.fire = ping;
    timer_set(&worker->loop, &socket->timer,
              worker->loop.now_ms + worker_settings(worker)->heartbeat_ms);
    websocket_add_headers(request, subprotocol);
    negotiate_deflate(socket, request);
    direct_socket_upgrade(&socket->direct, &direct_socket_ops, request);
}
