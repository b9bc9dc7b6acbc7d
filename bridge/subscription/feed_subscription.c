#include "bridge/subscription/feed_subscription.h"

#include "bridge/config/shape.h"
#include "bridge/subscription/feed_views.h"

static bool is_valid(const struct feed_subscription *feed_sub)
{
    return feed_sub->accepted && feed_sub->restarts == feed_sub->view->restarts;
}

/* A position in this history has the view's checkpoint. The position keeps a copy for when the
 * history is replaced. */
static struct checkpoint checkpoint_of(const struct feed_subscription *feed_sub)
{
    return is_valid(feed_sub) ? feed_sub->view->checkpoint : feed_sub->position.checkpoint;
}

static void wake(struct waiter *waiter, uint64_t offset)
{
    struct feed_subscription *feed_sub = CONTAINER_OF(waiter, struct feed_subscription, waiter);
    struct subscription *subscription = feed_sub->subscription;
    if (waiter->is_idle)
        feed_sub->position.next = offset;
    feed_sub->position.checkpoint = checkpoint_of(feed_sub);
    waiter->is_idle = false;
    if (!subscription->is_awake) {
        subscription->is_awake = true;
        subscription->wake(subscription->context);
    }
}

void feed_subscription_attach(struct feed_subscription *feed_sub, struct feed_view *view,
                              struct slice description)
{
    *feed_sub = (struct feed_subscription){
        .waiter.wake = wake,
        .subscription = feed_sub->subscription,
        .position = feed_sub->position,
        .view = view,
        .filter = feed_view_take_filter(view, description),
    };
    list_init(&feed_sub->waiter.link);
}

void feed_subscription_detach(struct feed_subscription *feed_sub)
{
    list_remove(&feed_sub->waiter.link);
    feed_view_return_filter(feed_sub->view, feed_sub->filter);
}

struct position feed_subscription_position(const struct feed_subscription *feed_sub)
{
    struct position position = feed_sub->position;
    position.ready_owed = feed_sub->subscription->ready_owed;
    position.checkpoint = checkpoint_of(feed_sub);
    if (feed_sub->waiter.is_idle)
        position.next = feed_sub->view->head;
    if (position.recent.wanted > 0 && !position.recent.is_long)
        position.has_offset = false;
    return position;
}

static bool has_backlog(const struct feed_subscription *feed_sub)
{
    return feed_sub->position.next < feed_sub->backlog_end;
}

bool feed_subscription_is_loaded(const struct feed_subscription *feed_sub)
{
    return is_valid(feed_sub) && !feed_sub->position.loading && !has_backlog(feed_sub);
}

/* Whether it begins with messages from the history, by `recent` or `since`. */
static bool looks_back(const struct subscription *subscription)
{
    return subscription->recent > 0 || subscription->since.kind != SINCE_NONE;
}

static uint32_t shape_of(const struct feed_settings *feed)
{
    if (feed->shape != NULL)
        return feed->shape->digest;
    return feed->mode == FEED_STREAM ? CURSOR_UNSHAPED : 0;
}

static void accept(struct feed_subscription *feed_sub)
{
    const struct subscription *subscription = feed_sub->subscription;
    feed_sub->accepted = true;
    feed_sub->position.shape = shape_of(feed_sub->view->feed->settings);
    feed_sub->restarts = feed_sub->view->feed->restarts;
    feed_sub->offset_reuses = feed_sub->view->feed->offset_reuses;
    feed_sub->search = 0;
    feed_sub->backlog_end =
        subscription->ready_repeats && !subscription->ready_first ? feed_sub->view->head : 0;
}

