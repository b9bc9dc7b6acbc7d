/* Shaping without a broker: keys, XML and its encodings, and bodies that are made to do harm. */
#include <iconv.h>

#include "bridge/match/pattern.h"
#include "bridge/message/shaping.h"
#include "bridge/message/xml.h"
#include "bridge/util/list.h"
#include "daemon/config/config.h"
#include "tests/unit/unit.h"

static struct operand find_header(const void *headers, const struct shape_source *source,
                                  struct buffer *room)
{
    return operand_of_json(json_object_get(headers, source->name), room);
}

static struct entry *make(const char *shape, const char *content_type, struct slice body)
{
    struct buffer text = {0};
    struct fault fault;
    buffer_printf(&text, "feed m { mode = queue last_value = true %s }", shape);
    struct settings *settings = config_parse(buffer_text(&text), ".", &fault);
    if (settings == NULL) {
        fail_msg("%s", fault.why.message);
        abort();
    }
    json_t *headers = json_pack("{ss si}", "who", "a.b", "count", 0);
    struct message message = {
        .key = SLICE("r.k"), .body = body, .content_type = slice_of(content_type)};
    struct message_sources sources = {&message, SLICE("e"), find_header, headers};
    struct entry *entry = shaping_make_entry(&settings->feeds[0], &sources, 0);
    json_decref(headers);
    refcount_release(&settings->refcount);
    buffer_free(&text);
    return entry;
}

/* `event` is what follows the feed's name in the topic, with ' for each quote. */
static void expect_bytes(const char *shape, const char *type, struct slice body, const char *event)
{
    struct entry *entry = make(shape, type, body);
    struct buffer wanted = {0};
    buffer_add_text(&wanted, "{\"topic\":\"m/");
    for (; *event != '\0'; event++)
        buffer_add_byte(&wanted, (char)(*event == '\'' ? '"' : *event));
    buffer_add_byte(&wanted, '}');
    if (!slice_equal(entry->json, buffer_slice(&wanted)))
        fail_msg("%.*s is not %s", SLICE_ARGS(entry->json), buffer_text(&wanted));
    assert_true(slice_equal(entry_slice(entry, entry->published_body), body));
    buffer_free(&wanted);
    refcount_release(&entry->refcount);
}

static void expect(const char *shape, const char *body, const char *event)
{
    expect_bytes(shape, NULL, slice_of(body), event);
}

#define WHOLE "data = body"
#define UNREADABLE "r.k','error':'unreadable'"

TEST(each_source_gives_one_word)
{
    expect("key = {body.s, body.n, body.t, 'body.l.1', header.who, exchange, routing_key} data = "
           "body.t",
           "{\"s\":\"\\u002a.#~\",\"n\":1.50,\"t\":true,\"l\":[1,2]}",
           "~2A~2E~23~7E.1~2E50.true.2.a~2Eb.e.r.k','data':true");
    expect("key = {body.z, body.o, body.l.x, 'body.z|body.none|body.n'} data = body.n",
           "{\"z\":null,\"o\":{},\"l\":[{\"x\":1}],\"n\":1}", "...1','data':1");
}

TEST(long_words_become_digests_that_differ)
{
    struct entry *entries[2];
    for (int i = 0; i < 2; i++) {
        struct buffer body = {0};
        buffer_printf(&body, "{\"u\":\"ann\",\"id\":\"%0300d\"}", i);
        entries[i] = make("key = {body.u, body.id}", NULL, buffer_slice(&body));
        assert_true(pattern_matches(SLICE("ann.*"), entries[i]->key));
        assert_true(entries[i]->key.len <= KEY_MAX);
        buffer_free(&body);
    }
    assert_false(slice_equal(entries[0]->key, entries[1]->key));
    refcount_release(&entries[0]->refcount);
    refcount_release(&entries[1]->refcount);
}

TEST(an_unreadable_body_empties_only_the_words_that_it_could_give)
{
    expect("key = {header.who, body.id, 'body.id|exchange', 'exchange|body.id'} data = body.x", "{",
           "a~2Eb...e','error':'unreadable'");
}

