#include "bridge/util/output.h"

#include <assert.h>
#include <sys/param.h>

/* Below this, a copy is cheaper than one more vector in the write. */
enum {
    COPY_MAX = 2048
};

static struct splice *add_splice(struct output *out, size_t index, size_t at, size_t len)
{
    out->splices = array_make_room(out->splices, out->splice_count, &out->splice_capacity,
                                   sizeof *out->splices);
    struct splice *splice = &out->splices[index];
    memmove(splice + 1, splice, (out->splice_count - index) * sizeof *splice);
    *splice = (struct splice){.at = at, .len = len};
    out->splice_count++;
    out->spliced_size += len;
    return splice;
}

void output_share(struct output *out, struct slice bytes, struct refcount *owner)
{
    if (bytes.len <= COPY_MAX) {
        buffer_add(&out->bytes, bytes);
        return;
    }
    struct splice *splice = add_splice(out, out->splice_count, out->bytes.len, bytes.len);
    splice->data = bytes.data;
    splice->owner = owner;
    refcount_retain(owner);
}

void output_insert(struct output *out, struct output_mark mark, struct slice header)
{
    assert(mark.at <= out->bytes.len);
    for (size_t i = out->compressible.count; i > 0; i--) {
        struct output_span *span = &out->compressible.items[i - 1];
        if (span->to <= mark.size)
            break;
        assert(span->from >= mark.size);
        *span = (struct output_span){span->from + header.len, span->to + header.len};
    }
    size_t after = out->bytes.len - mark.at;
    if (after > COPY_MAX && header.len <= OUTPUT_INSERT_MAX) {
        memcpy(add_splice(out, mark.splice, mark.at, header.len)->inserted, header.data,
               header.len);
        return;
    }
    buffer_reserve(&out->bytes, header.len);
    char *at = out->bytes.data + mark.at;
    memmove(at + header.len, at, after);
    memcpy(at, header.data, header.len);
    out->bytes.len += header.len;
    for (size_t i = mark.splice; i < out->splice_count; i++)
        out->splices[i].at += header.len;
}

static void drop_spans_after(struct output *out, size_t size)
{
    while (out->compressible.count > 0 &&
           out->compressible.items[out->compressible.count - 1].to > size)
        out->compressible.count--;
}

void output_allow_compression(struct output *out, size_t from)
{
    drop_spans_after(out, from);
    if (from < output_size(out))
        ARRAY_ADD(&out->compressible, (struct output_span){from, output_size(out)});
}

void output_rewind(struct output *out, struct output_mark mark)
{
    assert(mark.at <= out->bytes.len);
    drop_spans_after(out, mark.size);
    while (out->splice_count > mark.splice) {
        struct splice *splice = &out->splices[--out->splice_count];
        out->spliced_size -= splice->len;
        if (splice->owner != NULL)
            refcount_release(splice->owner);
    }
    out->bytes.len = mark.at;
}

/* Even pieces are runs of the output's own bytes, and odd ones the splices between them. */
static struct slice piece(const struct output *out, size_t number)
{
    size_t i = number / 2;
    if (number % 2 == 1) {
        const struct splice *splice = &out->splices[i];
        return (struct slice){splice->owner ? splice->data : splice->inserted, splice->len};
    }
    size_t from = i > 0 ? out->splices[i - 1].at : 0;
    size_t to = i < out->splice_count ? out->splices[i].at : out->bytes.len;
    return (struct slice){buffer_slice(&out->bytes).data + from, to - from};
}

size_t output_vectors(const struct output *out, size_t skip, struct iovec *vectors, size_t room)
{
    size_t count = 0;
    for (size_t i = 0; i < output_vector_count(out) && count < room; i++) {
        struct slice bytes = piece(out, i);
        if (bytes.len <= skip) {
            skip -= bytes.len;
            continue;
        }
        vectors[count++] = (struct iovec){(char *)bytes.data + skip, bytes.len - skip};
        skip = 0;
    }
    return count;
}

void output_append_part(struct output *out, const struct output *from, struct output_span part)
{
    size_t skip = part.from;
    size_t left = part.to - part.from;
    for (size_t i = 0; left > 0 && i < output_vector_count(from); i++) {
        struct slice bytes = piece(from, i);
        size_t skipped = MIN(skip, bytes.len);
        skip -= skipped;
        bytes = (struct slice){bytes.data + skipped, MIN(bytes.len - skipped, left)};
        left -= bytes.len;
        if (i % 2 == 1 && from->splices[i / 2].owner != NULL)
            output_share(out, bytes, from->splices[i / 2].owner);
        else
            buffer_add(&out->bytes, bytes);
    }
}

void output_append(struct output *out, const struct output *from, size_t skip)
{
    size_t at = output_size(out);
    output_append_part(out, from,
                       (struct output_span){MIN(skip, output_size(from)), output_size(from)});
    for (size_t i = 0; i < from->compressible.count; i++) {
        struct output_span span = from->compressible.items[i];
        if (span.to > skip)
            ARRAY_ADD(&out->compressible,
                      (struct output_span){at + MAX(span.from, skip) - skip, at + span.to - skip});
    }
}

void output_flatten(const struct output *out, struct buffer *flat)
{
    for (size_t i = 0; i < output_vector_count(out); i++)
        buffer_add(flat, piece(out, i));
}

bool output_holds_orphan(const struct output *out)
{
    for (size_t i = 0; i < out->splice_count; i++)
        if (out->splices[i].owner != NULL && refcount_is_orphan(out->splices[i].owner))
            return true;
    return false;
}

struct output output_take(struct output *out)
{
    struct output taken = *out;
    taken.bytes.data = memory_copy(out->bytes.data, out->bytes.len);
    taken.bytes.capacity = out->bytes.len;
    taken.splices = NULL;
    taken.splice_capacity = out->splice_count;
    if (out->splice_count > 0)
        taken.splices = (void *)memory_copy(out->splices, out->splice_count * sizeof *out->splices);
    if (out->compressible.count > 0)
        memset(&out->compressible, 0, sizeof out->compressible);
    else
        memset(&taken.compressible, 0, sizeof taken.compressible);
    out->bytes.len = out->splice_count = out->spliced_size = 0;
    return taken;
}

void output_clear(struct output *out)
{
    output_rewind(out, (struct output_mark){0});
}

void output_free(struct output *out)
{
    output_clear(out);
    buffer_free(&out->bytes);
    free(out->splices);
    free(out->compressible.items);
    *out = (struct output){0};
}
