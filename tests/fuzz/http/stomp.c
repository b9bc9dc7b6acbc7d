/* A client's side of a STOMP session. Each message that it gets is one whole frame, text only if it
 * is UTF-8, and with none of our headers twice. After an ERROR comes only the end. */
#include "http/stomp/stomp.h"
#include "bridge/util/text.h"
#include "http/stomp/session.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/harness/peer.h"

static bool had_error;

static void check_frame(struct slice bytes, bool is_text)
{
    require(!had_error && !peer.has_ended && is_text == text_is_utf8(bytes));
    if (slice_is(bytes, "\n") || bytes.len > STOMP_HEAD_MAX)
        return;
    const struct stomp_session *session = CONTAINER_OF(peer.session, struct stomp_session, base);
    struct stomp_parser parser = {0};
    struct stomp_frame frame;
    struct refusal why;
    stomp_parser_add(&parser, bytes);
    require(stomp_parser_next(&parser, session->version, SIZE_MAX, &frame, &why) ==
            STOMP_PARSE_FRAME);
    require(parser.start == bytes.len);
    for (size_t i = 0; i < frame.header_count; i++)
        for (size_t j = 0; j < i; j++)
            require(!slice_equal(frame.headers[i].name, frame.headers[j].name));
    had_error = slice_is(frame.command, "ERROR");
    require(!had_error || stomp_frame_header(&frame, "message").len > 0);
    require(!slice_is(frame.command, "RECEIPT") || stomp_frame_header(&frame, "receipt-id").data);
    buffer_free(&parser.bytes);
}

static void take_reply(struct session *session, struct slice frame)
{
    (void)session;
    check_frame(frame, true);
}

static void take_message(struct output *out, struct output_mark mark, bool is_text)
{
    struct buffer all = {0};
    output_flatten(out, &all);
    check_frame((struct slice){all.data + mark.size, all.len - mark.size}, is_text);
    buffer_free(&all);
}

static void end(struct session *session, enum close_code code, enum close_reason reason)
{
    (void)session;
    (void)code;
    require(!peer.has_ended && had_error == (reason != CLOSE_DONE));
    peer.has_ended = true;
}

void fuzz_stomp(struct slice input)
{
    had_error = false;
    peer_open(&stomp_protocol,
              (struct carrier){.send = take_reply, .frame = take_message, .end = end});
    while (input.len > 0 && !peer.has_ended)
        peer_send(fuzz_take(&input, 96));
    require(peer.has_ended || !had_error);
    peer_close();
}