TEST(only_a_message_with_a_key_deletes)
{
    expect("key = {'body.id|routing_key'} data = body.x", "", "r.k','data':'','removed':true");
    expect("key = {header.who, body.id} data = body.x", "", "a~2Eb.','error':'unreadable'");
    expect("key = {header.who, body.id}", "", "a~2Eb.','data':''");
    expect("key = {'body.id|header.who'} delete_when = {'header.count<=0'}", "{", "','data':'{'");
    expect("fields = a delete_when = {'header.count<=0'}", "{", "r.k','data':'','removed':true");
    expect("delete_when = {'body.a=1', 'body.l.s=x'}", "{\"l\":[{},{\"s\":\"x\"}]}",
           "r.k','data':'','removed':true");
}

TEST(xml_is_converted_only_where_the_feed_asks_for_it)
{
    struct slice xml = SLICE("<a>1</a>");
    expect_bytes("key = exchange", "application/soap+xml", xml, "e','data':{'a':'1'}");
    expect_bytes("key = exchange", "text/plain", xml, "e','data':'<a>1</a>'");
    expect_bytes("key = body.a", "text/plain", xml, "1','data':{'a':'1'}");
    expect_bytes("key = body.a", "text/html", xml, "','data':'<a>1</a>'");
    expect_bytes("key_headers = count", "text/xml", xml, "0','data':'<a>1</a>'");
    expect_bytes("delete_when = {'body.a=2'}", "text/xml", xml, "r.k','data':'<a>1</a>'");
}

TEST(xml_becomes_json)
{
    expect(WHOLE, "<a/>", "r.k','data':{'a':''}");
    expect(WHOLE, "<a> x\n</a>", "r.k','data':{'a':' x\\n'}");
    expect(WHOLE, "<?xml version='1.0'?><!--c--><p:a xmlns='u' xmlns:p='v' p:id='1' xmlnsx='2'/>",
           "r.k','data':{'a':{'@id':'1','@xmlnsx':'2'}}");
    expect(WHOLE, "<a>\n <x>1</x> <y/> <q:x><z>2</z></q:x>\n</a>",
           "r.k','data':{'a':{'x':['1',{'z':'2'}],'y':''}}");
    expect(WHOLE, "<a>1<b>2</b><![CDATA[<\"]]>&amp;&#233;</a>",
           "r.k','data':{'a':{'b':'2','#text':'1<\\\"&é'}}");
    expect(WHOLE, "<!DOCTYPE a [<!ENTITY e 'own'>]><a>&e;</a>", "r.k','data':{'a':'own'}");
    expect(WHOLE, "<!DOCTYPE a SYSTEM 'unread.dtd'><a>1</a>", "r.k','data':{'a':'1'}");
    expect(WHOLE, "<a><b></a>", UNREADABLE);
    expect(WHOLE, "<a/><a/>", UNREADABLE);
}

