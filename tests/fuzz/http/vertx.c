/* A client's side of an event-bus session, one frame on each line. All that it gets is JSON, on a
 * plain carrier and on one that escapes, and nothing follows the end. */
#include "http/vertx/vertx.h"
#include "http/sockjs/frames.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/harness/peer.h"

static void take_reply(struct session *session, struct slice frame)
{
    (void)session;
    require(!peer.has_ended && fuzz_is_json(frame) && frame.data[0] == '{');
}

static void take_message(struct output *out, struct output_mark mark, bool is_text)
{
    struct buffer all = {0};
    output_flatten(out, &all);
    require(is_text);
    take_reply(NULL, (struct slice){all.data + mark.size, all.len - mark.size});
    buffer_free(&all);
}

static void take_escaped(struct output *out, struct output_mark mark, struct slice escaped,
                         struct refcount *owner)
{
    struct buffer all = {0};
    struct buffer messages = {0};
    sockjs_frame_message(out, mark, SOCKJS_WEBSOCKET, escaped, owner);
    output_flatten(out, &all);
    struct slice array = {all.data + mark.size + 1, all.len - mark.size - 1};
    require(sockjs_read_messages(array, &messages));
    struct slice rest = buffer_slice(&messages);
    take_reply(NULL, slice_take_counted(&rest));
    require(rest.len == 0);
    buffer_free(&messages);
    buffer_free(&all);
}

static void end(struct session *session, enum close_code code, enum close_reason reason)
{
    (void)session;
    (void)code;
    require(!peer.has_ended && (reason == CLOSE_GAP || reason == CLOSE_DENIED));
    peer.has_ended = true;
}

static void play(struct slice input, struct carrier carrier)
{
    peer_open(&vertx_protocol, carrier);
    while (input.len > 0 && !peer.has_ended)
        peer_send(fuzz_take_line(&input));
    peer_close();
}

void fuzz_vertx(struct slice input)
{
    struct carrier carrier = {.send = take_reply, .frame = take_message, .end = end};
    play(input, carrier);
    carrier.escape = sockjs_escape;
    carrier.frame_escaped = take_escaped;
    play(input, carrier);
}
