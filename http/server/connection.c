#include "http/server/connection.h"

#include <linux/tcp.h>
#include <sys/param.h>

#include "bridge/util/log.h"
#include "bridge/util/memory.h"
#include "http/server/pool_pages.h"
#include "http/worker/memory_budget.h"

enum {
    /* The time allowed for a head, and again for a body, however steadily they trickle in. */
    ARRIVAL_MS = 75000,
    /* The time allowed after a hang-up, when all input has arrived. libmicrohttpd misses a hang-up
     * that comes together with the last bytes. */
    LAST_BYTES_MS = 3000,
    /* Most connections are suspended or detached sooner, which saves them a change of watch. */
    WATCH_DELAY_MS = 100,
    /* The kernel takes a smaller answer at once, so that one is never refused or watched. */
    LARGE_ANSWER = 128 << 10,
    ANSWER_CHECK_MS = 1000,
    IDLE_CHECK_MS = CONNECTION_STALL_SECONDS * 1000 / 2,
    /* Touching released pages again costs as much as a poll, so only a long wait releases them. */
    RELEASE_PAGES_MS = 2000,
};

const char connection_no_cookies[] = "a=b";

static struct budget slots = BUDGET_INIT;
static struct budget waiting = BUDGET_INIT;

static void watch_for_hang_up(struct connection *connection)
{
    connection->is_watched = true;
    if (!loop_watch(&connection->worker->loop, connection->arrival.fd, EPOLLRDHUP | EPOLLET,
                    &connection->watch))
        shutdown(connection->arrival.fd, SHUT_RDWR);
}

/* libmicrohttpd's time-out would cut a longer idle_timeout short. It walks all connections that
 * have a time-out of their own in each run, so only those that stay idle for long get one. */
static void allow_stall(struct connection *connection, bool may_stall)
{
    if (connection->may_stall == may_stall)
        return;
    connection->may_stall = may_stall;
    (void)MHD_set_connection_option(connection->handle, MHD_CONNECTION_OPTION_TIMEOUT,
                                    may_stall ? 0U : (unsigned)CONNECTION_STALL_SECONDS);
}

/* A timer that is due sooner is left alone, since check_deadline sets it again. */
static void check_by(struct connection *connection, int64_t check_ms)
{
    if (connection->timer.index == 0 || connection->timer.due_ms > check_ms)
        timer_set(&connection->worker->loop, &connection->timer, check_ms);
}

static void set_deadline(struct connection *connection, int64_t allowed_ms)
{
    struct loop *loop = &connection->worker->loop;
    connection->deadline_ms = loop->now_ms + (connection->hung_up ? LAST_BYTES_MS : allowed_ms);
    check_by(connection, MIN(connection->deadline_ms, loop->now_ms + IDLE_CHECK_MS));
}

void connection_expect_input(struct connection *connection)
{
    connection->is_idle = false;
    allow_stall(connection, false);
    set_deadline(connection, ARRIVAL_MS);
}

void connection_await_request(struct connection *connection)
{
    connection->is_idle = true;
    set_deadline(connection, worker_settings(connection->worker)->idle_timeout_ms);
}

static void on_hang_up(struct watch *watch, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    (void)events;
    connection->hung_up = true;
    if (connection->deadline_ms != NEVER)
        connection_expect_input(connection);
    connection_abandon(connection);
}

void request_tell_abandoned(struct request *request)
{
    void (*abandoned)(void *context) = request->abandoned;
    request->abandoned = NULL;
    if (abandoned != NULL)
        abandoned(request->context);
}

void connection_abandon(struct connection *connection)
{
    struct request *request = &connection->request;
    if (!connection->has_request || request->stage != REQUEST_HELD)
        return;
    request_tell_abandoned(request);
    request_respond(request, 0, NULL, NULL);
}

static void evict(void *context)
{
    struct connection *connection = context;
    if (connection->has_request && connection->request.direct != NULL)
        connection->request.evict(connection->request.direct);
    connection_abandon(connection);
    shutdown(connection->arrival.fd, SHUT_RDWR);
}

struct payer connection_payer(struct connection *connection)
{
    return (struct payer){&connection->worker->loop, connection->holder, evict, connection};
}

void connection_set_holder(struct connection *connection, struct holder_id holder)
{
    connection->holder = holder;
    charge_set_holder(connection->slot, holder);
    charge_set_holder(connection->memory, holder);
}

static void release_pages_if_due(struct connection *connection)
{
    if (!connection->suspended || !connection->has_request)
        return;
    if (connection->worker->loop.now_ms >= connection->release_pages_ms) {
        pool_pages_release(connection->handle, connection->target);
        connection->release_pages_ms = NEVER;
    }
    check_by(connection, connection->release_pages_ms);
}

