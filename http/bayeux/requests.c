#include "http/bayeux/requests.h"

#include "bridge/util/text.h"
#include "http/bayeux/name.h"
#include "http/bayeux/outbox.h"

/* Clients try a handshake again, but not a subscribe. So one with credentials fails for as long as
 * the node cannot tell who is revoked. */
static bool put_off_handshake(struct bayeux_session *session, struct bayeux_message *message)
{
    struct caller caller = login_caller(session->client.login);
    if (!caller_is_undecided(caller) ||
        feed_set_knows_revocations(session->client.worker->views.feed_set))
        return false;
    client_log_refusal(&session->client, caller.failure);
    bayeux_answer(message,
                  &(struct bayeux_reply){.why = caller.failure, .advice = BAYEUX_START_AGAIN});
    bayeux_session_finish(session, CLOSE_DENIED);
    return true;
}

static void handshake(struct bayeux_session *session, struct bayeux_message *message)
{
    if (put_off_handshake(session, message))
        return;
    struct buffer members = {0};
    buffer_printf(&members,
                  ",\"version\":\"1.0\",\"clientId\":\"%s\",\"authSuccessful\":true,"
                  "\"supportedConnectionTypes\":[\"websocket\",\"long-polling\","
                  "\"cross-origin-long-polling\"%s]",
                  session->entry.id,
                  worker_settings(session->client.worker)->jsonp ? ",\"callback-polling\"" : "");
    session->delivery.uses_ack = message->wants_ack;
    bayeux_retries_note_handshake(&session->delivery.retries, message);
    struct bayeux_reply reply = {
        .advice = BAYEUX_RETRY,
        .members = buffer_slice(&members),
        .ext = session->delivery.uses_ack ? SLICE("\"ack\":true") : SLICE(""),
    };
    bayeux_answer(message, &reply);
    buffer_free(&members);
}

/* For the same reason, a subscribe whose credentials cannot be checked ends the session. The client
 * then subscribes again after its next handshake. */
static void put_off_subscribe(struct bayeux_session *session, const struct refusal *why)
{
    if (why->code == REFUSAL_UNAVAILABLE &&
        caller_is_undecided(login_caller(session->client.login)))
        bayeux_session_end(session, &(struct bayeux_ending){.why = *why}, CLOSE_DENIED);
}

static void change_channels(struct bayeux_session *session, struct bayeux_message *message)
{
    struct refusal why;
    const json_t *names = message->names;
    bool is_done =
        names != NULL ||
        refuse(&why, REFUSAL_BAD_REQUEST, "subscription must be a channel, or an array of up to %d",
               BAYEUX_CHANNELS_MAX);
    if (message->verb == BAYEUX_SUBSCRIBE)
        is_done = is_done && bayeux_channels_add(&session->channels, names, &why);
    else
        for (size_t i = 0; i < json_array_size(names); i++)
            bayeux_channels_remove(&session->channels, text_of_json(json_array_get(names, i)));
    bayeux_session_answer(session, message, is_done ? NULL : &why);
    if (!is_done)
        put_off_subscribe(session, &why);
}

static void disconnect(struct bayeux_session *session, struct bayeux_message *message)
{
    bayeux_delivery_release(session, &(struct bayeux_reply){.advice = BAYEUX_GIVE_UP});
    bayeux_session_finish(session, CLOSE_DONE);
    bayeux_session_answer(session, message, NULL);
}

static void try_token(struct bayeux_session *session, struct bayeux_message *message)
{
    struct slice token = text_of_json(message->token);
    if (token.len == 0 || slice_is(token, session->token))
        return;
    free(session->token);
    session->token = memory_copy(token.data, token.len);
    client_renew(&session->client, token);
    json_decref(message->token);
    message->token = NULL; /* it has been tried */
}

/* A request does need a session, since its reply comes among the session's events. */
bool bayeux_is_lone_publish(const struct bayeux_message *message)
{
    return message->verb == BAYEUX_PUBLISH && message->client_id == NULL &&
           !bayeux_name_is_under(text_of_json(message->channel), "/service");
}

static bool is_own(const struct bayeux_session *session, const struct bayeux_message *message)
{
    if (session->is_for_one_call)
        return bayeux_is_lone_publish(message);
    return message->verb == BAYEUX_HANDSHAKE ||
           slice_is(text_of_json(message->client_id), session->entry.id);
}

bool bayeux_prepare(struct bayeux_session *session, struct bayeux_message *message)
{
    if (session->ending != NULL || !is_own(session, message))
        return true;
    if (session->client.next_login == NULL)
        try_token(session, message);
    return session->client.next_login == NULL &&
           (message->verb != BAYEUX_DISCONNECT || session->outbox.counts[OUTBOX_PUBLISH] == 0);
}

void bayeux_answer_without_session(struct bayeux_message *message)
{
    static const struct refusal malformed = {REFUSAL_BAD_REQUEST,
                                             "a message is an object whose channel is a string"};
    static const struct refusal unknown = {REFUSAL_METHOD_NOT_ALLOWED,
                                           "there is no such meta channel"};
    struct bayeux_reply reply = {0};
    if (message->verb == BAYEUX_MALFORMED)
        reply.why = &malformed;
    else if (message->verb == BAYEUX_OTHER_META)
        reply.why = &unknown;
    else if (message->verb != BAYEUX_PING || bayeux_message_text(message, "clientId").len > 0)
        reply = BAYEUX_UNKNOWN_CLIENT;
    if (reply.why != NULL)
        worker_log_refusal(message->call->worker, NULL, reply.why);
    bayeux_answer(message, &reply);
}

void bayeux_perform(struct bayeux_session *session, struct bayeux_message *message)
{
    enum bayeux_verb verb = message->verb;
    if (verb != BAYEUX_CONNECT)
        bayeux_retries_note_other(&session->delivery.retries, message);
    if (verb == BAYEUX_MALFORMED || verb == BAYEUX_OTHER_META || !is_own(session, message)) {
        bayeux_answer_without_session(message);
    } else if (session->ending != NULL) {
        struct bayeux_reply last_reply = bayeux_session_last_reply(session);
        session->is_over = session->is_over || verb == BAYEUX_CONNECT;
        bayeux_answer(message, &last_reply);
    } else if (verb == BAYEUX_HANDSHAKE) {
        handshake(session, message);
    } else if (verb == BAYEUX_CONNECT) {
        bayeux_delivery_connect(session, message);
    } else if (verb == BAYEUX_SUBSCRIBE || verb == BAYEUX_UNSUBSCRIBE) {
        change_channels(session, message);
    } else if (verb == BAYEUX_DISCONNECT) {
        disconnect(session, message);
    } else if (verb == BAYEUX_PUBLISH) {
        bayeux_outbox_add(session, message);
    } else {
        bayeux_session_answer(session, message, NULL); /* a ping */
    }
}
