#include "daemon/service.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "amqp/brokers.h"
#include "bridge/util/clock.h"
#include "bridge/util/memory.h"
#include "daemon/commands.h"
#include "daemon/config/config.h"
#include "daemon/config/rotation.h"
#include "daemon/config/table.h"
#include "daemon/listeners.h"
#include "daemon/log_sink.h"

enum {
    TICK_MS = 1000,
    START_GRACE_S = 60,
    EXIT_GRACE_S = 30, /* after drain_time; a process that is still there then is stuck */
};

struct service {
    const char *path;
    const struct settings *first; /* as at the start, for what only a restart changes */
    struct feed_set *feed_set;
    struct rotation rotation;
    struct listeners listeners;
    struct brokers *brokers;
    struct server *server;
    int signal_fd, wake_fd;
    int tick_ms;
    bool has_watchdog, is_ready, is_draining;
    atomic_bool is_drained;
};

static void wake(void *context)
{
    struct service *service = context;
    (void)eventfd_write(service->wake_fd, 1);
}

static void note_drained(void *context)
{
    struct service *service = context;
    service->is_drained = true;
    wake(service);
}

static void raise_file_limit(const struct settings *settings)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur <= settings->max_connections)
        log_line(LOG_LEVEL_INFO,
                 "the limit of %ju open files allows fewer clients than max_connections; to serve "
                 "more, raise it with ulimit -n or LimitNOFILE=",
                 (uintmax_t)limit.rlim_cur);
}

/* Threads inherit the blocked signals, so these arrive only through the descriptor. */
static int catch_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool start(struct service *service)
{
    uint64_t watchdog_us;
    service->has_watchdog = sd_watchdog_enabled(0, &watchdog_us) > 0;
    if (service->has_watchdog && watchdog_us / 4000 < TICK_MS)
        service->tick_ms = (int)(watchdog_us / 4000) + 1;

    raise_file_limit(service->first);
    if (!listeners_open(&service->listeners, service->first))
        return false;
    if (service->signal_fd < 0 || service->wake_fd < 0) {
        log_line(LOG_LEVEL_ERROR, "cannot wait for signals; raise the limit of open files");
        return false;
    }
    if (service->first->feed_count == 0)
        log_line(LOG_LEVEL_WARNING, "no feed is configured; harecast.conf(5) shows how to add one");
    service->brokers = brokers_start(service->feed_set, wake, service);
    service->server = server_start(service->feed_set, brokers_api(service->brokers),
                                   service->listeners.all.items, service->listeners.all.count);
    if (service->server != NULL)
        listeners_announce(&service->listeners);
    return service->server != NULL;
}

static void stop(struct service *service)
{
    if (service->brokers != NULL)
        brokers_stop(service->brokers);
    if (service->server != NULL)
        server_stop(service->server);
    if (service->brokers != NULL)
        brokers_free(service->brokers);
    listeners_close(&service->listeners);
    refcount_release(&service->feed_set->refcount);
    (void)close(service->signal_fd);
    (void)close(service->wake_fd);
}

/* The new settings, or NULL with the cause appended to `error`. */
static struct settings *read_again(const struct service *service, struct buffer *error)
{
    if (service->path == NULL) {
        buffer_add_text(error, "there is no file to read; start with -c FILE to have one");
        return NULL;
    }
    struct settings *settings = config_load(service->path, error);
    if (settings == NULL)
        return NULL;
    enum section_id section = settings_find_added_or_removed(service->first, settings);
    if (section == SECTION_COUNT)
        return settings;
    buffer_printf(error, "adding or removing the %s section takes a restart",
                  config_sections[section].name);
    refcount_release(&settings->refcount);
    return NULL;
}

static void apply(void *context, struct settings *settings)
{
    struct service *service = context;
    struct feed_set *previous = service->feed_set;
    service->feed_set = feed_set_new(settings, previous);
    brokers_apply(service->brokers, service->feed_set);
    server_apply(service->server, service->feed_set);
    refcount_release(&previous->refcount);
}

