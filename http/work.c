#include "http/work.h"

#include "bridge/feed.h"
#include "bridge/memory.h"
#include "http/server.h"

struct work {
    struct worker worker;
    struct loop *loop;
    struct reader *reader; /* NULL once it is closed, and waits for `left` */
    struct letter farewell;
    struct list unsent, sent; /* deliveries, oldest first */
    unsigned count;
    bool is_up, told_down, told_ready, is_known;
};

/* From the broker's thread: a delivery, or with no tag a change of status. */
struct notice {
    struct letter letter;
    struct list link;
    struct work *work;
    struct entry *entry; /* until it has been written */
    uint64_t tag;
    int64_t arrived_ms;
    bool redelivered, up;
};

static void free_notice(struct notice *notice)
{
    if (notice->entry != NULL)
        shared_release(&notice->entry->shared);
    free(notice);
}

/* A write that is under way may keep the entry for a while. */
static void drop_entry(struct work *work, struct notice *notice)
{
    if (notice->entry == NULL)
        return;
    client_let_go(work->reader->client, notice->entry->size);
    shared_orphan(&notice->entry->shared, notice->entry->size);
    notice->entry = NULL;
}

static void forget(struct work *work, struct list *link)
{
    struct notice *notice = CONTAINER_OF(link, struct notice, link);
    list_remove(link);
    work->count--;
    drop_entry(work, notice);
    free_notice(notice);
}

static void forget_all(struct work *work)
{
    LIST_EACH (link, &work->sent)
        forget(work, link);
    LIST_EACH (link, &work->unsent)
        forget(work, link);
}

static void open_notice(struct letter *letter, struct loop *loop)
{
    struct notice *notice = CONTAINER_OF(letter, struct notice, letter);
    struct work *work = notice->work;
    if (work->reader == NULL) {
        free_notice(notice);
        return;
    }
    if (notice->tag == 0) {
        work->is_known = true;
        work->is_up = notice->up;
        free_notice(notice);
        if (!work->is_up) /* the broker has taken them back */
            LIST_EACH (link, &work->unsent)
                forget(work, link);
    } else if (!client_hold(work->reader->client, notice->entry->size, &(struct refusal){0})) {
        free_notice(notice); /* after ack_timeout it goes to the next subscriber */
    } else {
        /* One more than it may hold means that the oldest has been taken back. */
        if (work->count == work->worker.prefetch)
            forget(work, list_is_empty(&work->sent) ? work->unsent.next : work->sent.next);
        notice->arrived_ms = loop->now_ms;
        list_init(&notice->link);
        list_append(&work->unsent, &notice->link);
        work->count++;
    }
    reader_wake(work->reader);
}

/* Thread: any. */
static void post_notice(struct worker *worker, struct notice contents)
{
    struct notice *notice = memory_zeroed(sizeof *notice);
    *notice = contents;
    notice->letter.open = open_notice;
    notice->work = CONTAINER_OF(worker, struct work, worker);
    loop_post(notice->work->loop, &notice->letter);
}

static void post_delivery(struct worker *worker, struct entry *entry, uint64_t tag,
                          bool redelivered)
{
    post_notice(worker, (struct notice){.entry = entry, .tag = tag, .redelivered = redelivered});
}

static void post_status(struct worker *worker, bool up)
{
    post_notice(worker, (struct notice){.up = up});
}

static void open_farewell(struct letter *letter, struct loop *loop)
{
    (void)loop;
    struct work *work = CONTAINER_OF(letter, struct work, farewell);
    shared_release(&work->worker.feed->shared);
    free(work);
}

static void post_farewell(struct worker *worker)
{
    struct work *work = CONTAINER_OF(worker, struct work, worker);
    loop_post(work->loop, &work->farewell);
}

struct work *work_open(struct reader *reader, struct feed *feed, unsigned prefetch)
{
    struct work *work = memory_zeroed(sizeof *work);
    shared_retain(&feed->shared);
    work->worker = (struct worker){.feed = feed,
                                   .prefetch = prefetch,
                                   .deliver = post_delivery,
                                   .status = post_status,
                                   .left = post_farewell};
    work->loop = reader->client->loop;
    work->reader = reader;
    work->farewell.open = open_farewell;
    list_init(&work->unsent);
    list_init(&work->sent);
    struct uplink *uplink = work->loop->server->uplink;
    uplink->join(uplink, &work->worker);
    return work;
}

void work_close(struct work *work)
{
    struct uplink *uplink = work->loop->server->uplink;
    forget_all(work);
    work->reader = NULL;
    uplink->leave(uplink, &work->worker);
}

struct work *work_move(struct work *work, struct feed *feed)
{
    struct work *moved = work_open(work->reader, feed, work->worker.prefetch);
    moved->told_down = work->told_down;
    work_close(work);
    return moved;
}

static void write_status(struct work *work, struct writer *writer)
{
    struct event event = {.feed = work->worker.feed->settings, .up = work->is_up};
    if (work->is_known && work->told_down == work->is_up) {
        work->told_down = !work->is_up;
        event.type = EVENT_STATUS;
        writer_put(writer, &event);
    }
    if (work->is_up && !work->told_ready) {
        work->told_ready = true;
        event.type = EVENT_READY;
        writer_put(writer, &event);
    }
}

bool work_read(struct work *work, struct writer *writer)
{
    struct feed *feed = work->worker.feed;
    write_status(work, writer);
    LIST_EACH (link, &work->unsent) {
        struct notice *notice = CONTAINER_OF(link, struct notice, link);
        if (work->loop->now_ms - notice->arrived_ms >= feed->settings->ack_timeout_ms) {
            forget(work, link); /* another worker has it by now */
            continue;
        }
        if (writer_is_full(writer))
            return true;
        writer_put(writer, &(struct event){.type = EVENT_MESSAGE,
                                           .feed = feed->settings,
                                           .entry = notice->entry,
                                           .tag = notice->tag,
                                           .redelivered = notice->redelivered});
        atomic_fetch_add_explicit(&feed->counters.messages_out, 1, memory_order_relaxed);
        drop_entry(work, notice);
        list_append(&work->sent, link);
    }
    return false;
}

bool work_settle(struct work *work, uint64_t tag, enum settlement how)
{
    LIST_EACH (link, &work->sent) {
        if (CONTAINER_OF(link, struct notice, link)->tag == tag) {
            struct uplink *uplink = work->loop->server->uplink;
            forget(work, link);
            uplink->settle(uplink, &work->worker, tag, how);
            return true;
        }
    }
    return false;
}

struct feed *work_feed(const struct work *work)
{
    return work->worker.feed;
}