/* The view has caught up under the lock that the caller holds. */
static void move_to_head(struct feed_subscription *feed_sub)
{
    /* With `since` alone, the count only marks that the beginning has yet to be found. */
    uint64_t recent = feed_sub->subscription->recent;
    if (recent == 0 && looks_back(feed_sub->subscription))
        recent = 1;
    const struct feed_view *view = feed_sub->view;
    bool snapshot = feed_sub->subscription->snapshot && view->feed->settings->last_value;
    feed_sub->position = (struct position){
        .has_offset = true,
        .epoch = view->feed->epoch,
        .next = view->head,
        .checkpoint = view->checkpoint,
        .recent = {.wanted = recent, .before = view->head},
        .in_snapshot = snapshot,
        .loading = snapshot || recent > 0,
        .told_down = feed_sub->position.told_down,
    };
    feed_sub->subscription->ready_owed = true;
    accept(feed_sub);
}

static void write_gap(struct feed_subscription *feed_sub, struct writer *writer,
                      enum gap_reason reason)
{
    struct feed *feed = feed_sub->view->feed;
    feed_view_catch_up(feed_sub->view);
    move_to_head(feed_sub);
    feed->counters.gaps[reason]++;
    writer_put(writer, &(struct event){.type = EVENT_GAP,
                                       .subscription = feed_sub->subscription,
                                       .feed = feed->settings,
                                       .reason = reason});
}

/* Whether the last values show that none of its keys has had a message since its position. */
static bool has_quiet_keys(const struct feed_subscription *feed_sub)
{
    const struct filter *filter = feed_sub->filter;
    for (size_t i = 0; filter->is_literal && i < filter->pattern_count; i++) {
        const struct history_key *key =
            history_find_key(&feed_sub->view->feed->history, filter->patterns[i].text);
        if (key != NULL && (key->value == NULL || key->value->offset >= feed_sub->position.next))
            return false;
    }
    return filter->is_literal;
}

/* Whether messages that it needs have been evicted. With `latest`, the last values replace them,
 * unless one was a deletion. That does not hold with `where`, since a value that fails it may have
 * replaced a deletion, or a value that passed. */
static bool has_fallen_out(const struct feed_subscription *feed_sub)
{
    const struct history *history = &feed_sub->view->feed->history;
    if (feed_sub->position.next >= history->floor)
        return false;
    if (!history->keeps_values || feed_sub->position.next < history->deletion_floor)
        return true;
    bool values_make_up =
        feed_sub->subscription->latest_ms > 0 && feed_sub->filter->where_count == 0;
    return !values_make_up && !has_quiet_keys(feed_sub);
}

/* How far a node must have read before it can check this position. */
static uint64_t reach_of(const struct position *position)
{
    uint64_t reach = position->until > position->next ? position->until : position->next;
    return position->checkpoint.head > reach ? position->checkpoint.head : reach;
}

/* Whether a position that is not in this history is now known to be invalid. In a stream, that
 * takes a search for the stream's end, which this asks for. */
static bool has_searched(struct feed_subscription *feed_sub)
{
    struct feed *feed = feed_sub->view->feed;
    const struct position *position = &feed_sub->position;
    if (feed->settings->mode == FEED_QUEUE || position->epoch == EPOCH_UNREADABLE ||
        (feed_sub->accepted && position->epoch != feed->epoch))
        return true;
    if (feed_sub->search == 0)
        feed_sub->search = feed_request_end_search(feed, position->epoch, reach_of(position));
    return feed->searches_done >= feed_sub->search;
}

static bool is_foreign(const struct feed_subscription *feed_sub)
{
    const struct feed *feed = feed_sub->view->feed;
    const struct position *position = &feed_sub->position;
    return position->epoch != feed->epoch || reach_of(position) > feed->history.head;
}

/* Whether what it has read had the keys and data that this history gives the same messages. A
 * cursor of release 0.1 does not say, and is taken to fit any settings that the release had. */
static bool has_same_shape(const struct position *position, const struct feed_settings *feed)
{
    return position->shape == shape_of(feed) ||
           (position->shape == 0 && (feed->shape == NULL || shape_has_only_key_headers(feed)));
}

enum position_origin feed_subscription_find_origin(struct feed_subscription *feed_sub)
{
    feed_assert_locked(feed_sub->view->feed);
    const struct feed *feed = feed_sub->view->feed;
    const struct position *position = &feed_sub->position;
    if (feed_sub->accepted && feed_sub->offset_reuses != feed->offset_reuses)
        return ORIGIN_ANOTHER_HISTORY;
    if (!has_same_shape(position, feed->settings))
        return ORIGIN_ANOTHER_HISTORY;
    if (is_foreign(feed_sub))
        return has_searched(feed_sub) ? ORIGIN_ANOTHER_HISTORY : ORIGIN_UNDECIDED;

