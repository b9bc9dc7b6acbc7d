#include "amqp/trail.h"

/* The broker takes an offset for itself at the start of each segment. */
enum {
    STEP_MAX = 2
};

void trail_begin_check(struct trail *trail)
{
    trail->is_checking = trail->has_begun;
}

static enum trail_verdict start_over(struct trail *trail, enum trail_verdict verdict)
{
    *trail = (struct trail){.gone_below = verdict == TRAIL_TRUNCATED ? trail_head(trail) : 0};
    return verdict;
}

static bool contradicts(struct trail_point known, struct trail_point point)
{
    return known.offset == point.offset && known.fingerprint != point.fingerprint;
}

static enum trail_verdict check(struct trail *trail, struct trail_point point)
{
    if (point.offset > trail->last.offset)
        return start_over(trail, TRAIL_TRUNCATED);
    if (contradicts(trail->anchor, point) || contradicts(trail->last, point))
        return start_over(trail, TRAIL_REWRITTEN);
    trail->is_checking = point.offset < trail->last.offset;
    return trail->is_checking ? TRAIL_KNOWN : TRAIL_REJOINED;
}

enum trail_verdict trail_follow(struct trail *trail, struct trail_point point, bool is_marker)
{
    if (trail->is_checking)
        return check(trail, point);
    if (!trail->has_begun && point.offset < trail->gone_below)
        return start_over(trail, TRAIL_REWRITTEN);

    /* A jump is retention overtaking us, unless it is still there after a check: then other
     * clients have used those offsets to store their positions. */
    uint64_t head = trail_head(trail);
    if (trail->has_begun && (point.offset < head || (point.offset - head >= STEP_MAX &&
                                                     point.offset != trail->hole_end))) {
        trail->hole_end = point.offset;
        return TRAIL_JUMPED;
    }
    trail->has_begun = true;
    trail->last = point;
    if (is_marker || !trail->has_marker)
        trail->anchor = point;
    trail->has_marker = trail->has_marker || is_marker;
    return TRAIL_NEW;
}
