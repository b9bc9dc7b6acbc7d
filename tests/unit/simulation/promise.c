#include "tests/unit/simulation/promise.h"

#include "bridge/subscription/cursor.h"
#include "tests/unit/simulation/chance.h"

static bool keeps_values(unsigned feed)
{
    return feed == 0;
}

static bool matches(const struct wishes *wishes, unsigned feed, const struct record *record)
{
    if (record->kind != RECORD_MESSAGE || !(wishes->keys[feed] >> record->key & 1))
        return false;
    if (record->body == 0 && (keeps_values(feed) || wishes->tests_data))
        return keeps_values(feed);
    return (wishes->colours == 0 || (wishes->colours >> record->colour & 1)) &&
           (!wishes->only_urgent || record->is_urgent);
}

/* Whether this message, which fails `where`, may come as a removal. A spare one is harmless. */
static bool may_remove(const struct wishes *wishes, unsigned feed, const struct record *record)
{
    return wishes->snapshot && keeps_values(feed) && record->kind == RECORD_MESSAGE &&
           (wishes->keys[feed] >> record->key & 1) && !matches(wishes, feed, record);
}

/* The offset of the first match from `from` on, or `until` if there is none before that. */
static uint64_t first_match(const struct promise *promise, unsigned feed, uint64_t from,
                            uint64_t until)
{
    const struct stream *stream = promise->feeds[feed].stream;
    for (size_t i = stream_seek(stream, from);
         i < stream->count && stream->records[i].offset < until; i++)
        if (matches(&promise->wishes, feed, &stream->records[i]))
            return stream->records[i].offset;
    return until;
}

static void require_none_missed(const struct promise *promise, unsigned feed, uint64_t until)
{
    uint64_t missed = first_match(promise, feed, promise->feeds[feed].must_from, until);
    require(missed == until, "%s %ju has not come", feed_names[feed], (uintmax_t)missed);
}

/* ---- Starting ---- */

static void start(struct promise *promise, const struct source *source, unsigned feed)
{
    struct knowledge *known = &promise->feeds[feed];
    bool has_snapshot = promise->wishes.snapshot && keeps_values(feed);
    require(source->is_caught_up, "%s has a position before it has caught up", feed_names[feed]);
    *known = (struct knowledge){
        .stage = has_snapshot ? FLOATING : STARTED,
        .stream = source->stream,
        .life = source->life,
        .start = source->head,
        .may_from = source->head,
        .must_from = source->head,
        .safe = source->head,
        .ceiling = source->head,
        .is_loading = true,
        .told_down = known->told_down,
        .may_repeat_down = known->may_repeat_down,
    };
    if (promise->wishes.recent > 0)
        known->stage = RECALLING;
    promise->ready_owed = true;
}

static void recall(struct promise *promise, const struct source *source, unsigned feed)
{
    struct knowledge *known = &promise->feeds[feed];
    uint64_t floor = source_floor(source);
    uint64_t from = known->start > floor ? known->start : floor;
    unsigned wanted = promise->wishes.recent;
    for (size_t i = stream_seek(known->stream, known->start); i-- > 0 && wanted > 0;) {
        const struct record *record = &known->stream->records[i];
        if (record->offset >= floor && matches(&promise->wishes, feed, record)) {
            from = record->offset;
            wanted--;
        }
    }
    known->may_from = known->must_from = known->safe = from;
    known->recent_owed = promise->wishes.recent - wanted;
    known->stage = STARTED;
}

void promise_open(struct promise *promise, const struct node *node)
{
    for (unsigned feed = 0; feed < FEED_COUNT; feed++) {
        struct knowledge *known = &promise->feeds[feed];
        const struct source *source = &node->sources[feed];
        bool has_backlog = promise->is_resuming && known->stage == STARTED &&
                           source->is_caught_up && known->stream == source->stream;
        known->backlog_end = has_backlog ? source->head : 0;
        if (known->stage == RECALLING)
            known->stage = UNSTARTED;
        if (promise->wishes.wants[feed] && known->stage == UNSTARTED && source->is_caught_up)
            start(promise, source, feed);
    }
}

