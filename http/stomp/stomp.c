#include "http/stomp/stomp.h"

#include <sodium.h>

#include "bridge/util/memory.h"
#include "bridge/util/text.h"
#include "http/sockjs/sockjs.h"
#include "http/stomp/send.h"
#include "http/stomp/subscribe.h"
#include "http/websocket/websocket.h"

static const char *const version_labels[] = {"1.0", "1.1", "1.2"};

/* The client's heart-beats are not watched: a hidden tab's timers may fire once a minute, and the
 * carrier finds the clients that have gone. */
static void check_time(struct timer *timer)
{
    struct stomp_session *session = CONTAINER_OF(timer, struct stomp_session, timer);
    struct worker *worker = session->base.client.worker;
    if (session->stage == STOMP_NEW) {
        struct refusal why;
        refusal_set(&why, REFUSAL_TIMEOUT, "no whole CONNECT frame came within %d seconds",
                    STOMP_CONNECT_MS / 1000);
        stomp_refuse(session, &why, (struct stomp_about){0});
        return;
    }
    if (session->filled_ms + session->beat_ms <= worker->loop.now_ms) {
        session->filled_ms = worker->loop.now_ms;
        session->beat_owed = true;
        session_wake(&session->base.client);
    }
    timer_set(&worker->loop, timer, session->filled_ms + session->beat_ms);
}

static void open_session(struct session *base)
{
    static const struct outbox_rule rules[] = {
        {OUTBOX_PUBLISHES_MAX, "SEND frames await the broker, and no more may", NULL},
        {OUTBOX_REQUESTS_MAX, "SEND frames await their replies, and no more may", NULL}};
    struct stomp_session *session = stomp_session_of(&base->client);
    struct loop *loop = &base->client.worker->loop;
    outbox_init(&session->outbox, &base->client, rules);
    session->timer.fire = check_time;
    timer_set(loop, &session->timer, loop->now_ms + STOMP_CONNECT_MS);
}

static bool choose_version(struct slice offered, enum stomp_version *version, struct refusal *why)
{
    if (offered.data == NULL)
        offered = SLICE("1.0");
    for (size_t i = COUNT_OF(version_labels); i-- > 0;) {
        if (slice_lists(offered, version_labels[i])) {
            *version = (enum stomp_version)i;
            return true;
        }
    }
    return refuse(why, REFUSAL_BAD_REQUEST, "accept-version must offer 1.0, 1.1 or 1.2");
}

static bool read_period(struct slice text, uint32_t *period_ms)
{
    uint64_t number;
    if (!slice_to_number(slice_trim(text), 10, &number))
        return false;
    number = number > INT32_MAX ? INT32_MAX : number;
    *period_ms = number > 0 && number < STOMP_BEAT_MIN_MS ? STOMP_BEAT_MIN_MS : (uint32_t)number;
    return true;
}

static bool read_beats(struct stomp_session *session, struct slice text, struct refusal *why)
{
    struct slice can_send;
    return !slice_split(&text, ',', &can_send) ||
           (read_period(can_send, &session->client_beat_ms) &&
            read_period(text, &session->beat_ms)) ||
           refuse(why, REFUSAL_BAD_REQUEST,
                  "heart-beat must be two numbers of milliseconds, as in 10000,10000");
}

static void send_connected(struct stomp_session *session)
{
    struct worker *worker = session->base.client.worker;
    uint64_t id;
    randombytes_buf(&id, sizeof id);
    struct buffer frame = {0};
    buffer_printf(
        &frame, "CONNECTED\nversion:%s\nsession:%jx\nserver:harecast\nheart-beat:%u,%u\n\n",
        version_labels[session->version], (uintmax_t)id, session->beat_ms, session->client_beat_ms);
    buffer_add_byte(&frame, '\0');
    session->base.carrier->send(&session->base, buffer_slice(&frame));
    buffer_free(&frame);
    session->stage = STOMP_CONNECTED;
    session->filled_ms = worker->loop.now_ms;
    if (session->beat_ms > 0)
        timer_set(&worker->loop, &session->timer, worker->loop.now_ms + session->beat_ms);
}

/* Spring's clients send an Authorization header. It counts first, because the passcode beside it
 * may be a left-over broker password. */