TEST(xml_is_read_in_the_encoding_that_it_declares)
{
    static const struct {
        const char *actual, *declared, *content_type, *text;
    } cases[] = {
        {"UTF-16", "UTF-16", NULL, "é€"},
        {"UTF-16BE", "UTF-16", NULL, "é€"},
        {"UTF-32", "UTF-32", NULL, "é€"},
        {"WINDOWS-1252", "windows-1252", NULL, "é€"},
        {"SHIFT_JIS", "Shift_JIS", NULL, "日本"},
        {"IBM1047", "IBM1047", NULL, "[é]"},
        {"UTF-8", "utf-16", NULL, "é€"},
        {"KOI8-R", "UTF-8", "text/xml; charset=koi8-r", "да"},
        {"UTF-8", "ISO-8859-1", "text/xml; charset=utf-8", "é"},
        {"ISO-8859-1", "ISO-8859-1", "text/xml; charset=utf-8", "é"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text = {0}, event = {0};
        buffer_printf(&text, "<?xml version=\"1.0\" encoding=\"%s\"?><a>%s</a>", cases[i].declared,
                      cases[i].text);
        buffer_printf(&event, "r.k','data':{'a':'%s'}", cases[i].text);
        char bytes[512], *from = text.data, *to = bytes;
        size_t room = sizeof bytes;
        iconv_t converter = iconv_open(cases[i].actual, "UTF-8");
        assert_int_equal(iconv(converter, &from, &text.len, &to, &room), 0);
        iconv_close(converter);
        expect_bytes(WHOLE, cases[i].content_type, (struct slice){bytes, sizeof bytes - room},
                     buffer_text(&event));
        buffer_free(&text);
        buffer_free(&event);
    }
    expect(WHOLE, "<?xml version='1.0' encoding='unheard-of'?><a/>", UNREADABLE);
}

static void repeat(struct buffer *text, const char *piece, size_t count)
{
    while (count-- > 0)
        buffer_add_text(text, piece);
}

/* Empties the text. */
static bool is_readable(const char *shape, struct buffer *text)
{
    struct entry *entry = make(shape, NULL, buffer_slice(text));
    bool has_data = entry->data.data != NULL;
    refcount_release(&entry->refcount);
    buffer_free(text);
    return has_data;
}

TEST(external_entities_are_never_read)
{
    expect(WHOLE, "<!DOCTYPE a [<!ENTITY e SYSTEM 'entity.txt'>]><a>&e;</a>", UNREADABLE);
    expect(WHOLE, "<!DOCTYPE a [<!ENTITY % e SYSTEM 'more.dtd'> %e;]><a/>", UNREADABLE);
    expect(WHOLE, "<!DOCTYPE a SYSTEM 'more.dtd'><a>&e;</a>", UNREADABLE);
}

TEST(expansion_is_bounded)
{
    struct buffer text = {0};
    static const char *const innermost[] = {"ha", "", "<b/>"};
    for (size_t i = 0; i < 2 * COUNT_OF(innermost); i++) {
        buffer_printf(&text, "<!DOCTYPE a [<!ENTITY e0 '%s'>", innermost[i / 2]);
        for (int level = 1; level <= 60; level++)
            buffer_printf(&text, "<!ENTITY e%d '&e%d;&e%d;'>", level, level - 1, level - 1);
        buffer_add_text(&text, i % 2 ? "]><a b='&e60;'/>" : "]><a>&e60;</a>");
        assert_false(is_readable(WHOLE, &text));
    }

    buffer_printf(&text, "<!DOCTYPE a [<!ATTLIST b c CDATA '%010000d'>]><a>", 0);
    repeat(&text, "<b/>", 10000);
    buffer_add_text(&text, "</a>");
    assert_false(is_readable(WHOLE, &text));

    for (int count = XML_DECLARATIONS_MAX; count <= XML_DECLARATIONS_MAX + 1; count++) {
        buffer_add_text(&text, "<!DOCTYPE a [");
        for (int i = 0; i < count; i++)
            buffer_printf(&text, "<!ATTLIST a b%d CDATA #IMPLIED>", i);
        buffer_add_text(&text, "]><a/>");
        assert_int_equal(is_readable(WHOLE, &text), count == XML_DECLARATIONS_MAX);
    }

    buffer_add_text(&text, "<a>");
    repeat(&text, "<b c=''/>&lt;", 50000);
    buffer_add_text(&text, "</a>");
    assert_true(is_readable(WHOLE, &text));
}

TEST(depth_is_bounded)
{
    struct buffer text = {0};
    for (size_t more = 0; more <= 1; more++) {
        repeat(&text, "<a>", XML_DEPTH_MAX + more);
        repeat(&text, "</a>", XML_DEPTH_MAX + more);
        assert_int_equal(is_readable(WHOLE, &text), more == 0);
        repeat(&text, "[", JSON_DEPTH_MAX + more);
        repeat(&text, "]", JSON_DEPTH_MAX + more);
        assert_int_equal(is_readable("fields = {a, '0.b'} delete_when = {'body.a=1'}", &text),
                         more == 0);
    }
}

TEST(the_digest_in_cursors_is_stable)
{
    struct feed_settings feed = {.key_headers = {(char *[]){"a"}, 1}};
    struct shape *shape = shape_new(&feed);
    assert_int_equal(shape->digest, 0x8794e31e);
    shape_free(shape);
    shape = shape_new(&(struct feed_settings){.key = {(char *[]){"body.a", "exchange"}, 2},
                                              .data = "body.b",
                                              .fields = {(char *[]){"c"}, 1},
                                              .delete_when = {(char *[]){"body.d=1"}, 1}});
    assert_int_equal(shape->digest, 0xa8245fe9);
    shape_free(shape);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_source_gives_one_word),
        cmocka_unit_test(long_words_become_digests_that_differ),
        cmocka_unit_test(an_unreadable_body_empties_only_the_words_that_it_could_give),
        cmocka_unit_test(only_a_message_with_a_key_deletes),
        cmocka_unit_test(xml_is_converted_only_where_the_feed_asks_for_it),
        cmocka_unit_test(xml_becomes_json),
        cmocka_unit_test(xml_is_read_in_the_encoding_that_it_declares),
        cmocka_unit_test(external_entities_are_never_read),
        cmocka_unit_test(expansion_is_bounded),
        cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(the_digest_in_cursors_is_stable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