/* When a feed that was not caught up gives a position is the node's choice, and its cursor shows
 * it.
 */
static void note_cursor(struct promise *promise, const struct source *source, unsigned feed,
                        const char *cursor)
{
    struct knowledge *known = &promise->feeds[feed];
    struct position position;
    require(cursor_find_position(slice_of(cursor), slice_of(feed_names[feed]), &position),
            "the cursor %s is unreadable", cursor);
    if (!position.has_offset) {
        require(known->stage <= RECALLING, "the cursor %s has lost its position", cursor);
        return;
    }
    if (known->stage == UNSTARTED || (known->stage == RECALLING && known->life != source->life))
        start(promise, source, feed);
    if (known->stage == RECALLING)
        recall(promise, source, feed);
    if (known->stream == source->stream && source->is_caught_up && known->ceiling < source->head)
        known->ceiling = source->head;
}

/* ---- Events ---- */

static void hear_snapshot(struct promise *promise, const struct source *source, unsigned feed,
                          const struct record *record)
{
    struct knowledge *known = &promise->feeds[feed];
    require(promise->wishes.snapshot && known->is_loading, "a snapshot that is not owed");
    require(record->body != 0 && record == stream_last(known->stream, record->key, source->head),
            "the snapshot has %ju, which is not its key's last value", (uintmax_t)record->offset);
    if (known->stage == FLOATING)
        known->must_from = source->head;
}

static void hear_ordinary(struct promise *promise, unsigned feed, const struct record *record,
                          int64_t now_ms)
{
    struct knowledge *known = &promise->feeds[feed];
    unsigned latest_ms = promise->wishes.latest_ms;
    uint64_t offset = record->offset;
    require(offset >= known->may_from, "%ju is repeated, or from before the start",
            (uintmax_t)offset);
    known->may_from = known->safe = offset + 1;
    if (known->recent_owed > 0 && offset < known->start && matches(&promise->wishes, feed, record))
        known->recent_owed--;
    if (latest_ms == 0 && known->stage != FLOATING)
        require_none_missed(promise, feed, offset);
    if (latest_ms == 0 || known->stage == FLOATING)
        known->must_from = offset + 1;

    /* A spare removal follows a real one when the history has dropped that in mid-pass. */
    if (may_remove(&promise->wishes, feed, record) && !known->has_row[record->key])
        return;
    int64_t *came_ms = &known->came_ms[record->key];
    require(latest_ms == 0 || promise->is_resuming || *came_ms == 0 ||
                now_ms - *came_ms >= latest_ms,
            "%ju comes too soon after the last of its key", (uintmax_t)offset);
    *came_ms = known->is_loading ? 0 : now_ms;
}

static void hear_message(struct promise *promise, const struct source *source,
                         const struct told *told, int64_t now_ms)
{
    struct knowledge *known = &promise->feeds[told->feed];
    require(known->stage >= FLOATING, "a message before the start");
    const struct record *record = stream_at(known->stream, told->offset);
    require(record != NULL, "%ju is of another history", (uintmax_t)told->offset);
    if (may_remove(&promise->wishes, told->feed, record)) {
        require(told->removed && told->body == 0, "%ju fails `where`", (uintmax_t)told->offset);
    } else {
        require(record->body == told->body, "%ju is of another history", (uintmax_t)told->offset);
        require(matches(&promise->wishes, told->feed, record), "%ju does not match",
                (uintmax_t)told->offset);
        require(told->removed == (keeps_values(told->feed) && record->body == 0),
                "%ju is wrongly marked", (uintmax_t)told->offset);
    }
    require(told->offset >= known->after[record->key], "%ju is no newer than the last of its key",
            (uintmax_t)told->offset);
    if (told->snapshot)
        hear_snapshot(promise, source, told->feed, record);
    else
        hear_ordinary(promise, told->feed, record, now_ms);
    known->after[record->key] = told->offset + 1;
    known->has_row[record->key] = !told->removed;
    known->stage = STARTED;
}

static bool has_deletion(const struct stream *stream, uint64_t from, uint64_t until)
{
    for (size_t i = stream_seek(stream, from); i < stream_seek(stream, until); i++)
        if (stream->records[i].kind == RECORD_MESSAGE && stream->records[i].body == 0)
            return true;
    return false;
}