static struct slice find_token(struct stomp_session *session, const struct stomp_frame *frame)
{
    for (size_t i = 0; i < frame->header_count; i++) {
        if (!slice_is_any_case(frame->headers[i].name, "Authorization"))
            continue;
        struct slice token = text_bearer_token(frame->headers[i].value);
        if (token.len > 0)
            return token;
    }
    session->uses_passcode = true;
    struct slice passcode = stomp_frame_header(frame, "passcode");
    struct slice token = text_bearer_token(passcode);
    return token.len > 0 ? token : passcode;
}

static bool start(struct stomp_session *session, const struct stomp_frame *frame,
                  struct refusal *why)
{
    enum stomp_version version;
    if (!slice_is(frame->command, "CONNECT") && !slice_is(frame->command, "STOMP"))
        return refuse(why, REFUSAL_BAD_REQUEST, "the first frame must be CONNECT");
    if (!choose_version(stomp_frame_header(frame, "accept-version"), &version, why) ||
        !read_beats(session, stomp_frame_header(frame, "heart-beat"), why))
        return false;
    session->version = version;
    if (version == STOMP_1_0)
        session->beat_ms = session->client_beat_ms = 0;
    timer_set(&session->base.client.worker->loop, &session->timer, NEVER);

    struct slice token = find_token(session, frame);
    if (token.len == 0) {
        send_connected(session);
        return true;
    }
    session->stage = STOMP_AUTHENTICATING;
    client_renew(&session->base.client, token);
    if (session->stage == STOMP_AUTHENTICATING)
        session->base.carrier->pause(&session->base, true);
    return true;
}

static bool disconnect(struct stomp_session *session, const struct stomp_frame *frame,
                       struct refusal *why)
{
    (void)why;
    stomp_subscriptions_close(session);
    session->disconnect_receipt = stomp_keep(stomp_frame_header(frame, "receipt"));
    session->stage = STOMP_DISCONNECTING;
    session_wake(&session->base.client);
    return true;
}

/* These must go back to the client as they came. */
static bool check_names(const struct stomp_session *session, const struct stomp_frame *frame,
                        struct refusal *why)
{
    const char *names[] = {"receipt", slice_is(frame->command, "SUBSCRIBE") ? "id" : "reply-to"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct slice value = stomp_frame_header(frame, names[i]);
        if (value.len > STOMP_NAME_MAX)
            return refuse(why, REFUSAL_TOO_LARGE, "%s may have at most %d bytes", names[i],
                          STOMP_NAME_MAX);
        if (value.len > 0 && !stomp_can_carry(session->version, value))
            return refuse(
                why, REFUSAL_BAD_REQUEST,
                "%s holds a line break that this version of STOMP cannot send back; leave it out",
                names[i]);
    }
    return true;
}

static bool perform(struct stomp_session *session, const struct stomp_frame *frame,
                    struct refusal *why)
{
    static const struct {
        const char *command;
        bool (*perform)(struct stomp_session *, const struct stomp_frame *, struct refusal *);
    } commands[] = {
        {"SEND", stomp_send},
        {"ACK", stomp_settle},
        {"NACK", stomp_settle},
        {"SUBSCRIBE", stomp_subscribe},
        {"UNSUBSCRIBE", stomp_unsubscribe},
        {"DISCONNECT", disconnect},
    };
    struct slice command = frame->command;
    if (session->stage == STOMP_NEW)
        return start(session, frame, why);
    if (slice_is(command, "BEGIN") || slice_is(command, "COMMIT") || slice_is(command, "ABORT") ||
        stomp_frame_header(frame, "transaction").data != NULL)
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "transactions are not offered; give each SEND a receipt instead");
    if (slice_is(command, "CONNECT") || slice_is(command, "STOMP"))
        return refuse(why, REFUSAL_BAD_REQUEST, "this session is already connected");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (slice_is(command, commands[i].command))
            return check_names(session, frame, why) && commands[i].perform(session, frame, why);
    return refuse(why, REFUSAL_BAD_REQUEST, "unknown command \"%.*s\"", SLICE_ARGS(command));
}

static void read_frames(struct stomp_session *session)
{
    struct stomp_frame frame;
    struct refusal why;
    session->is_reading = true;
    while (session->stage == STOMP_NEW || session->stage == STOMP_CONNECTED) {
        /* The version is 1.0 until CONNECT, whose headers have no escapes either. */
        enum stomp_parse result = stomp_parser_next(
            &session->parser, session->version,
            worker_settings(session->base.client.worker)->max_publish, &frame, &why);
        if (result == STOMP_PARSE_INCOMPLETE)
            break;
        if (result == STOMP_PARSE_FRAME && perform(session, &frame, &why))
            continue;
        struct stomp_about about = {.receipt = stomp_frame_header(&frame, "receipt")};
        if (slice_is(frame.command, "SUBSCRIBE"))
            about.subscription = stomp_frame_header(&frame, "id");
        stomp_refuse(session, &why, about);
    }
    session->is_reading = false;
}