static void check_deadline(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, timer);
    struct worker *worker = connection->worker;
    const struct output *answer = connection->answer;
    if (!connection->is_watched)
        watch_for_hang_up(connection);
    allow_stall(connection, connection->is_idle);
    if (answer != NULL ? output_pins_too_much(answer)
                       : worker->loop.now_ms >= connection->deadline_ms)
        shutdown(connection->arrival.fd, SHUT_RDWR);
    else
        timer_set(&worker->loop, timer,
                  answer != NULL ? worker->loop.now_ms + ANSWER_CHECK_MS : connection->deadline_ms);
    release_pages_if_due(connection);
}

bool connection_keep_answer(struct connection *connection, const struct output *answer)
{
    struct worker *worker = connection->worker;
    if (connection->arrival.admin)
        return true;
    bool has_room = memory_budget_hold(&connection->memory, connection_payer(connection),
                                       connection->request.body.len + output_own_size(answer));
    if (output_size(answer) <= LARGE_ANSWER)
        return true;
    if (!has_room)
        return false;
    connection->answer = answer;
    timer_set(&worker->loop, &connection->timer, worker->loop.now_ms + ANSWER_CHECK_MS);
    return true;
}

static struct charge *take_slot_or_wait(struct payer payer, size_t limit)
{
    struct charge *slot = budget_take_spare(&slots, limit, payer);
    if (slot != NULL)
        return slot;
    log_line(LOG_LEVEL_WARNING,
             "refusing connections of whoever holds most: %zu are open; raise max_connections or "
             "the limit on open files, or add a node",
             limit);

    /* The queue never turns a newcomer away, or silent connections could keep it full. */
    return budget_take_anyway(&waiting, CONNECTIONS_WAITING_MAX, payer);
}

bool connection_claim_slot(struct connection *connection)
{
    struct charge *claimed = NULL;
    if (connection->slot->budget == &slots)
        return true;
    if (!budget_take(&slots, connection->arrival.limit, &claimed, connection->slot->payer, 1))
        return false;
    charge_release(&connection->slot);
    connection->slot = claimed;
    return true;
}

size_t connection_slots_taken(void)
{
    return slots.total;
}

struct connection *connection_new(struct worker *worker, struct task *run_instance,
                                  struct MHD_Connection *handle, const struct arrival *arrival,
                                  struct holder_id holder)
{
    struct connection *connection = memory_zeroed(sizeof *connection);
    *connection = (struct connection){.worker = worker,
                                      .run_instance = run_instance,
                                      .handle = handle,
                                      .arrival = *arrival,
                                      .holder = holder,
                                      .watch.ready = on_hang_up,
                                      .timer.fire = check_deadline};
    list_init(&connection->link);
    if (!arrival->admin)
        connection->slot = take_slot_or_wait(connection_payer(connection), arrival->limit);
    check_by(connection, worker->loop.now_ms + WATCH_DELAY_MS);
    connection_expect_input(connection);
    return connection;
}

void connection_free(struct connection *connection)
{
    loop_unwatch(&connection->worker->loop, -1, &connection->watch);
    timer_set(&connection->worker->loop, &connection->timer, NEVER);
    list_remove(&connection->link);
    charge_release(&connection->slot);
    free(connection);
}

void connection_suspend(struct connection *connection)
{
    if (connection->suspended)
        return;
    connection->suspended = true;
    MHD_suspend_connection(connection->handle);
    if (connection->has_request) {
        connection->release_pages_ms = connection->worker->loop.now_ms + RELEASE_PAGES_MS;
        check_by(connection, connection->release_pages_ms);
    }
    if (connection->hung_up || !connection->is_watched)
        watch_for_hang_up(connection); /* which reports an earlier hang-up again */
}

void connection_resume(struct connection *connection)
{
    if (!connection->suspended)
        return;
    connection->suspended = false;
    MHD_resume_connection(connection->handle);
    task_schedule(&connection->worker->loop, connection->run_instance);
}

struct socket connection_socket(const struct connection *connection)
{
    struct socket socket = {.fd = connection->arrival.fd};
    if (connection->arrival.tls)
        socket.tls = MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)
                         ->tls_session;
    return socket;
}

bool connection_has_only_head(const struct connection *connection)
{
    struct tcp_info info = {0};
    (void)getsockopt(connection->arrival.fd, IPPROTO_TCP, TCP_INFO, &info,
                     &(socklen_t){sizeof info});
    return info.tcpi_bytes_received ==
           MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
               ->header_size;
}

void connection_give_up_watch(struct connection *connection)
{
    if (connection->is_watched)
        loop_unwatch(&connection->worker->loop, connection->arrival.fd, &connection->watch);
    connection->is_watched = true;
}

void connection_take_back(struct connection *connection)
{
    watch_for_hang_up(connection);
    connection_resume(connection);
}
