#include "bridge/subscription/cursor.h"

enum {
    CURSOR_MAX = 16384
};

static void add_number(struct buffer *out, struct slice lead, uint64_t number)
{
    buffer_add(out, lead);
    buffer_add_hex(out, number);
}

void cursor_add_position(struct buffer *out, struct slice feed, const struct position *position)
{
    buffer_add(out, feed);
    if (position->has_offset) {
        add_number(out, SLICE("."), position->epoch);
        add_number(out, SLICE("."), position->next);
        if (position->checkpoint.head > 0) {
            add_number(out, SLICE(".c"), position->checkpoint.checksum);
            if (position->checkpoint.head != position->next)
                add_number(out, SLICE(".h"), position->checkpoint.head);
        }

        /* Release 0.1 wrote no checkpoint, so with one, no mark is needed to say "unshaped". */
        bool is_implied = position->shape == CURSOR_UNSHAPED && position->checkpoint.head > 0;
        if (position->shape != 0 && !is_implied)
            add_number(out, SLICE(".k"), position->shape);
        if (position->in_snapshot)
            add_number(out, SLICE(".s"), position->snapshot_from);
        if (position->until > 0)
            add_number(out, SLICE(".u"), position->until);
        if (position->held_until_ms > 0)
            add_number(out, SLICE(".t"), (uint64_t)position->held_until_ms);
        if (position->recent.wanted > 0) {
            add_number(out, SLICE(".n"), position->recent.wanted);
            add_number(out, SLICE(".b"), position->recent.before);
        }
        if (position->loading)
            buffer_add(out, SLICE(".l"));
        if (position->is_partial)
            buffer_add(out, SLICE(".p"));
    }
    /* A position always has a dot, so that a stray word is not taken for one. */
    if (position->ready_owed || !position->has_offset)
        buffer_add(out, SLICE(".r"));
    if (position->told_down)
        buffer_add(out, SLICE(".x"));
}

static bool read_mark(struct slice mark, struct position *position)
{
    if (slice_is(mark, "r"))
        return position->ready_owed = true;
    if (slice_is(mark, "x"))
        return position->told_down = true;
    if (!position->has_offset || mark.len == 0)
        return false;
    if (slice_is(mark, "l"))
        return position->loading = true;
    if (slice_is(mark, "p"))
        return position->is_partial = true;

    uint64_t number;
    if (!slice_to_number((struct slice){mark.data + 1, mark.len - 1}, 16, &number))
        return false;
    switch (mark.data[0]) {
    case 'c':
        position->checkpoint = (struct checkpoint){position->next, (uint32_t)number};
        position->shape = position->shape != 0 ? position->shape : CURSOR_UNSHAPED;
        return number <= UINT32_MAX;
    case 'h':
        position->checkpoint.head = number;
        return true;
    case 'k':
        position->shape = (uint32_t)number;
        return number <= UINT32_MAX;
    case 's':
        position->snapshot_from = number;
        return position->in_snapshot = true;
    case 'u':
        position->until = number;
        return true;
    case 'n':
        position->recent.wanted = number;
        return position->recent.is_long = true;
    case 'b':
        position->recent.before = number;
        return true;
    case 't':
        position->held_until_ms = (int64_t)(number & INT64_MAX);
        return true;
    default:
        return false;
    }
}

/* `fields` is what follows the feed's name. */
static bool read_position(struct slice fields, struct position *position)
{
    struct slice field;
    *position = (struct position){0};
    if (!slice_split(&fields, '.', &field))
        return false;
    if (slice_to_number(field, 16, &position->epoch)) {
        if (!slice_split(&fields, '.', &field) || !slice_to_number(field, 16, &position->next))
            return false;
        position->has_offset = true;
    } else if (!read_mark(field, position)) {
        return false;
    }
    while (slice_split(&fields, '.', &field))
        if (!read_mark(field, position))
            return false;
    return true;
}

bool cursor_find_position(struct slice cursor, struct slice feed, struct position *position)
{
    *position = (struct position){0};
    if (cursor.len == 0 || cursor.len > CURSOR_MAX)
        return cursor.len == 0;
    struct slice fields;
    while (slice_split(&cursor, '~', &fields)) {
        struct slice name;
        struct position found;
        if (!slice_split(&fields, '.', &name) || name.len == 0 || !read_position(fields, &found))
            return false;
        if (slice_equal(name, feed))
            *position = found;
    }
    return true;
}
