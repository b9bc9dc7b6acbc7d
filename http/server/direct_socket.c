#include "http/server/direct_socket.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "bridge/compress/gzip.h"
#include "bridge/util/memory.h"
#include "http/server/connection.h"
#include "http/worker/memory_budget.h"

enum {
    /* The most that one write holds, which is also what a client that stops reading costs. */
    BATCH_BYTES = 512 << 10,
    SLOW_BATCH_BYTES = 64 << 10,

    STALL_MS = 60000,
    LINGER_MS = 2000,
    CHECK_MS = 1000,
    BLOCK_SIZE = 16, /* of libmicrohttpd's buffer, which a streamed body does not pass through */
};

struct unsent {
    struct direct_socket *direct;
    struct output output;
    size_t sent;
    struct charge *memory;
    struct timer timer;
    int64_t deadline_ms;
};

static void drop_unsent(struct direct_socket *direct)
{
    if (direct->unsent == NULL)
        return;
    timer_set(&direct->worker->loop, &direct->unsent->timer, NEVER);
    output_free(&direct->unsent->output);
    charge_release(&direct->unsent->memory);
    free(direct->unsent);
    direct->unsent = NULL;
}

static void release(struct direct_socket *direct)
{
    assert(direct->stage != DIRECT_SOCKET_CLOSED);
    drop_unsent(direct);
    if (direct->gzip != NULL)
        deflate_stream_free(&direct->gzip->stream);
    free(direct->gzip);
    free(direct->head);
    task_cancel(&direct->task);
    list_remove(&direct->link);
    loop_unwatch(&direct->worker->loop, -1, &direct->watch);
    direct->stage = DIRECT_SOCKET_CLOSED;
    direct->ops->closed(direct, direct->reason);
}

static void finish(struct direct_socket *direct)
{
    struct request *request = direct->request;
    if (request != NULL) {
        request->direct = NULL;
        request->abandoned = NULL;
        request->cut_short = direct->stage == DIRECT_SOCKET_ABORTED;
        if (direct->is_whole_answer && direct->stage == DIRECT_SOCKET_ENDED)
            socket_end_output(direct->socket);
        connection_take_back(request->connection);
    } else {
        loop_unwatch(&direct->worker->loop, direct->socket.fd, &direct->watch);
        close(direct->socket.fd);
        charge_release(&direct->slot);
        direct->worker->server->connections--;
    }
    release(direct);
}

void direct_socket_evict(void *direct)
{
    direct_socket_abort(direct, CLOSE_FULL);
}

/* This gives a pointer, because each write needs it but reads it only while memory is short. */
static const struct holder_id *holder_of(const struct direct_socket *direct)
{
    static const struct holder_id admin;
    return direct->slot != NULL ? &direct->slot->payer.holder : &admin;
}

struct payer direct_socket_payer(struct direct_socket *direct)
{
    return (struct payer){&direct->worker->loop, *holder_of(direct), direct_socket_evict, direct};
}

void direct_socket_set_holder(struct direct_socket *direct, struct holder_id holder)
{
    charge_set_holder(direct->slot, holder);
    if (direct->unsent != NULL)
        charge_set_holder(direct->unsent->memory, holder);
}

static void check_progress(struct timer *timer)
{
    struct unsent *unsent = CONTAINER_OF(timer, struct unsent, timer);
    struct worker *worker = unsent->direct->worker;
    if (worker->loop.now_ms >= unsent->deadline_ms || output_pins_too_much(&unsent->output))
        direct_socket_abort(unsent->direct, CLOSE_TOO_SLOW);
    else
        timer_set(&worker->loop, timer, worker->loop.now_ms + CHECK_MS);
}

static void wait_for_peer(struct direct_socket *direct, struct output output, int64_t timeout_ms)
{
    struct worker *worker = direct->worker;
    assert(direct->unsent == NULL);
    direct->unsent = memory_zeroed(sizeof *direct->unsent);
    *direct->unsent = (struct unsent){.direct = direct,
                                      .output = output,
                                      .timer.fire = check_progress,
                                      .deadline_ms = worker->loop.now_ms + timeout_ms};
    timer_set(&worker->loop, &direct->unsent->timer, worker->loop.now_ms + CHECK_MS);
    if (!memory_budget_hold(&direct->unsent->memory, direct_socket_payer(direct),
                            output_own_size(&output)))
        direct_socket_abort(direct, CLOSE_FULL);
}