    /* This history has these offsets, but the subscriber may have seen other records at them. A
     * position before the history needs no proof, since has_fallen_out decides. */
    enum checkpoint_comparison comparison =
        checkpoints_compare(&feed->checkpoints, position->checkpoint);
    if (comparison == CHECKPOINT_DIFFERS)
        return ORIGIN_ANOTHER_HISTORY;
    bool is_unproven = comparison == CHECKPOINT_UNKNOWN && position->next >= feed->history.floor;
    return is_unproven ? ORIGIN_UNPROVEN : ORIGIN_THIS_HISTORY;
}

/* Nothing is sent during the search for recent messages, so starting it again loses nothing. */
static bool must_start_again(struct feed_subscription *feed_sub)
{
    const struct recent_search *recent = &feed_sub->position.recent;
    return recent->wanted > 0 &&
           (!recent->is_long || recent->before < feed_sub->view->feed->history.floor ||
            is_foreign(feed_sub) ||
            feed_subscription_find_origin(feed_sub) == ORIGIN_ANOTHER_HISTORY);
}

static void check_position(struct feed_subscription *feed_sub, struct writer *writer)
{
    if (!feed_sub->position.has_offset || must_start_again(feed_sub)) {
        move_to_head(feed_sub);
        return;
    }
    enum position_origin origin = feed_subscription_find_origin(feed_sub);
    if (origin == ORIGIN_UNDECIDED)
        return;
    if (origin == ORIGIN_ANOTHER_HISTORY)
        write_gap(feed_sub, writer, GAP_RESET);
    else if (origin == ORIGIN_UNPROVEN || has_fallen_out(feed_sub))
        write_gap(feed_sub, writer, GAP_EXPIRED);
    else
        accept(feed_sub);
}

void feed_subscription_start(struct feed_subscription *feed_sub)
{
    struct feed_view *view = feed_sub->view;
    if (feed_sub->position.has_offset)
        return;
    pthread_rwlock_rdlock(&view->feed->lock);
    feed_view_catch_up(view);
    if (view->caught_up)
        move_to_head(feed_sub);
    pthread_rwlock_unlock(&view->feed->lock);
}

/* A feed that is still starting is neither up nor down. */
static void write_status(struct feed_subscription *feed_sub, struct writer *writer)
{
    const struct feed_view *view = feed_sub->view;
    bool has_changed =
        feed_sub->position.told_down != view->is_down || (feed_sub->repeats_down && view->is_down);
    feed_sub->repeats_down = false;
    if (!has_changed || (!view->is_down && !view->caught_up))
        return;
    feed_sub->position.told_down = view->is_down;
    writer_put(writer, &(struct event){.type = EVENT_STATUS,
                                       .subscription = feed_sub->subscription,
                                       .feed = view->feed->settings,
                                       .up = !view->is_down});
}

void feed_subscription_check(struct feed_subscription *feed_sub, struct writer *writer)
{
    struct feed_view *view = feed_sub->view;
    if (!feed_subscription_has_work(feed_sub))
        return;
    if (is_valid(feed_sub)) {
        write_status(feed_sub, writer);
        return;
    }
    pthread_rwlock_rdlock(&view->feed->lock);
    feed_view_catch_up(view);
    write_status(feed_sub, writer);
    if (view->caught_up)
        check_position(feed_sub, writer);
    if (!is_valid(feed_sub))
        list_append(&view->waiting, &feed_sub->waiter.link);
    pthread_rwlock_unlock(&view->feed->lock);
}

/* A snapshot is the last values from before `next`. What has replaced one since is in the log
 * between `next` and `until`, and follows as an ordinary message. */
