/* A message as the bridge keeps it: decoded once, immutable, and shared by every reader. */
#pragma once

#include <jansson.h>

#include "bridge/config/settings.h"
#include "bridge/util/buffer.h"

/* The bridge sets this header on all that clients publish, whatever they gave for it. */
#define USER_HEADER "x-harecast-user"

/* A message as it came from the broker. Everything is borrowed. */
struct message {
    struct slice key; /* any bytes; only one that a feed has made can pass KEY_MAX */
    struct slice body;
    bool too_large; /* the body was past max_message, and is absent */
    struct slice content_type, content_encoding;
    json_t *headers, *properties; /* objects of only what the feed exposes; NULL for none */
    struct slice user;            /* who published it through a bridge; absent from a back end */
    struct slice envelope;        /* as in struct entry */
    bool is_reduced;              /* as in struct entry */
    bool is_reply;                /* to a request, so it deletes no key */

    /* The rest is set only by bridge/message/shaping.c, and is as in struct entry. */
    struct slice json;               /* if present, the data: valid JSON, whatever `body` is */
    const struct message *published; /* the message before it was shaped */
    struct slice published_head, previous_key;
    unsigned missing_word;
    bool is_unreadable, has_no_key;
};

static inline bool message_is_empty(const struct message *message)
{
    return message->body.len == 0 && !message->too_large;
}

/* Where some bytes are in an entry; `at` is 0 if they are absent. It takes half the room of a
 * slice, which counts in a history of small messages. entry_slice gives the bytes. */
struct entry_part {
    uint32_t at, len;
};

/* One allocation; the slices and parts point into it. */
struct entry {
    struct refcount refcount;
    uint64_t serial;    /* no other entry of this process has had it; never 0 */
    uint64_t offset;    /* set by the feed */
    int64_t arrived_ms; /* on the clock of clock_now */
    size_t size;        /* the memory that it takes */
    struct slice key;
    struct slice json; /* the whole event, `{"topic":…,"data":…}`, on one line */
    struct slice data; /* the value of "data" inside `json`; absent with an "error" */

    /* For protocols that send bodies. It is as published, except on a feed with `data` or `fields`,
     * where it is the shaped JSON. It is in `json` if the same there, and absent past max_message.
     */
    struct slice body;
    struct entry_part content_type, content_encoding;
    struct entry_part headers, properties; /* JSON objects inside `json`; absent for none */
    struct entry_part fields;              /* the headers' values as text, for entry_has_header */
    struct entry_part user;     /* the client that published it; absent from a back end */
    struct entry_part envelope; /* all but the body as published, for amqp/ to carry it forward */

    /* These may hold what `fields` hides, so no client may get them. The head is absent on a feed
     * without a shape. It has the exchange, routing key, content type and encoding, each counted.
     */
    struct entry_part published_body, published_head;

    /* The key that this message deletes by moving its row; or absent. It may name another user, so
     * it is not for this message's readers. */
    struct entry_part previous_key;

    unsigned missing_word; /* the first word of the key, from 1, that the message lacked; or 0 */
    bool too_large, is_base64;
    bool is_refilled;   /* set by the feed: it comes from a refill, so arrived_ms is an estimate */
    bool is_unreadable; /* `data` could not be found in its body */
    bool has_no_key;    /* nor could all of its key, so it is no last value */
    bool is_text;     /* `data` is a string that holds a text body, rather than JSON as published */
    bool is_removal;  /* it deletes its key from the last values */
    bool begins_move; /* it removes the previous key of the next entry, at the same offset */
    bool is_reduced; /* carried forward by release 0.1, without the headers that were not exposed */
    _Atomic(struct entry_cache *) caches;
    _Atomic uint64_t value_notes[2]; /* written and read by bridge/subscription/condition.c */
};

static inline struct slice entry_slice(const struct entry *entry, struct entry_part part)
{
    if (part.at == 0)
        return (struct slice){0};
    return (struct slice){(const char *)entry + part.at, part.len};
}

/* Whether it was too large for its key to be read, so that anybody may have missed it. */
static inline bool entry_is_lost(const struct entry *entry)
{
    return entry->has_no_key && entry->too_large;
}

/* With one reference. It does not shape the message: see shaping_make_entry. Thread: any. */
struct entry *entry_new(const struct feed_settings *feed, const struct message *message,
                        int64_t arrived_ms);

/* A removal of the entry's key at the same offset, which reveals nothing else of it. With one
 * reference. Thread: any. */
struct entry *entry_new_removal(const struct feed_settings *feed, const struct entry *entry);

/* The same for the entry's previous key, which is present. */
struct entry *entry_new_move(const struct feed_settings *feed, const struct entry *entry);

/* Takes the next header off the slice of `entry->fields`; false after the last. */
bool entry_next_header(struct slice *fields, struct slice *name, struct slice *value);

/* An exposed header's value: a string's text, or a number or boolean as JSON. Otherwise absent. */
struct slice entry_header(const struct entry *entry, struct slice name);

bool entry_has_header(const struct entry *entry, struct slice name, struct slice value);

/* One protocol's way of writing an entry. The protocol defines it as a static constant, whose
 * address is the key of the cached result. */
struct entry_format {
    void (*make)(const struct entry *entry, struct buffer *out, const void *context);
};

/* The entry in this format, made when first needed and kept as long as the entry.
 * Thread: any; two threads may both call `make`, and one result is kept. */
struct slice entry_encoding(struct entry *entry, const struct entry_format *format,
                            const void *context);
