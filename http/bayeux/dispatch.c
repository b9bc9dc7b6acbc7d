#include "http/bayeux/dispatch.h"

#include "bridge/text.h"
#include "http/bayeux/verbs.h"
#include "http/refusal_log.h"
#include "http/server.h"

/* A subscribe is answered at once, so a feed that is still being refilled would lose what is
 * published until it has caught up. Clients try a handshake again, but not a subscribe. */
static bool is_ready(const struct loop *loop, struct refusal *why)
{
    if (loop->server->draining)
        return refuse(why, REFUSAL_UNAVAILABLE, "this node is shutting down");
    return hub_is_settled(loop->router.hub) ||
           refuse(why, REFUSAL_UNAVAILABLE, "this node is still starting its feeds");
}

static void handshake(struct bayeux_call *call)
{
    struct loop *loop = call->line->loop;
    struct refusal why;
    struct bayeux_session *session =
        is_ready(loop, &why) ? bayeux_session_open(call->line, &why) : NULL;
    if (session != NULL) {
        bayeux_session_take(session, call);
        return;
    }
    refusal_log_add(loop, NULL, &why);
    bayeux_answer(&call->messages[call->next++],
                  &(struct bayeux_reply){.why = &why, .advice = BAYEUX_START_AGAIN}, loop->now_ms);
    bayeux_call_release(call);
}

static struct slice first_client_id(const struct bayeux_call *call)
{
    struct slice id = {0};
    for (size_t i = 0; i < call->count && id.data == NULL; i++)
        id = text_of_json(call->messages[i].client_id);
    return id;
}

static void arrive(struct letter *letter, struct loop *loop)
{
    struct bayeux_call *call = CONTAINER_OF(letter, struct bayeux_call, letter);
    struct bayeux_session *session = bayeux_session_find(loop, first_client_id(call));
    if (session != NULL) {
        bayeux_session_take(session, call);
        return;
    }
    while (call->next < call->count)
        bayeux_verb_do_alone(loop, &call->messages[call->next++]);
    bayeux_call_release(call);
}

static struct loop *loop_of(struct slice id, struct loop *here)
{
    uint64_t index;
    bool names_loop = id.len == BAYEUX_ID_LEN &&
                      slice_to_number((struct slice){id.data, BAYEUX_ID_LOOP_DIGITS}, 16, &index) &&
                      index < here->server->loop_count;
    return names_loop ? here->server->loops[index] : here;
}

void bayeux_dispatch(struct bayeux_call *call)
{
    struct loop *here = call->line->loop;
    struct loop *home = loop_of(first_client_id(call), here);
    call->letter.open = arrive;
    if (call->messages[0].verb == BAYEUX_HANDSHAKE)
        handshake(call);
    else if (home == here)
        arrive(&call->letter, here);
    else
        loop_post(home, &call->letter);
}
