#include "http/vertx/vertx.h"

#include "bridge/util/text.h"
#include "http/sockjs/sockjs.h"
#include "http/vertx/handlers.h"
#include "http/vertx/send.h"
#include "http/websocket/websocket.h"

/* Pings are not watched: a hidden tab's timers may fire once a minute, and the carrier finds the
 * clients that have gone. */
static bool perform(struct vertx_session *session, const struct vertx_frame *frame,
                    struct refusal *why)
{
    struct slice address = buffer_slice(&frame->address);
    if (frame->type == VERTX_REGISTER)
        return vertx_register(session, frame, why);
    if (frame->type == VERTX_UNREGISTER)
        vertx_unregister(session, address);
    else if (frame->type == VERTX_SEND && vertx_is_job_address(address))
        return vertx_acknowledge(session, address, why);
    else if (frame->type != VERTX_PING)
        return vertx_send(session, frame, why);
    return true;
}

static bool is_token_undecided(const struct vertx_session *session)
{
    return session->token_denial != NULL && session->token_denial->code == REFUSAL_UNAVAILABLE;
}

/* A client's default headers repeat its token in every frame. Only a new one is checked, or one
 * that could not be checked before. */
static void renew(struct vertx_session *session, struct slice token)
{
    if (token.len == 0 ||
        (slice_equal(token, buffer_slice(&session->token)) && !is_token_undecided(session)))
        return;
    session->token.len = 0;
    buffer_add(&session->token, token);
    client_renew(&session->base.client, token);
}

static void take_frame(struct vertx_session *session, struct slice text, bool may_renew)
{
    struct vertx_frame frame;
    struct refusal why;
    bool is_good = vertx_frame_read(&frame, text, &why);
    if (is_good && may_renew)
        renew(session, vertx_frame_token(&frame));
    if (session->base.client.next_login != NULL) {
        buffer_add(&session->waiting, text);
        session->base.carrier->pause(&session->base, true);
    } else if (!is_good || !perform(session, &frame, &why)) {
        vertx_refuse(session, &why,
                     (struct vertx_about){.fault = frame.fault,
                                          .address = buffer_slice(&frame.address),
                                          .reply_address = buffer_slice(&frame.reply_address)});

        /* The client never repeats a register, except after it has reconnected. */
        bool is_passing = why.code == REFUSAL_UNAVAILABLE ||
                          (why.code == REFUSAL_UNAUTHORIZED && is_token_undecided(session));
        if (frame.type == VERTX_REGISTER && is_passing)
            vertx_end(session, CLOSE_DENIED);
    }
    vertx_frame_free(&frame);
}

static void take_message(struct session *base, struct slice payload, bool is_text)
{
    struct vertx_session *session = vertx_session_of(&base->client);

    /* On a bare WebSocket, the JSON may come in a binary message. */
    if (!session->has_ended)
        take_frame(session, is_text || text_is_utf8(payload) ? payload : SLICE(""), true);
}

static void renewed(struct client *client, const struct refusal *why)
{
    struct vertx_session *session = vertx_session_of(client);
    free(session->token_denial);
    session->token_denial = why != NULL ? refusal_copy(why) : NULL;
    if (session->waiting.len == 0)
        return;
    session->base.carrier->pause(&session->base, false);
    if (!session->has_ended)
        take_frame(session, buffer_slice(&session->waiting), false);
    buffer_free(&session->waiting);
    session->base.carrier->recount(&session->base);
}

static bool fill(struct session *base, struct output *out, size_t limit)
{
    struct vertx_session *session = vertx_session_of(&base->client);
    bool has_more = vertx_sends_fill(session, out, limit);
    return readers_fill(&base->client, out, limit, vertx_deliver) || has_more;
}

static size_t count_held(struct session *base)
{
    const struct vertx_session *session = vertx_session_of(&base->client);
    return session->token.capacity + session->waiting.capacity;
}

static void open_session(struct session *base)
{
    static const struct outbox_rule rules[] = {
        {OUTBOX_PUBLISHES_MAX, "messages await the broker, and no more may", NULL},
        {OUTBOX_REQUESTS_MAX, "messages await their replies, and no more may", NULL}};
    outbox_init(&vertx_session_of(&base->client)->outbox, &base->client, rules);
}

static void close_session(struct session *base)
{
    struct vertx_session *session = vertx_session_of(&base->client);
    vertx_handlers_close(session);
    outbox_clear(&session->outbox, NULL);
    buffer_free(&session->token);
    buffer_free(&session->waiting);
    free(session->token_denial);
}

const struct protocol vertx_protocol = {
    .kind = {TRANSPORT_VERTX, session_wake, session_dismiss, .renewed = renewed},
    .size = sizeof(struct vertx_session),
    .open = open_session,
    .message = take_message,
    .fill = fill,
    .held = count_held,
    .close = close_session,
};

static void handle_socket(struct request *request)
{
    if (websocket_check(request))
        websocket_accept(session_new(&vertx_protocol, request), request, NULL);
}

void vertx_handle(struct request *request)
{
    sockjs_handle(request, &vertx_protocol, handle_socket);
}
