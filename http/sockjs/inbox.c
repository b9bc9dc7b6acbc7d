#include "http/sockjs/inbox.h"

enum {
    TURN_BYTES = 16384
};

/* A client that keeps sending may never let the inbox empty. Moving the rest only when it is the
 * smaller half costs each byte one copy at most. */
static void drop_taken(struct sockjs_inbox *inbox)
{
    size_t waiting = sockjs_inbox_waiting(inbox);
    if (inbox->taken < waiting)
        return;
    memmove(inbox->messages.data, inbox->messages.data + inbox->taken, waiting);
    inbox->messages.len = waiting;
    inbox->taken = 0;
}

bool sockjs_inbox_deliver(struct sockjs_inbox *inbox, struct session *session)
{
    size_t first = inbox->taken;
    while (inbox->taken < inbox->messages.len && !inbox->is_ended) {
        if (inbox->is_paused || inbox->taken - first >= TURN_BYTES) {
            drop_taken(inbox);
            return !inbox->is_paused;
        }
        struct slice rest = {inbox->messages.data + inbox->taken,
                             inbox->messages.len - inbox->taken};
        struct slice message = slice_take_counted(&rest);
        inbox->taken = inbox->messages.len - rest.len;
        session->protocol->message(session, message, true);
    }
    buffer_free(&inbox->messages);
    inbox->taken = 0;
    return false;
}

size_t sockjs_inbox_held(const struct sockjs_inbox *inbox, struct session *session)
{
    bool holds_more = session != NULL && session->protocol->held != NULL;
    return inbox->messages.capacity + (holds_more ? session->protocol->held(session) : 0);
}