static void send_rest(struct direct_socket *direct)
{
    struct unsent *unsent = direct->unsent;
    size_t before = unsent->sent;
    if (!socket_send(direct->socket, &unsent->output, &unsent->sent))
        direct_socket_abort(direct, CLOSE_PEER_GONE);
    else if (unsent->sent == output_size(&unsent->output))
        drop_unsent(direct);
    else if (unsent->sent > before)
        unsent->deadline_ms = direct->worker->loop.now_ms + STALL_MS;
}

static void frame_chunk(struct output *out)
{
    char digits[2 * OUTPUT_INSERT_MAX];
    struct buffer header = {.data = digits, .capacity = sizeof digits};
    buffer_add_hex(&header, output_size(out));
    buffer_add(&header, SLICE("\r\n"));
    output_insert(out, (struct output_mark){0}, buffer_slice(&header));
    buffer_add(&out->bytes, SLICE("\r\n"));
}

static void put_head_first(struct direct_socket *direct, struct output *out)
{
    output_insert(out, (struct output_mark){0}, slice_of(direct->head));
    free(direct->head);
    direct->head = NULL;
}

static void fill_and_send(struct direct_socket *direct)
{
    struct output *out = &direct->worker->scratch;
    direct->wanted = false;
    size_t usual = direct->is_slow ? SLOW_BATCH_BYTES : BATCH_BYTES;
    if (direct->ops->fill(direct, out,
                          memory_budget_batch(direct->worker, holder_of(direct), usual)))
        direct->wanted = true;
    if (direct->stage == DIRECT_SOCKET_ENDING)
        direct->stage = DIRECT_SOCKET_ENDED;
    bool is_last = direct->stage == DIRECT_SOCKET_ENDED;
    if (direct->gzip != NULL && (is_last || output_size(out) > 0))
        gzip_continue(direct->gzip, direct->worker->compressor, out, is_last,
                      direct->worker->loop.now_ms);
    if (direct->chunked && output_size(out) > 0)
        frame_chunk(out);
    if (direct->chunked && is_last && direct->is_whole_answer)
        buffer_add(&out->bytes, SLICE("0\r\n\r\n"));
    if (direct->head != NULL)
        put_head_first(direct, out);

    size_t sent = 0;
    if (direct->stage != DIRECT_SOCKET_ABORTED && !socket_send(direct->socket, out, &sent))
        direct_socket_abort(direct, CLOSE_PEER_GONE);
    direct->is_slow = sent < output_size(out);
    if (direct->is_slow && direct->stage != DIRECT_SOCKET_ABORTED) {
        struct output rest = {0};
        output_append_part(&rest, out, (struct output_span){sent, output_size(out)});
        direct->has_blocked = true;
        wait_for_peer(direct, rest, STALL_MS);
    }
    output_clear(out);
}

/* Closing with unread input would send a reset, which could overtake the last output. */
static void linger(struct direct_socket *direct)
{
    char discarded[16384];
    if (direct->stage == DIRECT_SOCKET_ENDED) {
        direct->stage = DIRECT_SOCKET_LINGERING;
        socket_end_output(direct->socket);
        wait_for_peer(direct, (struct output){0}, LINGER_MS);
    }
    ssize_t received = direct_socket_receive(direct, discarded, sizeof discarded);
    if (received == 0)
        finish(direct);
    else if (received > 0)
        task_schedule(&direct->worker->loop, &direct->task);
}

static bool can_read(const struct direct_socket *direct)
{
    return direct->has_input && !direct->input_paused && direct->stage == DIRECT_SOCKET_OPEN;
}

static void run(struct task *task)
{
    struct direct_socket *direct = CONTAINER_OF(task, struct direct_socket, task);
    if (direct->socket.fd < 0)
        return;
    if (direct->unsent != NULL && direct->stage < DIRECT_SOCKET_LINGERING)
        send_rest(direct);
    if (direct->unsent == NULL && can_read(direct))
        direct->ops->readable(direct);
    if (direct->unsent == NULL && direct->wanted && direct->stage <= DIRECT_SOCKET_ENDING)
        fill_and_send(direct);
    task_cancel(task);

    bool is_sent = direct->stage == DIRECT_SOCKET_ENDED && direct->unsent == NULL;
    if (direct->stage == DIRECT_SOCKET_ABORTED || (is_sent && direct->ops->readable == NULL))
        finish(direct);
    else if (is_sent || direct->stage == DIRECT_SOCKET_LINGERING)
        linger(direct);
    else if (direct->unsent == NULL && (direct->wanted || can_read(direct)))
        task_schedule(&direct->worker->loop, task);
}