static bool read_snapshot(struct feed_subscription *feed_sub, struct scan *scan)
{
    struct position *position = &feed_sub->position;
    position->until = feed_sub->view->head;
    position->is_partial = position->is_partial || history_is_partial(scan->history);
    scan->event.snapshot = true;
    position->in_snapshot = !scan_values(scan, &position->snapshot_from, position->next);
    scan->event.snapshot = false;
    position->is_partial = position->is_partial || scan->is_partial;
    return !position->in_snapshot;
}

/* One pass reads up to a head that is fixed when it begins, so that it ends even on a feed that is
 * always busy. True when the pass is over. */
static bool read_pass(struct feed_subscription *feed_sub, struct scan *scan)
{
    struct position *position = &feed_sub->position;
    uint64_t floor = scan->history->floor;
    if (position->in_snapshot && !read_snapshot(feed_sub, scan))
        return false;
    if (!position->loading && !scan->newest_only) {
        position->until = 0;
        return scan_log(scan, &position->next, feed_sub->view->head);
    }
    if (position->until == 0 || (position->loading && position->next < floor))
        position->until = feed_sub->view->head;
    if (position->next < floor &&
        !scan_values(scan, &position->next, floor < position->until ? floor : position->until))
        return false;
    if (!scan_log(scan, &position->next, position->until))
        return false;
    position->until = 0;
    position->loading = false;
    return true;
}

static bool begin_at(struct entry *entry, void *position)
{
    ((struct position *)position)->next = entry->offset;
    return true;
}

/* Lowers the position to the first message that `recent` and `since` ask for. False if that takes
 * another turn. */
static bool look_back(struct feed_subscription *feed_sub, const struct scan *scan, int64_t now_ms)
{
    const struct subscription *subscription = feed_sub->subscription;
    struct position *position = &feed_sub->position;
    struct history_start start = {0};
    if (subscription->since.kind != SINCE_NONE)
        start = history_seek_time(scan->history, since_time(subscription->since, now_ms));

    struct backward_search search = {.from = start.offset,
                                     .before = position->recent.before,
                                     .wanted = position->recent.wanted,
                                     .take = begin_at,
                                     .context = position};
    if (subscription->recent == 0) {
        position->next = start.offset < position->next ? start.offset : position->next;
    } else if (!scan_back(scan, &search)) {
        position->recent = (struct recent_search){search.wanted, search.before, true};
        return false;
    }
    position->recent = (struct recent_search){0};
    position->is_partial = position->is_partial || (start.is_partial && search.wanted > 0);
    if (position->next < scan->history->floor)
        position->next = scan->history->floor;
    return true;
}

/* Finds where the first messages begin, or moves a snapshot that has not begun up to the present.
 * False if that takes another turn. */
static bool find_beginning(struct feed_subscription *feed_sub, const struct scan *scan,
                           int64_t now_ms)
{
    struct position *position = &feed_sub->position;
    if (position->recent.wanted > 0)
        return look_back(feed_sub, scan, now_ms);
    if (position->in_snapshot && position->snapshot_from == 0 &&
        !looks_back(feed_sub->subscription))
        position->next = feed_sub->view->head;
    return true;
}

/* The caller holds the lock. The result is as for feed_subscription_read. */
static bool read_history(struct feed_subscription *feed_sub, struct writer *writer, int64_t now_ms,
                         struct rendering_result *result)
{
    struct feed_view *view = feed_sub->view;
    struct position *position = &feed_sub->position;
    uint32_t latest_ms = feed_sub->subscription->latest_ms;
    bool was_loading = position->loading;
    bool was_in_pass = position->until > 0;

    /* `latest` skips none of the messages that `recent` and `since` ask for. */
    bool is_looking_back = was_loading && looks_back(feed_sub->subscription);
    struct scan scan = {
        .history = &view->feed->history,
        .filter = feed_sub->filter,
        .examined = &feed_sub->subscription->views->examined,
        .writer = writer,
        .event = {.subscription = feed_sub->subscription,
                  .feed = view->feed->settings,
                  .shows_time = feed_sub->filter->shows_time},
        .newest_only = latest_ms > 0 && !is_looking_back,
    };