static void hear_gap(struct promise *promise, const struct source *source, const struct told *told)
{
    const struct knowledge *known = &promise->feeds[told->feed];
    const struct wishes *wishes = &promise->wishes;
    uint64_t floor = source_floor(source);
    require(known->stage >= FLOATING && source->is_caught_up, "a gap before the start");
    if (told->reason == GAP_RESET) {
        require(source->is_queue ? known->stream != source->stream
                                 : known->stream->epoch < source->stream->epoch,
                "a reset, though the cursor is good");
    } else {
        require(known->stream == source->stream, "a gap of another history is not a reset");
        require(known->safe < floor, "a gap, though the node has all from %ju on",
                (uintmax_t)known->safe);
        bool values_suffice = wishes->latest_ms > 0 && keeps_values(told->feed) &&
                              wishes->colours == 0 && !wishes->only_urgent &&
                              known->safe >= source->begin &&
                              !has_deletion(known->stream, known->safe, floor);
        require(!values_suffice, "a gap, though the last values make up for what is gone");
    }
    start(promise, source, told->feed);
}

/* A value from the start is owed unless its key has since left the subscriber's sight. */
static void require_snapshot(const struct promise *promise, unsigned feed, uint64_t head)
{
    const struct knowledge *known = &promise->feeds[feed];
    for (unsigned key = 0; key < KEY_COUNT; key++) {
        const struct record *value = stream_last(known->stream, key, head);
        while (value != NULL && value->body != 0 && matches(&promise->wishes, feed, value)) {
            if (value->offset < known->start) {
                require(known->after[key] > value->offset, "ready, without the last value %ju",
                        (uintmax_t)value->offset);
                break;
            }
            value = stream_last(known->stream, key, value->offset);
        }
    }
}

/* With `latest`, a later message of its key may stand in for one that was missed. */
static void require_backlog(const struct promise *promise, unsigned feed)
{
    const struct knowledge *known = &promise->feeds[feed];
    const struct stream *stream = known->stream;
    for (size_t i = stream_seek(stream, known->must_from);
         i < stream_seek(stream, known->backlog_end); i++) {
        const struct record *record = &stream->records[i];
        bool may_skip =
            promise->wishes.latest_ms > 0 && record != stream_last(stream, record->key, UINT64_MAX);
        require(!matches(&promise->wishes, feed, record) || may_skip ||
                    known->after[record->key] > record->offset,
                "ready, before the missed %s %ju", feed_names[feed], (uintmax_t)record->offset);
    }
}

static void hear_ready(struct promise *promise, bool is_partial)
{
    require(promise->ready_owed, "ready, a second time");
    promise->ready_owed = promise->is_resuming = false;
    for (unsigned feed = 0; feed < FEED_COUNT; feed++) {
        struct knowledge *known = &promise->feeds[feed];
        if (known->backlog_end > 0)
            require_backlog(promise, feed);
        known->backlog_end = 0;
        if (!promise->wishes.wants[feed] || (known->stage == STARTED && !known->is_loading))
            continue;
        require(known->stage >= FLOATING, "ready, before %s has started", feed_names[feed]);
        if (known->stage == FLOATING)
            known->must_from = known->ceiling;
        if (promise->wishes.snapshot && keeps_values(feed))
            require_snapshot(promise, feed, known->ceiling);
        require(known->recent_owed == 0 || is_partial, "ready, without %u recent messages of %s",
                known->recent_owed, feed_names[feed]);
        if (promise->wishes.latest_ms == 0)
            require_none_missed(promise, feed, known->start);
        known->stage = STARTED;
        known->is_loading = false;
    }
}