static void on_event(struct watch *watch, uint32_t events)
{
    struct direct_socket *direct = CONTAINER_OF(watch, struct direct_socket, watch);
    bool reads = direct->ops->readable != NULL;

    /* A socket that reads first takes the input that came before the hang-up, if it can. */
    bool can_drain = reads && !direct->input_paused && direct->unsent == NULL;
    if ((events & EPOLLERR) || ((events & (EPOLLRDHUP | EPOLLHUP)) && !can_drain))
        direct_socket_abort(direct, CLOSE_PEER_GONE);
    if (reads && (events & (EPOLLIN | EPOLLRDHUP | EPOLLHUP)))
        direct->has_input = true;
    if (direct->has_input || direct->unsent != NULL)
        task_schedule(&direct->worker->loop, &direct->task);
}

void direct_socket_wake(struct direct_socket *direct)
{
    direct->wanted = true;
    if (direct->unsent == NULL && direct->stage != DIRECT_SOCKET_CLOSED)
        task_schedule(&direct->worker->loop, &direct->task);
}

void direct_socket_end(struct direct_socket *direct, enum close_reason reason)
{
    if (direct->stage != DIRECT_SOCKET_OPEN)
        return;
    direct->stage = DIRECT_SOCKET_ENDING;
    direct->reason = reason;
    direct_socket_wake(direct);
}

void direct_socket_abort(struct direct_socket *direct, enum close_reason reason)
{
    if (direct->stage == DIRECT_SOCKET_CLOSED)
        return;
    if (direct->stage == DIRECT_SOCKET_OPEN)
        direct->reason = reason;
    direct->stage = DIRECT_SOCKET_ABORTED;
    task_schedule(&direct->worker->loop, &direct->task);
}

ssize_t direct_socket_receive(struct direct_socket *direct, void *data, size_t room)
{
    ssize_t received = socket_receive(direct->socket, data, room);
    if (received <= 0)
        direct->has_input = false;
    return received;
}

/* ---- Taking the socket from libmicrohttpd ---- */

static void attach(struct direct_socket *direct, const struct direct_socket_ops *ops,
                   struct request *request)
{
    *direct = (struct direct_socket){.ops = ops,
                                     .worker = request->worker,
                                     .request = request,
                                     .slot = request->connection->slot,
                                     .socket.fd = -1,
                                     .watch.ready = on_event,
                                     .wanted = true};
    task_init(&direct->task, run);
    list_init(&direct->link);
    list_append(&direct->worker->direct_sockets, &direct->link);
    request->direct = direct;
    request->evict = direct_socket_evict;
}

static void start(struct direct_socket *direct, struct socket socket)
{
    bool reads = direct->ops->readable != NULL;
    direct->socket = socket;
    direct->has_input = reads && socket.tls != NULL; /* epoll cannot see what GnuTLS holds */
    if (!loop_watch(&direct->worker->loop, socket.fd,
                    EPOLLOUT | EPOLLRDHUP | EPOLLET | (reads ? EPOLLIN : 0), &direct->watch))
        direct_socket_abort(direct, CLOSE_PEER_GONE);
    task_schedule(&direct->worker->loop, &direct->task);
}

/* The request ended before the socket was handed over. */
static void on_abandoned(void *direct)
{
    direct_socket_abort(direct, CLOSE_PEER_GONE);
    release(direct);
}

/* Called when the head is out, and again when the direct socket has given the socket back. */
static ssize_t read_body(void *context, uint64_t position, char *data, size_t room)
{
    struct request *request = context;
    struct socket socket = connection_socket(request->connection);
    (void)position;
    (void)room;
    if (request->direct != NULL) {
        connection_suspend(request->connection);
        start(request->direct, socket);
        return 0;
    }
    if (!request->cut_short && !request->is_http_1_0)
        return MHD_CONTENT_READER_END_OF_STREAM;

    /* 0.9.75 forgets a resumed connection that is closed from here, and keeps its socket until all
     * older ones have gone. One whose write fails, it frees at once. */
    if (request->cut_short)
        shutdown(socket.fd, SHUT_RDWR);
    else
        socket_end_output(socket);
    *data = '\n';
    return 1;
}

static void respond(struct direct_socket *direct, unsigned status, const char *type,
                    struct MHD_Response *response)
{
    struct request *request = direct->request;
    request_respond(request, status, type, response);
    request->abandoned = on_abandoned;
    request->context = direct;
}

