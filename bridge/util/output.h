/* What is about to be sent to one client: its own bytes, with large shared pieces spliced in by
 * reference, so that a stalled reader holds no copy of a large message. A zeroed one is empty. */
#pragma once

#include <sys/uio.h>

#include "bridge/util/array.h"
#include "bridge/util/buffer.h"
#include "bridge/util/refcount.h"

enum {
    OUTPUT_INSERT_MAX = 16,
    OUTPUT_ORPHAN_BYTES_MAX = 256 << 20,
};

struct splice {
    size_t at; /* goes before this byte of `bytes` */
    size_t len;
    struct refcount *owner; /* NULL when the piece is in `inserted` */
    union {
        const char *data;
        char inserted[OUTPUT_INSERT_MAX];
    };
};

/* Bytes of an output, counted with its splices. `to` is the first after them. */
struct output_span {
    size_t from, to;
};

struct output {
    struct buffer bytes; /* append to it freely */
    struct splice *splices;
    size_t splice_count, splice_capacity, spliced_size;
    ARRAY(struct output_span) compressible; /* in order; no other byte may ever be compressed */
};

struct output_mark {
    size_t at, splice, size;
};

static inline size_t output_size(const struct output *out)
{
    return out->bytes.len + out->spliced_size;
}

/* The memory that it does not share with other outputs. */
static inline size_t output_own_size(const struct output *out)
{
    return out->bytes.len + out->splice_count * sizeof *out->splices;
}

static inline struct output_mark output_mark(const struct output *out)
{
    return (struct output_mark){out->bytes.len, out->splice_count, output_size(out)};
}

/* Appends bytes that live as long as `owner`: a copy if they are few, else a reference. */
void output_share(struct output *out, struct slice bytes, struct refcount *owner);

/* Puts a header, such as a length, before all that was added since the mark. One of up to
 * OUTPUT_INSERT_MAX bytes moves no long run of bytes. */
void output_insert(struct output *out, struct output_mark mark, struct slice header);

/* Drops all that was added since the mark. */
void output_rewind(struct output *out, struct output_mark mark);

/* Appends what `from` has after its first `skip` bytes. Shared pieces stay shared, and compressible
 * ones compressible. */
void output_append(struct output *out, const struct output *from, size_t skip);

/* Appends a part of `from`. Shared pieces stay shared, but nothing stays compressible. */
void output_append_part(struct output *out, const struct output *from, struct output_span part);

/* Allows compressing, as one piece, all that follows the first `from` bytes. */
void output_allow_compression(struct output *out, size_t from);

/* Does the same if some of that is allowed already. This takes in the framing around events. Long
 * runs of events are left alone, so that clients whose cursors or ids differ still share them. */
static inline void output_widen_compression(struct output *out, size_t from)
{
    enum {
        WIDENED_BYTES_MAX = 16384
    };
    if (out->compressible.count == 0)
        return;
    struct output_span last = out->compressible.items[out->compressible.count - 1];
    if (last.from > from && last.to - last.from <= WIDENED_BYTES_MAX)
        output_allow_compression(out, from);
}

/* The most vectors that output_vectors can need. */
static inline size_t output_vector_count(const struct output *out)
{
    return 2 * out->splice_count + 1;
}

/* Describes what follows the first `skip` bytes in up to `room` vectors; returns how many. */
size_t output_vectors(const struct output *out, size_t skip, struct iovec *vectors, size_t room);

/* Appends a copy of everything to `flat`. */
void output_flatten(const struct output *out, struct buffer *flat);

bool output_holds_orphan(const struct output *out);

/* Whether it keeps an evicted message alive while all unfinished writes together keep too many. */
static inline bool output_pins_too_much(const struct output *out)
{
    return refcount_orphan_bytes() > OUTPUT_ORPHAN_BYTES_MAX && output_holds_orphan(out);
}

/* Moves the contents into a new output of just their size, leaving `out` empty. */
struct output output_take(struct output *out);

void output_clear(struct output *out);
void output_free(struct output *out);
