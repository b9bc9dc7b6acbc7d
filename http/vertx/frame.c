#include "http/vertx/frame.h"

#include "bridge/util/json_scan.h"
#include "bridge/util/list.h"
#include "bridge/util/text.h"

#define refuse_frame(frame, name, why, ...)                                                        \
    ((frame)->fault = (name), refuse(why, REFUSAL_BAD_REQUEST, __VA_ARGS__))

/* Appends the member if it is a string. */
static void read_string(const struct json_span *root, const char *name, struct buffer *text)
{
    const struct json_span *member = json_span_member(root, slice_of(name));
    struct buffer room = {0};
    if (member != NULL && json_span_is_string(member))
        buffer_add(text, json_span_string(member, &room));
    buffer_free(&room);
}

static bool read_type(struct vertx_frame *frame, const struct json_span *root, struct refusal *why)
{
    static const char *const names[] = {"ping", "register", "unregister", "publish", "send"};
    struct buffer name = {0};
    read_string(root, "type", &name);
    size_t index = 0;
    while (index < COUNT_OF(names) && !slice_is(buffer_slice(&name), names[index]))
        index++;
    const char *fault = name.len > 0 ? "invalid_type" : "missing_type";
    buffer_free(&name);
    if (index == COUNT_OF(names))
        return refuse_frame(frame, fault, why,
                            "type must be register, unregister, publish, send or ping");
    frame->type = (enum vertx_type)index;
    return true;
}

static bool read_address(struct vertx_frame *frame, const struct json_span *root, const char *name,
                         struct buffer *address, struct refusal *why)
{
    read_string(root, name, address);
    bool is_short = address->len <= VERTX_ADDRESS_MAX;
    if (is_short && text_is_utf8(buffer_slice(address)))
        return true;
    address->len = 0;
    return refuse_frame(frame, is_short ? "invalid_json" : "max_address_length_reached", why,
                        "%s must be text of at most %d bytes", name, VERTX_ADDRESS_MAX);
}

static bool read_headers(struct vertx_frame *frame, const struct json_span *root,
                         struct refusal *why)
{
    const struct json_span *headers = json_span_member(root, SLICE("headers"));
    if (headers == NULL || slice_is(json_span_text(headers), "null"))
        return true;
    if (json_span_is_object(headers) && headers->len <= VERTX_HEADERS_MAX)
        frame->headers = json_loadb(headers->data, headers->len, JSON_ALLOW_NUL, NULL);
    return frame->headers != NULL ||
           refuse_frame(frame, "invalid_json", why,
                        "headers must be an object of at most %d bytes, with valid text and "
                        "numbers that fit 64 bits",
                        VERTX_HEADERS_MAX);
}

static bool read_object(struct vertx_frame *frame, const struct json_span *root,
                        struct refusal *why)
{
    if (!read_type(frame, root, why))
        return false;
    if (frame->type == VERTX_PING)
        return true;
    if (frame->type == VERTX_SEND &&
        !read_address(frame, root, "replyAddress", &frame->reply_address, why))
        return false;
    if (!read_address(frame, root, "address", &frame->address, why))
        return false;
    if (frame->address.len == 0)
        return refuse_frame(frame, "missing_address", why, "the frame needs an address");
    const struct json_span *body = json_span_member(root, SLICE("body"));
    frame->body = body != NULL ? json_span_text(body) : SLICE("null");
    return read_headers(frame, root, why);
}

bool vertx_frame_read(struct vertx_frame *frame, struct slice text, struct refusal *why)
{
    struct json_spans spans = {0};
    const struct json_span *root = json_scan(&spans, text);
    *frame = (struct vertx_frame){0};
    bool is_good = root != NULL && json_span_is_object(root)
                       ? read_object(frame, root, why)
                       : refuse_frame(frame, "invalid_json", why, "a frame must be a JSON object");
    json_spans_free(&spans);
    return is_good;
}

void vertx_frame_free(struct vertx_frame *frame)
{
    buffer_free(&frame->address);
    buffer_free(&frame->reply_address);
    json_decref(frame->headers);
}

static bool is_token_header(const char *name)
{
    return slice_lists(SLICE("Authorization,token,access_token"), name);
}

struct slice vertx_frame_token(const struct vertx_frame *frame)
{
    const char *name;
    json_t *value;
    json_object_foreach (frame->headers, name, value) {
        if (!is_token_header(name))
            continue;
        struct slice token = text_bearer_token(text_of_json(value));
        if (token.len > 0)
            return token;
    }
    return (struct slice){0};
}

json_t *vertx_frame_message_headers(const struct vertx_frame *frame)
{
    json_t *headers = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (frame->headers, name, value)
        if (!is_token_header(name))
            json_object_set(headers, name, value);
    return headers;
}
