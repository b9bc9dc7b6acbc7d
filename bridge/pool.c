#include "bridge/pool.h"

#include "bridge/journal.h"

static atomic_size_t total;

bool pool_hold(const struct settings *settings, size_t *drawn, size_t bytes)
{
    size_t wanted = bytes > POOL_SHARE ? bytes - POOL_SHARE : 0;
    if (wanted < *drawn)
        total -= *drawn - wanted;
    for (size_t before = total; wanted > *drawn;) {
        size_t after = before + (wanted - *drawn);
        if (after > settings->max_client_memory) {
            journal(JOURNAL_WARNING, "clients hold all of max_client_memory, so those that need "
                                     "much are refused; raise it, or add a node");
            return false;
        }
        if (atomic_compare_exchange_weak(&total, &before, after))
            break;
    }
    *drawn = wanted;
    return true;
}

void pool_release(size_t *drawn)
{
    if (*drawn > 0)
        total -= *drawn;
    *drawn = 0;
}

bool pool_refuse(struct refusal *why)
{
    return refuse(
        why, REFUSAL_UNAVAILABLE,
        "this node's clients hold all of max_client_memory; try again shortly, or ask for "
        "less at once");
}

size_t pool_batch(const struct settings *settings, size_t usual)
{
    /* The last message may pass the limit, hence half a share. */
    bool is_low = total + usual > settings->max_client_memory - settings->max_client_memory / 8;
    return is_low ? POOL_SHARE / 2 : usual;
}

size_t pool_drawn(void)
{
    return total;
}
