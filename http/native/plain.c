#include "http/native/plain.h"

#include <assert.h>
#include <sodium.h>

#include "bridge/util/text.h"

bool plain_read_format(struct slice value, enum plain_format *format, struct refusal *why)
{
    if (value.data == NULL || slice_is(value, "json"))
        *format = PLAIN_OFF;
    else if (slice_is(value, "data"))
        *format = PLAIN_DATA;
    else if (slice_is(value, "html"))
        *format = PLAIN_HTML;
    else
        return refuse(why, REFUSAL_BAD_REQUEST, "format must be json, data or html");
    return true;
}

/* Release 0.1 did not record who published the values that it carried forward. */
static bool is_back_end_html(const struct entry *entry)
{
    struct slice parameters = entry_slice(entry, entry->content_type);
    struct slice type;
    return entry->is_text && entry->user.at == 0 && !entry->is_reduced &&
           slice_split(&parameters, ';', &type) && slice_is_any_case(slice_trim(type), "text/html");
}

static struct slice without_quotes(struct slice string)
{
    return (struct slice){string.data + 1, string.len - 2};
}

/* How the bytes of the data are changed. */
struct escaping {
    bool for_html, for_sse;
};

static const char *replacement_of(char byte, struct escaping escaping)
{
    static const char *const entities[256] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;", ['\''] = "&#39;"};
    if (byte == '\n' || byte == '\r')
        return escaping.for_sse ? "\ndata: " : NULL;
    return escaping.for_html ? entities[(unsigned char)byte] : NULL;
}

static void add_escaped(struct buffer *out, struct slice text, struct escaping escaping)
{
    size_t from = 0;
    for (size_t at = 0; at < text.len; at++) {
        const char *replacement = replacement_of(text.data[at], escaping);
        if (replacement == NULL)
            continue;
        buffer_add(out, (struct slice){text.data + from, at - from});
        buffer_add_text(out, replacement);
        if (text.data[at] == '\r' && at + 1 < text.len && text.data[at + 1] == '\n')
            at++;
        from = at + 1;
    }
    buffer_add(out, (struct slice){text.data + from, text.len - from});
}

/* This reads `data` and never the body, which may hold fields that the feed hides. */
static void make_text(const struct entry *entry, struct buffer *out, const void *escaping)
{
    json_t *string = NULL;
    struct slice text = entry->data;
    if (entry->is_text) {
        string = json_loadb(text.data, text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert(json_is_string(string));
        text = text_of_json(string);
    }
    add_escaped(out, text, *(const struct escaping *)escaping);
    json_decref(string);
}

static void add_text(struct output *out, struct entry *entry, enum plain_format format,
                     bool for_sse)
{
    static const struct entry_format formats[2][2] = {{{make_text}, {make_text}},
                                                      {{make_text}, {make_text}}};
    struct escaping escaping = {format == PLAIN_HTML && !is_back_end_html(entry), for_sse};

    /* JSON and base64 are in the entry as they are, on one line. So is a text that needed no JSON
     * escapes, and then the entry's body is those same bytes. */
    struct slice text =
        entry->is_text || entry->is_base64 ? without_quotes(entry->data) : entry->data;
    bool is_body = entry->body.data == text.data && entry->body.len == text.len;
    bool is_verbatim = entry->is_base64 || (!escaping.for_html && (!entry->is_text || is_body));
    if (!is_verbatim)
        text = entry_encoding(entry, &formats[escaping.for_html][for_sse], &escaping);
    output_share(out, text, &entry->refcount);
}

void plain_add_sse_data(struct output *out, struct entry *entry, enum plain_format format)
{
    add_text(out, entry, format, true);
}

static void make_bytes(const struct entry *entry, struct buffer *out, const void *context)
{
    (void)context;
    struct slice base64 = without_quotes(entry->data);
    size_t len = 0;
    if (sodium_base642bin((unsigned char *)buffer_reserve(out, base64.len), base64.len, base64.data,
                          base64.len, NULL, &len, NULL, sodium_base64_VARIANT_ORIGINAL) == 0)
        out->len += len;
}

bool plain_add_payload(struct output *out, struct entry *entry, enum plain_format format)
{
    static const struct entry_format bytes_format = {make_bytes};
    if (entry->is_base64 && format == PLAIN_DATA) {
        output_share(out, entry_encoding(entry, &bytes_format, NULL), &entry->refcount);
        return false;
    }
    if (entry->data.data != NULL)
        add_text(out, entry, format, false);
    return true;
}

static bool is_reserved_name(struct slice name)
{
    return slice_is(name, "open") || slice_is(name, "error") ||
           slice_take_prefix(&name, SLICE(PLAIN_OWN_EVENT_PREFIX));
}

void plain_add_event_name(struct buffer *out, struct slice key)
{
    bool is_utf8 = text_is_utf8(key);
    bool is_reserved = is_reserved_name(key);
    for (size_t i = 0; i < key.len; i++) {
        unsigned char byte = (unsigned char)key.data[i];

        /* Some libraries trim a field's value. */
        bool is_outer_blank = byte == ' ' && (i == 0 || i == key.len - 1);
        if (byte < ' ' || (byte >= 0x80 && !is_utf8) || is_outer_blank || (i == 0 && is_reserved))
            buffer_printf(out, "~%02X", byte);
        else
            buffer_add_byte(out, (char)byte);
    }
}