/* A passcode that is no token, such as a left-over "guest", is no reason to refuse the session:
 * it may want nothing but public feeds. */
static void renewed(struct client *client, const struct refusal *why)
{
    struct stomp_session *session = stomp_session_of(client);
    if (why != NULL) {
        session->bad_passcode = memory_zeroed(sizeof *why);
        refusal_set(session->bad_passcode, why->code,
                    "the passcode must be a token, not a broker's password (%s)", why->message);
        if (why->code != REFUSAL_UNAUTHORIZED || !session->uses_passcode)
            *session->bad_passcode = *why;
    }
    send_connected(session);
    if (!session->is_reading) {
        session->base.carrier->pause(&session->base, false);
        read_frames(session);
    }
}

static void take_message(struct session *base, struct slice bytes, bool is_text)
{
    (void)is_text;
    struct stomp_session *session = stomp_session_of(&base->client);
    if (session->stage == STOMP_DISCONNECTING || session->stage == STOMP_ENDED)
        return;
    stomp_parser_add(&session->parser, bytes);
    read_frames(session);
}

static bool fill(struct session *base, struct output *out, size_t limit)
{
    struct stomp_session *session = stomp_session_of(&base->client);
    struct output_mark mark = output_mark(out);
    bool has_more = session->stage != STOMP_ENDED && stomp_sends_fill(session, out, limit);
    if (session->stage == STOMP_CONNECTED)
        has_more = readers_fill(&base->client, out, limit, stomp_deliver) || has_more;

    /* DISCONNECT waits for the broker's confirms, but not for the replies to requests. */
    if (session->stage == STOMP_DISCONNECTING && session->outbox.counts[OUTBOX_PUBLISH] == 0) {
        if (session->disconnect_receipt != NULL)
            stomp_add_receipt(
                session, out,
                (struct stomp_about){.receipt = slice_of(session->disconnect_receipt)});
        stomp_end(session, SLICE(""), CLOSE_DONE);
    }
    if (session->stage == STOMP_ENDED)
        return false;

    if (session->beat_owed && output_size(out) == mark.size) {
        buffer_add_byte(&out->bytes, '\n');
        session->base.carrier->frame(out, mark, true);
    }
    session->beat_owed = false;
    if (output_size(out) > mark.size)
        session->filled_ms = session->base.client.worker->loop.now_ms;
    return has_more;
}

static size_t count_held(struct session *base)
{
    return stomp_session_of(&base->client)->parser.bytes.capacity;
}

static void close_session(struct session *base)
{
    struct stomp_session *session = stomp_session_of(&base->client);
    stomp_subscriptions_close(session);
    outbox_clear(&session->outbox, NULL);
    timer_set(&base->client.worker->loop, &session->timer, NEVER);
    buffer_free(&session->parser.bytes);
    free(session->bad_passcode);
    free(session->disconnect_receipt);
}

const struct protocol stomp_protocol = {
    .kind = {TRANSPORT_STOMP, session_wake, session_dismiss, .renewed = renewed},
    .size = sizeof(struct stomp_session),
    .open = open_session,
    .message = take_message,
    .fill = fill,
    .held = count_held,
    .close = close_session,
};

static const char *choose_protocol(const struct request *request)
{
    static const char *const protocols[] = {"v12.stomp", "v11.stomp", "v10.stomp", "stomp"};
    struct slice offered = slice_of(request_header(request, "Sec-WebSocket-Protocol"));
    for (size_t i = 0; i < COUNT_OF(protocols); i++)
        if (slice_lists(offered, protocols[i]))
            return protocols[i];
    return NULL;
}

void stomp_handle(struct request *request)
{
    if (websocket_check(request))
        websocket_accept(session_new(&stomp_protocol, request), request, choose_protocol(request));
}

void stomp_handle_sockjs(struct request *request)
{
    sockjs_handle(request, &stomp_protocol, stomp_handle);
}

bool stomp_is_opening(struct slice message)
{
    while (message.len > 0 && (message.data[0] == '\n' || message.data[0] == '\r'))
        message = (struct slice){message.data + 1, message.len - 1};
    return slice_take_prefix(&message, SLICE("CONNECT")) ||
           slice_take_prefix(&message, SLICE("STOMP"));
}