void promise_hear(struct promise *promise, const struct node *node, const struct told *told,
                  const char *cursor, int64_t now_ms)
{
    if (told != NULL && told->type == EVENT_GAP)
        hear_gap(promise, &node->sources[told->feed], told);
    for (unsigned feed = 0; feed < FEED_COUNT; feed++)
        if (promise->wishes.wants[feed])
            note_cursor(promise, &node->sources[feed], feed, cursor);
    if (told == NULL)
        return;

    /* With `latest`, last values stand in for recent messages that are evicted before their turn.
     */
    bool may_be_partial = promise->wishes.latest_ms > 0 && promise->wishes.recent > 0;
    require(!told->stale && (!told->partial || may_be_partial),
            "stale or partial, though the stream has every last value");
    struct knowledge *known = &promise->feeds[told->feed];
    if (told->type == EVENT_MESSAGE) {
        hear_message(promise, &node->sources[told->feed], told, now_ms);
    } else if (told->type == EVENT_READY) {
        hear_ready(promise, told->partial);
    } else if (told->type == EVENT_STATUS) {
        require(known->told_down == told->up || (known->may_repeat_down && !told->up),
                "a status that is no news");
        known->may_repeat_down = false;
        known->told_down = !told->up;
    }
}

/* ---- Silence ---- */

bool promise_is_servable(const struct promise *promise, const struct node *node, unsigned feed)
{
    const struct knowledge *known = &promise->feeds[feed];
    const struct source *source = &node->sources[feed];
    return source->is_caught_up && known->stage >= FLOATING && known->stream == source->stream &&
           known->ceiling <= source->head;
}

void promise_keep_up(struct promise *promise, unsigned feed, uint64_t head)
{
    struct knowledge *known = &promise->feeds[feed];
    if (known->safe >= head)
        return;
    uint64_t until = first_match(promise, feed, known->safe, head);
    const struct stream *stream = known->stream;
    for (size_t i = stream_seek(stream, until); i-- > stream_seek(stream, known->safe);)
        if (may_remove(&promise->wishes, feed, &stream->records[i]))
            until = stream->records[i].offset;
    known->safe = until;
}

static void require_newest(const struct promise *promise, unsigned feed, unsigned key,
                           uint64_t head)
{
    const struct knowledge *known = &promise->feeds[feed];
    const struct record *last = stream_last(known->stream, key, head);
    bool has_state = promise->wishes.snapshot && keeps_values(feed);
    if (has_state && last != NULL && matches(&promise->wishes, feed, last))
        require(known->after[key] == last->offset + 1 ||
                    (last->body == 0 && known->after[key] == 0),
                "the subscriber's state lacks %s %ju", feed_names[feed], (uintmax_t)last->offset);
    if (last != NULL && may_remove(&promise->wishes, feed, last)) {
        require(!known->has_row[key], "the subscriber keeps a row that %ju took out of `where`",
                (uintmax_t)last->offset);
        return;
    }
    while (last != NULL && !matches(&promise->wishes, feed, last))
        last = stream_last(known->stream, key, last->offset);
    if (last != NULL && known->stage == STARTED && last->offset >= known->must_from)
        require(known->after[key] == last->offset + 1,
                "%s %ju, the newest of its key, has not come", feed_names[feed],
                (uintmax_t)last->offset);
}

void promise_audit(const struct promise *promise, const struct node *node)
{
    bool is_all_served = true;
    for (unsigned feed = 0; feed < FEED_COUNT; feed++) {
        const struct knowledge *known = &promise->feeds[feed];
        const struct source *source = &node->sources[feed];
        if (!promise->wishes.wants[feed])
            continue;
        require(known->told_down == source->is_down || (!source->is_down && !source->is_caught_up),
                "the status of %s has not come", feed_names[feed]);
        if (!promise_is_servable(promise, node, feed)) {
            bool may_search = known->stage >= FLOATING && !source->is_queue &&
                              (source->search > 0 || source->feed->end_wanted);
            require(!source->is_caught_up || may_search ||
                        (known->stage >= FLOATING && known->stream == source->stream),
                    "silence on %s, where a start or a gap is due", feed_names[feed]);
            is_all_served = false;
            continue;
        }
        for (unsigned key = 0; key < KEY_COUNT; key++)
            require_newest(promise, feed, key, source->head);
        if (promise->wishes.latest_ms == 0 && known->stage == STARTED)
            require_none_missed(promise, feed, source->head);
    }
    require(!is_all_served || !promise->ready_owed, "ready has not come");
}