    /* Last values and the floor are as of the feed's head, which the view may not have reached. */
    if (was_loading || position->next < view->feed->history.floor ||
        view->restarts != view->feed->restarts)
        feed_view_catch_up(view);
    if (!is_valid(feed_sub))
        return true;
    if (!find_beginning(feed_sub, &scan, now_ms))
        return false;
    if (has_fallen_out(feed_sub)) {
        bool was_lost = position->next < view->feed->history.lost_until;
        write_gap(feed_sub, writer, was_lost ? GAP_EXPIRED : GAP_SLOW);
        return true;
    }

    /* Last values stand in for those of them that have been evicted meanwhile. */
    if (is_looking_back && position->next < scan.history->floor && !has_quiet_keys(feed_sub))
        position->is_partial = true;

    size_t before = writer->events;
    bool is_over = read_pass(feed_sub, &scan);
    *result = (struct rendering_result){position->next, scan.first_ms, writer->events - before};
    if (is_over && latest_ms > 0 && (result->events > 0 || was_in_pass))
        position->held_until_ms = now_ms + latest_ms;
    return is_over && was_loading;
}

/* Whether its cursor is nothing but the feed, the epoch and the offset. */
static bool can_share(const struct feed_subscription *feed_sub, const struct writer *writer)
{
    const struct subscription *subscription = feed_sub->subscription;
    const struct position *position = &feed_sub->position;
    return writer->shareable && feed_sub->filter->is_shared && subscription->feed_count == 1 &&
           subscription->latest_ms == 0 && !subscription->ready_owed && !position->loading &&
           !position->in_snapshot && !position->told_down && position->until == 0;
}

static bool read_or_replay(struct feed_subscription *feed_sub, struct writer *writer,
                           int64_t now_ms, struct rendering_result *result)
{
    struct feed_view *view = feed_sub->view;
    struct rendering_key key = {feed_sub->filter->id, feed_sub->position.next, view->head};
    bool shares = can_share(feed_sub, writer);
    const struct rendering_result *replayed =
        shares ? render_cache_replay(&view->render_cache, key, writer) : NULL;
    if (replayed != NULL) {
        *result = *replayed;
        feed_sub->position.next = replayed->next;
        return false;
    }
    struct output_mark mark = output_mark(writer->out);
    pthread_rwlock_rdlock(&view->feed->lock);
    bool stopped = read_history(feed_sub, writer, now_ms, result);
    pthread_rwlock_unlock(&view->feed->lock);
    if (shares && !stopped)
        render_cache_keep(&view->render_cache, key, writer, mark, *result);
    return stopped;
}

bool feed_subscription_read(struct feed_subscription *feed_sub, struct writer *writer,
                            int64_t now_ms)
{
    struct feed_view *view = feed_sub->view;
    struct position *position = &feed_sub->position;
    if (!feed_subscription_has_work(feed_sub))
        return false;
    if (position->held_until_ms <= now_ms)
        position->held_until_ms = 0;

    struct rendering_result result = {0};

    /* `latest` does not hold a backlog back, since `ready` would have to wait for it. */
    bool had_backlog = has_backlog(feed_sub);
    bool stopped = (position->held_until_ms == 0 || had_backlog) &&
                   read_or_replay(feed_sub, writer, now_ms, &result);
    position->checkpoint = checkpoint_of(feed_sub);
    view->messages_out += result.events;
    if (result.events > 0 && feed_sub->is_live && !stopped)
        feed_view_count_delay(view, now_ms - result.first_ms);
    if (stopped || !is_valid(feed_sub) || position->told_down != view->is_down)
        return true;
    if (had_backlog)
        return !has_backlog(feed_sub);

    if (position->next >= view->head && !position->loading && !position->in_snapshot) {
        feed_sub->is_live = feed_sub->waiter.is_idle = true;
        list_append(&feed_sub->filter->idle, &feed_sub->waiter.link);
    } else if (position->held_until_ms > 0) {
        list_append(&view->held, &feed_sub->waiter.link);
    }
    return false;
}
