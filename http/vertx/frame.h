/* Reads the JSON frames that Vert.x's event-bus client sends. No I/O. */
#pragma once

#include <jansson.h>

#include "bridge/util/refusal.h"

enum {
    VERTX_ADDRESS_MAX = 255,
    VERTX_HEADERS_MAX = 32768, /* bytes of a frame's `headers` */
};

enum vertx_type {
    VERTX_PING,
    VERTX_REGISTER,
    VERTX_UNREGISTER,
    VERTX_PUBLISH,
    VERTX_SEND,
};

struct vertx_frame {
    enum vertx_type type;
    struct buffer address, reply_address; /* the second is empty if no reply is wanted */
    json_t *headers;                      /* an object, or NULL */
    struct slice body;                    /* JSON, in the frame's text */
    const char *fault;                    /* Vert.x's name for what is wrong with the frame */
};

/* The text is UTF-8. Free the frame in either case; a bad one may have its reply address. */
bool vertx_frame_read(struct vertx_frame *frame, struct slice text, struct refusal *why);
void vertx_frame_free(struct vertx_frame *frame);

/* The token in the header `Authorization`, `token` or `access_token`; empty if there is none. */
struct slice vertx_frame_token(const struct vertx_frame *frame);

/* The headers other than those three, which must not reach a message. The caller owns the result.
 */
json_t *vertx_frame_message_headers(const struct vertx_frame *frame);