static void prepare_head(struct direct_socket *direct, unsigned status)
{
    struct buffer head = {0};
    direct->request->status = status;
    request_write_head(direct->request, &head);
    buffer_text(&head);
    direct->head = head.data;
}

/* The request stays suspended without a response, so libmicrohttpd closes it when it is resumed. */
static void answer_in_place(struct direct_socket *direct, unsigned status)
{
    struct request *request = direct->request;
    request->connection->is_watched = true;
    request_hold(request, NULL, NULL);
    request->stage = REQUEST_ANSWERED;
    prepare_head(direct, status);
    direct->is_whole_answer = true;
    start(direct, connection_socket(request->connection));
}

static void attach_stream(struct direct_socket *direct, const struct direct_socket_ops *ops,
                          struct request *request)
{
    attach(direct, ops, request);
    direct->chunked = !request->is_http_1_0;
    if (!request->is_incompressible && request_accepts_gzip(request) &&
        worker_may_compress(direct->worker)) {
        direct->gzip = memory_zeroed(sizeof *direct->gzip);
        request_add_header(request, "Content-Encoding", "gzip");
    }
    request_add_header(request, "Cache-Control", "no-cache, no-store, no-transform");
    request_add_header(request, "X-Accel-Buffering", "no");
}

void direct_socket_stream_and_close(struct direct_socket *direct,
                                    const struct direct_socket_ops *ops, struct request *request,
                                    const char *type)
{
    attach_stream(direct, ops, request);
    request_add_header(request, "Connection", "close");
    if (direct->chunked)
        request_add_header(request, "Transfer-Encoding", "chunked");
    request_complete_headers(request, type);
    answer_in_place(direct, MHD_HTTP_OK);
}

void direct_socket_stream(struct direct_socket *direct, const struct direct_socket_ops *ops,
                          struct request *request, const char *type)
{
    attach_stream(direct, ops, request);
    respond(
        direct, MHD_HTTP_OK, type,
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_SIZE, read_body, request, NULL));
}

/* A copy of the descriptor lets libmicrohttpd close its own and free the connection's memory. If
 * none is left, the request's end closes the direct socket. */
static bool detach(struct direct_socket *direct)
{
    struct request *request = direct->request;
    struct connection *connection = request->connection;
    task_schedule(&request->worker->loop, connection->run_instance);
    int copy = fcntl(connection->arrival.fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return false;
    connection_give_up_watch(connection);
    request->abandoned = NULL;
    request->direct = NULL;
    direct->request = NULL;
    connection->slot = NULL;
    direct->slot->payer.evict = direct_socket_evict;
    direct->slot->payer.context = direct;
    direct->worker->server->connections++;
    start(direct, (struct socket){.fd = copy});
    return true;
}

/* libmicrohttpd has sent the 101, and has turned TCP_NODELAY off. */
static void on_upgraded(void *context, struct MHD_Connection *upgraded, void *request_context,
                        const char *early, size_t early_len, MHD_socket fd,
                        struct MHD_UpgradeResponseHandle *handle)
{
    struct request *request = context;
    struct direct_socket *direct = request->direct;
    (void)upgraded;
    (void)request_context;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (detach(direct) && early_len > 0)
        direct->ops->early_input(direct, (struct slice){early, early_len});
    MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

/* We write the 101 ourselves where we can, together with the first frames. Under TLS
 * libmicrohttpd's upgrade would relay every byte through a socket pair, before 0.9.77 in records of
 * four bytes. On a plain socket it costs a write more, but it alone hands over frames that came
 * with the request. */
void direct_socket_upgrade(struct direct_socket *direct, const struct direct_socket_ops *ops,
                           struct request *request)
{
    attach(direct, ops, request);
    assert(direct->slot != NULL); /* the admin port has no WebSockets */
    if (request_is_on_tls(request)) {
        request_add_header(request, "Connection", "Upgrade");
        answer_in_place(direct, MHD_HTTP_SWITCHING_PROTOCOLS);
    } else if (connection_has_only_head(request->connection)) {
        request_add_header(request, "Connection", "Upgrade");
        prepare_head(direct, MHD_HTTP_SWITCHING_PROTOCOLS);
        respond(direct, MHD_HTTP_SWITCHING_PROTOCOLS, NULL, NULL);
        detach(direct);
    } else {
        respond(direct, MHD_HTTP_SWITCHING_PROTOCOLS, NULL,
                MHD_create_response_for_upgrade(on_upgraded, request));
    }
}