static void reload(struct service *service, const struct signalfd_siginfo *signal)
{
    if (service->is_draining) {
        reload_command_answer(signal, "reload refused: the process is stopping");
        return;
    }
    if (service->is_ready)
        (void)sd_notify(0, "RELOADING=1");
    struct buffer refusal = {0};
    buffer_add_text(&refusal, "reload refused, and nothing changed: ");
    struct settings *settings = read_again(service, &refusal);
    bool is_accepted = settings != NULL;
    (void)sd_notifyf(0, "STATUS=%s", is_accepted ? "" : "The last reload was refused; see the log");
    if (is_accepted) {
        log_configure(settings->log_format, settings->log_level);
        settings_warn_if_restart_needed(service->first, settings);
        service->rotation = (struct rotation){0};
        apply(service, settings);
        refcount_release(&settings->refcount);
        log_always(LOG_LEVEL_INFO, "reloaded");
    } else {
        struct slice rest = buffer_slice(&refusal), line;
        while (slice_split(&rest, '\n', &line)) {
            char *text = memory_copy(line.data, line.len);
            log_always(LOG_LEVEL_ERROR, text);
            free(text);
        }
    }
    if (service->is_ready)
        (void)sd_notify(0, "READY=1");
    reload_command_answer(signal, is_accepted ? NULL : buffer_text(&refusal));
    buffer_free(&refusal);
}

static void drain(struct service *service)
{
    int64_t drain_ms = service->feed_set->settings->drain_time_ms;
    service->is_draining = true;
    unsigned limit_s = (unsigned)(drain_ms / 1000) + EXIT_GRACE_S;
    (void)alarm(limit_s);
    (void)sd_notifyf(0, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%u000000", limit_s);
    server_drain(service->server, service->listeners.public_inherited, note_drained, service);
    log_line(LOG_LEVEL_INFO,
             "stopping: sending clients away within %g s; a second signal stops at once",
             (double)drain_ms / 1000);
}

static void take_signals(struct service *service)
{
    struct signalfd_siginfo info;
    while (read(service->signal_fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo == SIGHUP) {
            reload(service, &info);
        } else if (!service->is_draining) {
            drain(service);
        } else {
            service->is_drained = true;
        }
    }
}

static void report_state(struct service *service)
{
    if (!service->is_ready && !service->is_draining && feed_set_has_started(service->feed_set)) {
        service->is_ready = true;
        log_always(LOG_LEVEL_INFO, "ready");
        (void)sd_notify(0, "READY=1");
    }

    /* A large stream takes long to refill, so systemd's time-out is extended. A feed that makes no
     * progress is reported down, which also counts as started. */
    if (!service->is_ready && !service->is_draining)
        (void)sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%d000000", START_GRACE_S);
    if (service->has_watchdog && server_is_alive(service->server))
        (void)sd_notify(0, "WATCHDOG=1");
}

static void serve(struct service *service)
{
    while (!service->is_drained) {
        log_tick(clock_now());
        if (!service->is_draining)
            rotation_check(&service->rotation, service->feed_set->settings, clock_now(), apply,
                           service);
        report_state(service);
        struct pollfd sources[] = {{.fd = service->signal_fd, .events = POLLIN},
                                   {.fd = service->wake_fd, .events = POLLIN}};
        (void)poll(sources, 2, service->tick_ms);
        eventfd_t wakes;
        (void)eventfd_read(service->wake_fd, &wakes);
        take_signals(service);
    }
}

int service_run(struct settings *settings, const char *path)
{
    log_start();
    log_configure(settings->log_format, settings->log_level);
    struct service service = {
        .path = path,
        .first = settings,
        .feed_set = feed_set_new(settings, NULL),
        .signal_fd = catch_signals(),
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .tick_ms = TICK_MS,
    };
    bool started = start(&service);
    if (started)
        serve(&service);
    stop(&service);
    if (started)
        log_line(LOG_LEVEL_INFO, "stopped");
    log_stop();
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
