#include "bridge/message/xml.h"

/* Before 2.6, expat.h declares the limits on entities only with this. */
#define XML_DTD
#include <expat.h>

#include "bridge/message/unpack.h"
#include "bridge/util/array.h"
#include "bridge/util/list.h"
#include "bridge/util/text.h"

/* An element, an attribute or the text beside them. Nodes refer to each other by index, and node 0
 * stands for the document, so 0 also means "none". */
struct xml_node {
    uint32_t name_at, name_len, text_at, text_len; /* in the reader's `pool` */
    uint32_t first_child, next_sibling;
    uint32_t next_namesake; /* the next sibling with the same name */
    bool is_repeat;         /* an earlier sibling has the same name */
};

struct xml_level {
    uint32_t node, last_child;
    size_t text_at; /* where its text begins in the reader's `text` */
};

struct xml_reader {
    XML_Parser parser;
    ARRAY(struct xml_node) nodes;
    ARRAY(struct xml_level) open;
    ARRAY(uint32_t) sorted; /* scratch for link_namesakes */
    struct buffer pool, text;
    size_t size_limit, declarations;
    bool has_failed;
    const char *charset; /* one that the document declares and only iconv knows */
};

static void fail(struct xml_reader *reader)
{
    reader->has_failed = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

/* Each node takes at least three bytes of a document that has not been expanded. */
static void check_size(struct xml_reader *reader)
{
    if (reader->pool.len + reader->text.len + 3 * reader->nodes.count > reader->size_limit)
        fail(reader);
}

static struct slice pooled(const struct xml_reader *reader, uint32_t at, uint32_t len)
{
    return (struct slice){reader->pool.data + at, len};
}

static struct slice name_of(const struct xml_reader *reader, uint32_t index)
{
    return pooled(reader, reader->nodes.items[index].name_at, reader->nodes.items[index].name_len);
}

static void set_text(struct xml_reader *reader, uint32_t index, struct slice text)
{
    reader->nodes.items[index].text_at = (uint32_t)reader->pool.len;
    reader->nodes.items[index].text_len = (uint32_t)text.len;
    buffer_add(&reader->pool, text);
    check_size(reader);
}

/* Adds a child to the innermost open element. */
static uint32_t add_node(struct xml_reader *reader, struct slice mark, const char *name)
{
    const char *colon = strrchr(name, ':');
    size_t at = reader->pool.len;
    buffer_add(&reader->pool, mark);
    buffer_add_text(&reader->pool, colon != NULL ? colon + 1 : name);
    uint32_t index = (uint32_t)reader->nodes.count;
    ARRAY_ADD(&reader->nodes, (struct xml_node){.name_at = (uint32_t)at,
                                                .name_len = (uint32_t)(reader->pool.len - at)});
    struct xml_level *parent = &reader->open.items[reader->open.count - 1];
    if (parent->last_child == 0)
        reader->nodes.items[parent->node].first_child = index;
    else
        reader->nodes.items[parent->last_child].next_sibling = index;
    parent->last_child = index;
    return index;
}

static void open_element(void *context, const char *name, const char **attributes)
{
    struct xml_reader *reader = context;
    uint32_t node = add_node(reader, SLICE(""), name);
    ARRAY_ADD(&reader->open, (struct xml_level){.node = node, .text_at = reader->text.len});
    if (reader->open.count > XML_DEPTH_MAX + 1)
        fail(reader);
    for (; *attributes != NULL && !reader->has_failed; attributes += 2)
        if (strcmp(*attributes, "xmlns") != 0 && strncmp(*attributes, "xmlns:", 6) != 0)
            set_text(reader, add_node(reader, SLICE("@"), attributes[0]), slice_of(attributes[1]));
}

static void take_text(void *context, const char *text, int len)
{
    struct xml_reader *reader = context;
    buffer_add(&reader->text, (struct slice){text, (size_t)len});
    check_size(reader);
}

static int by_name(const void *a, const void *b, void *reader)
{
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    struct slice left_name = name_of(reader, left);
    struct slice right_name = name_of(reader, right);

    /* Any order brings namesakes together, and most names already differ in length. */
    if (left_name.len != right_name.len)
        return left_name.len < right_name.len ? -1 : 1;
    int order = slice_compare(left_name, right_name);
    return order != 0 ? order : (left > right) - (left < right);
}

static void link_namesakes(struct xml_reader *reader, uint32_t parent)
{
    struct xml_node *nodes = reader->nodes.items;
    reader->sorted.count = 0;
    for (uint32_t child = nodes[parent].first_child; child != 0; child = nodes[child].next_sibling)
        ARRAY_ADD(&reader->sorted, child);
    uint32_t *sorted = reader->sorted.items;
    if (reader->sorted.count > 1)
        qsort_r(sorted, reader->sorted.count, sizeof *sorted, by_name, reader);
    for (size_t i = 1; i < reader->sorted.count; i++) {
        if (slice_equal(name_of(reader, sorted[i - 1]), name_of(reader, sorted[i]))) {
            nodes[sorted[i - 1]].next_namesake = sorted[i];
            nodes[sorted[i]].is_repeat = true;
        }
    }
}

static void close_element(void *context, const char *name)
{
    (void)name;
    struct xml_reader *reader = context;
    struct xml_level level = reader->open.items[reader->open.count - 1];
    struct slice text = {buffer_text(&reader->text) + level.text_at,
                         reader->text.len - level.text_at};
    reader->text.len = level.text_at;
    if (level.last_child == 0)
        set_text(reader, level.node, text);
    else if (strspn(text.data, " \t\r\n") < text.len)
        set_text(reader, add_node(reader, SLICE("#"), "text"), text);
    if (level.last_child != 0)
        link_namesakes(reader, level.node);
    reader->open.count--;
}

/* Expat follows a chain of entities by recursion, and looks at every declared attribute for each
 * element, so both are counted. */
static void count_declaration(struct xml_reader *reader)
{
    if (++reader->declarations > XML_DECLARATIONS_MAX)
        fail(reader);
}

static void take_entity(void *reader, const char *name, int is_parameter, const char *value,
                        int len, const char *base, const char *system_id, const char *public_id,
                        const char *notation)
{
    (void)name, (void)is_parameter, (void)len, (void)base, (void)system_id, (void)public_id;
    (void)notation;
    if (value == NULL)
        fail(reader); /* It is external. */
    count_declaration(reader);
}

static void take_attribute(void *reader, const char *element, const char *name, const char *type,
                           const char *fallback, int is_required)
{
    (void)element, (void)name, (void)type, (void)fallback, (void)is_required;
    count_declaration(reader);
}

/* Only an external DTD could define it, and leaving it out would change the text. */
static void take_unknown_entity(void *reader, const char *name, int is_parameter)
{
    (void)name, (void)is_parameter;
    fail(reader);
}

static int take_unknown_encoding(void *context, const char *name, XML_Encoding *encoding)
{
    (void)encoding;
    ((struct xml_reader *)context)->charset = unpack_find_charset(slice_of(name));
    return XML_STATUS_ERROR;
}

static void add_value(struct buffer *out, const struct xml_reader *reader, uint32_t index)
{
    const struct xml_node *nodes = reader->nodes.items;
    if (nodes[index].first_child == 0) {
        text_add_json_string(out, pooled(reader, nodes[index].text_at, nodes[index].text_len));
        return;
    }
    for (uint32_t child = nodes[index].first_child; child != 0; child = nodes[child].next_sibling) {
        if (nodes[child].is_repeat)
            continue;
        bool is_array = nodes[child].next_namesake != 0;
        buffer_add(out, child == nodes[index].first_child ? SLICE("{\"") : SLICE(",\""));
        buffer_add(out, name_of(reader, child)); /* XML allows nothing in it that JSON escapes */
        buffer_add(out, SLICE("\":"));
        if (is_array)
            buffer_add_byte(out, '[');
        for (uint32_t item = child; item != 0; item = nodes[item].next_namesake) {
            add_value(out, reader, item);
            if (is_array)
                buffer_add_byte(out, nodes[item].next_namesake != 0 ? ',' : ']');
        }
    }
    buffer_add_byte(out, '}');
}

static XML_Parser make_parser(struct xml_reader *reader, bool is_utf8)
{
    XML_Parser parser = XML_ParserCreate(is_utf8 ? "UTF-8" : NULL);
    if (parser == NULL)
        abort(); /* out of memory */
    XML_SetUserData(parser, reader);
    XML_SetElementHandler(parser, open_element, close_element);
    XML_SetCharacterDataHandler(parser, take_text);
    XML_SetEntityDeclHandler(parser, take_entity);
    XML_SetAttlistDeclHandler(parser, take_attribute);
    XML_SetSkippedEntityHandler(parser, take_unknown_entity);
    XML_SetUnknownEncodingHandler(parser, take_unknown_encoding, reader);
    XML_SetBillionLaughsAttackProtectionMaximumAmplification(parser, XML_GROWTH_MAX);
    XML_SetBillionLaughsAttackProtectionActivationThreshold(parser, XML_GROWTH_FREE);
    return parser;
}

/* On failure, `charset` is the one in which the document may yet be read, or NULL. */
static bool convert(struct buffer *out, struct slice document, bool is_utf8, const char **charset)
{
    struct xml_reader reader = {.size_limit = document.len * XML_GROWTH_MAX + XML_GROWTH_FREE};
    reader.parser = make_parser(&reader, is_utf8);
    ARRAY_ADD(&reader.nodes, (struct xml_node){0});
    ARRAY_ADD(&reader.open, (struct xml_level){0});
    buffer_reserve(&reader.pool, document.len);
    buffer_reserve(out, document.len);
    bool is_good =
        reader.size_limit <= INT32_MAX &&
        XML_Parse(reader.parser, document.data, (int)document.len, XML_TRUE) == XML_STATUS_OK &&
        !reader.has_failed;
    if (is_good)
        add_value(out, &reader, 0);

    /* .NET's StringWriter declares UTF-16 for a text that is then sent as UTF-8. */
    bool is_mislabelled = XML_GetErrorCode(reader.parser) == XML_ERROR_INCORRECT_ENCODING;
    *charset = is_mislabelled ? "UTF-8" : reader.charset;
    XML_ParserFree(reader.parser);
    free(reader.nodes.items);
    free(reader.open.items);
    free(reader.sorted.items);
    buffer_free(&reader.pool);
    buffer_free(&reader.text);
    return is_good;
}

/* Expat cannot read even the declaration in these encodings. The XML specification's appendix F
 * tells them by their first four bytes. */
static const char *detect_charset(struct slice document)
{
    static const struct {
        char start[5];
        const char *charset;
    } starts[] = {
        {"\0\0\xfe\xff", "UTF-32"}, {"\xff\xfe\0\0", "UTF-32"},     {"\0\0\0<", "UTF-32BE"},
        {"<\0\0\0", "UTF-32LE"},    {"\x4c\x6f\xa7\x94", "IBM037"},
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (slice_take_prefix(&document, (struct slice){starts[i].start, 4}))
            return starts[i].charset;
    return NULL;
}

/* The EBCDIC code pages agree on the characters of a declaration, so any of them reveals it. */
static const char *find_code_page(struct slice document)
{
    struct buffer text = {0};
    struct buffer unused = {0};
    const char *declared = NULL;
    if (unpack_to_utf8(document, "IBM037", &text))
        convert(&unused, buffer_slice(&text), false, &declared);
    buffer_free(&text);
    buffer_free(&unused);
    return declared != NULL ? declared : "IBM037";
}

bool xml_add_json(struct buffer *out, struct slice document, bool is_utf8)
{
    const char *charset = is_utf8 ? NULL : detect_charset(document);
    if (charset == NULL && convert(out, document, is_utf8, &charset))
        return true;
    if (charset == NULL)
        return false;
    if (strcmp(charset, "IBM037") == 0)
        charset = find_code_page(document);
    struct buffer text = {0};
    bool is_good = unpack_to_utf8(document, charset, &text) &&
                   convert(out, buffer_slice(&text), true, &charset);
    buffer_free(&text);
    return is_good;
}
