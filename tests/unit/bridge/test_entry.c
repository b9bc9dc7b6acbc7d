/* What browsers get for each kind of message that publishers send. */
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#include "bridge/message/entry.h"
#include "bridge/util/list.h"
#include "bridge/util/text.h"
#include "tests/unit/unit.h"

#define JSON "application/json"
#define BASE64(text) "\"" text "\",\"encoding\":\"base64\""

enum {
    GZIP = MAX_WBITS + 16,
    ZLIB = MAX_WBITS,
    BARE = -MAX_WBITS,
    MAX_MESSAGE = 400000,
};

static const struct feed_settings feed = {.name = "m", .max_message = MAX_MESSAGE};

static void assert_slice(struct slice actual, struct slice expected)
{
    if (!slice_equal(actual, expected))
        fail_msg("got %.*s\nnot %.*s", SLICE_ARGS(actual), SLICE_ARGS(expected));
}

static struct entry *make(const char *type, const char *encoding, struct slice body)
{
    struct message message = {.key = SLICE("k"),
                              .body = body,
                              .content_type = slice_of(type),
                              .content_encoding = slice_of(encoding)};
    return entry_new(&feed, &message, 7);
}

static void expect(const char *type, const char *encoding, struct slice body, const char *data)
{
    struct entry *entry = make(type, encoding, body);
    struct buffer json = {0};
    buffer_printf(&json, "{\"topic\":\"m/k\",\"data\":%s}", data);
    assert_slice(entry->json, buffer_slice(&json));
    assert_slice(entry->body, body);
    assert_slice(entry_slice(entry, entry->content_type), slice_of(type));
    assert_slice(entry_slice(entry, entry->content_encoding), slice_of(encoding));
    assert_int_equal(entry->is_base64, strstr(data, "base64") != NULL);
    buffer_free(&json);
    refcount_release(&entry->refcount);
}

static void add_packed(struct buffer *out, int format, struct slice text)
{
    z_stream stream = {.next_in = (const Bytef *)text.data, .avail_in = (uInt)text.len};
    assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, format, 8, Z_DEFAULT_STRATEGY), Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, text.len);
    stream.next_out = (Bytef *)buffer_reserve(out, stream.avail_out);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    out->len += stream.total_out;
    deflateEnd(&stream);
}

static void expect_packed(const char *type, const char *encoding, int format, struct slice text,
                          const char *data)
{
    struct buffer packed = {0};
    add_packed(&packed, format, text);
    expect(type, encoding, buffer_slice(&packed), data);
    buffer_free(&packed);
}

TEST(text_is_one_string_on_one_line)
{
    expect(NULL, NULL, SLICE("one\r\ntwo\rthree\n\nid: 9\n"),
           "\"one\\r\\ntwo\\rthree\\n\\nid: 9\\n\"");
    expect(NULL, NULL, SLICE("a\0b"), "\"a\\u0000b\"");
    expect("text/plain", NULL, SLICE("\xef\xbb\xbfhi"), "\"hi\"");
}

TEST(json_is_spliced_in_as_written)
{
    expect(JSON, NULL, SLICE("{\r\n  \"a\": [1]\r\n}\n"), "{    \"a\": [1]  } ");
    expect(JSON, NULL, SLICE("\xef\xbb\xbf{}"), "{}");
    const char *const valid[] = {
        "{\"id\":9007199254740993,\"p\":1.10}",
        "123456789012345678901234567890",
        "[1e999,-0.001E-0001,100]",
        "\"half \\ud83d\"",
        "{\"\\u0000\":\"\\\\u12\"}",
        "{\"a\":1,\"a\":2}",
        "null",
    };
    for (size_t i = 0; i < COUNT_OF(valid); i++)
        expect(JSON, NULL, slice_of(valid[i]), valid[i]);
}

TEST(the_declared_type_decides)
{
    expect("Application/JSON ; charset=\"UTF-8\"", NULL, SLICE("12"), "12");
    expect("application/cloudevents+JSON", NULL, SLICE("true"), "true");
    expect(NULL, NULL, SLICE(" [1]"), " [1]");
    expect("", NULL, SLICE("{}"), "{}");
    expect(NULL, NULL, SLICE("12"), "\"12\"");
    expect("text/plain", NULL, SLICE("{}"), "\"{}\"");
    expect("application/jsonl", NULL, SLICE("{}"), "\"{}\"");
}

TEST(broken_json_is_a_string)
{
    expect(JSON, NULL, SLICE("{\"a\":[1,"), "\"{\\\"a\\\":[1,\"");
    expect(JSON, NULL, SLICE("[1\0]"), "\"[1\\u0000]\"");
    expect(JSON, NULL, SLICE("1,\"topic\":2"), "\"1,\\\"topic\\\":2\"");
    expect(JSON, NULL, SLICE("\"a\nb\""), "\"\\\"a\\nb\\\"\"");
    expect(JSON, NULL, SLICE("\"\\u123\""), "\"\\\"\\\\u123\\\"\"");
    expect(JSON, NULL, SLICE("0012"), "\"0012\"");
    expect(JSON, NULL, SLICE("\xef\xbb\xbf"), "\"\"");
}

TEST(long_json_is_checked_to_its_end)
{
    const char *const ends[] = {"1]}", "1}]", "]}", "1]},1", "1]"};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        struct buffer text = {0};
        buffer_add_text(&text, "{\"a\":[");
        for (int n = 0; n < 20000; n++)
            buffer_add_text(&text, "{\"b\":[],\"c\":\"],\"},");
        buffer_add_text(&text, ends[i]);
        struct entry *entry = make(JSON, NULL, buffer_slice(&text));
        assert_int_equal(entry->data.data[0], i == 0 ? '{' : '"');
        refcount_release(&entry->refcount);
        buffer_free(&text);
    }
}

TEST(other_bytes_are_base64)
{
    expect(NULL, NULL, SLICE("\xff\x00\xfe"), BASE64("/wD+"));
    expect(JSON, NULL, SLICE("\"\xed\xa0\x80\""), BASE64("Iu2ggCI="));
    expect(NULL, "gzip", SLICE("plain"), BASE64("cGxhaW4="));
    expect("text/plain; charset=UTF-8//IGNORE", NULL, SLICE("abc"), BASE64("YWJj"));
    expect("text/plain; charset=utf-16le", NULL, SLICE("a\0b"), BASE64("YQBi"));
}

TEST(charsets_are_converted)
{
    expect("text/plain;charset=ISO-8859-1", NULL, SLICE("caf\xe9"), "\"café\"");
    expect("text/plain; a=b; Charset=windows-1252", "utf-8", SLICE("\x80"), "\"€\"");
    expect("text/plain", "latin-1", SLICE("\xe9"), "\"é\"");
    expect("text/plain", "windows-1258", SLICE("ba"), "\"ba\"");
    expect(JSON, "UTF-16", SLICE("\xfe\xff\0[\0]"), "[]");
    expect(JSON, "UTF-16LE", SLICE("\xff\xfe[\0]\0"), "[]");
    expect(JSON, "utf8", SLICE("\"é\""), "\"é\"");
    expect(JSON, "binary", SLICE("1"), "1");
}

TEST(each_body_is_inflated_by_its_own_encoding)
{
    expect_packed(JSON, "gzip", GZIP, SLICE("{\"a\":1}"), "{\"a\":1}");
    expect_packed(JSON, "Deflate", ZLIB, SLICE("[2]"), "[2]");
    expect_packed(JSON, "deflate", BARE, SLICE("[3]"), "[3]");
    expect_packed(NULL, "gzip:ISO-8859-1", GZIP, SLICE("\xe9"), "\"é\"");
    expect_packed(NULL, "gzip, UTF-8", GZIP, SLICE(""), "\"\"");
    expect_packed(NULL, "gzip", GZIP, SLICE("\xff\x00\xfe"), BASE64("/wD+"));

    struct buffer members = {0};
    add_packed(&members, GZIP, SLICE("one "));
    add_packed(&members, GZIP, SLICE("two"));
    expect(NULL, "gzip", buffer_slice(&members), "\"one two\"");
    members.len--;
    struct entry *cut = make(NULL, "gzip", buffer_slice(&members));
    assert_true(cut->is_base64);
    refcount_release(&cut->refcount);
    buffer_free(&members);
}

static bool is_too_large(const char *encoding, struct slice body)
{
    struct entry *entry = make(NULL, encoding, body);
    bool too_large = entry->too_large;
    if (too_large) {
        assert_slice(entry->json, SLICE("{\"topic\":\"m/k\",\"error\":\"too_large\"}"));
        assert_null(entry->data.data);
    }
    refcount_release(&entry->refcount);
    return too_large;
}

TEST(max_message_holds_before_and_after_inflating)
{
    static char letters[MAX_MESSAGE + 1];
    memset(letters, 'a', sizeof letters);
    struct buffer packed = {0};
    for (size_t len = MAX_MESSAGE; len <= MAX_MESSAGE + 1; len++) {
        packed.len = 0;
        add_packed(&packed, GZIP, (struct slice){letters, len});
        assert_int_equal(is_too_large(NULL, (struct slice){letters, len}), len > MAX_MESSAGE);
        assert_int_equal(is_too_large("gzip", buffer_slice(&packed)), len > MAX_MESSAGE);
    }

    /* Inflating stops at the limit, and so never meets the broken end. */
    add_packed(&packed, GZIP, (struct slice){letters, MAX_MESSAGE});
    packed.len -= 4;
    assert_true(is_too_large("gzip", buffer_slice(&packed)));
    buffer_free(&packed);

    struct entry *skipped = entry_new(&feed, &(struct message){.too_large = true}, 0);
    assert_true(skipped->too_large);
    assert_null(skipped->body.data);
    refcount_release(&skipped->refcount);
}

TEST(an_unchanged_body_is_kept_once)
{
    struct buffer text = {0};
    buffer_add_byte(&text, '"');
    for (int i = 0; i < 100000; i++)
        buffer_add_text(&text, "€");
    buffer_add_byte(&text, '"');
    struct entry *entries[] = {make(JSON, NULL, buffer_slice(&text)),
                               make(NULL, NULL, (struct slice){text.data + 1, text.len - 2})};
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        assert_slice(entries[i]->data, buffer_slice(&text));
        assert_in_range(entries[i]->size, text.len, text.len + sizeof(struct entry) + 64);
        refcount_release(&entries[i]->refcount);
    }
    buffer_free(&text);
}

TEST(keys_of_any_bytes_are_delivered)
{
    const char *const cases[][2] = {
        {"", "{\"topic\":\"m/\",\"data\":\"\"}"},
        {"a..b", "{\"topic\":\"m/a..b\",\"data\":\"\"}"},
        {"\"\n\xff", "{\"topic\":\"m/\\\"\\n\xef\xbf\xbd\",\"data\":\"\"}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct message message = {.key = slice_of(cases[i][0]), .content_encoding = SLICE("gzip")};
        struct entry *entry = entry_new(&feed, &message, 0);
        assert_slice(entry->json, slice_of(cases[i][1]));
        assert_slice(entry->key, message.key);
        assert_int_equal(entry->body.len, 0);
        refcount_release(&entry->refcount);
    }
}

TEST(headers_stay_in_their_own_object)
{
    const char *headers = "{\"topic\":\"x\",\"n\":7,\"ok\":true,\"x-death\":[{\"count\":1}]}";
    struct message message = {.body = SLICE("hi"),
                              .headers = json_loads(headers, 0, NULL),
                              .properties = json_pack("{si}", "timestamp", 5)};
    struct entry *entry = entry_new(&feed, &message, 0);
    assert_slice(entry_slice(entry, entry->headers), slice_of(headers));
    assert_slice(entry_slice(entry, entry->properties), SLICE("{\"timestamp\":5}"));
    json_t *event = json_loadb(entry->json.data, entry->json.len, JSON_REJECT_DUPLICATES, NULL);
    assert_string_equal(json_string_value(json_object_get(event, "topic")), "m/");
    assert_true(json_equal(json_object_get(event, "headers"), message.headers));

    assert_true(entry_has_header(entry, SLICE("topic"), SLICE("x")));
    assert_true(entry_has_header(entry, SLICE("n"), SLICE("7")));
    assert_true(entry_has_header(entry, SLICE("ok"), SLICE("true")));
    assert_false(entry_has_header(entry, SLICE("n"), SLICE("x")));
    assert_false(entry_has_header(entry, SLICE("x-death"), SLICE("")));
    json_decref(event);
    json_decref(message.headers);
    json_decref(message.properties);
    refcount_release(&entry->refcount);
}

static int makings;

static void make_script_safe(const struct entry *entry, struct buffer *out, const void *context)
{
    (void)context;
    makings++;
    text_add_script_safe(out, entry->json);
}

static const struct entry_format formats[] = {{make_script_safe}, {make_script_safe}};

TEST(an_encoding_is_made_once)
{
    struct entry *entry = make(NULL, NULL, SLICE("</script><!--\xe2\x80\xa8"));
    for (int i = 0; i < 4; i++)
        assert_slice(entry_encoding(entry, &formats[i % 2], NULL),
                     SLICE("{\"topic\":\"m/k\",\"data\":\"\\u003c/script>\\u003c!--\\u2028\"}"));
    assert_int_equal(makings, 2);
    refcount_release(&entry->refcount);

    entry = make(NULL, NULL, SLICE("safe"));
    assert_ptr_equal(entry_encoding(entry, &formats[0], NULL).data, entry->json.data);
    refcount_release(&entry->refcount);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_one_string_on_one_line),
        cmocka_unit_test(json_is_spliced_in_as_written),
        cmocka_unit_test(the_declared_type_decides),
        cmocka_unit_test(broken_json_is_a_string),
        cmocka_unit_test(long_json_is_checked_to_its_end),
        cmocka_unit_test(other_bytes_are_base64),
        cmocka_unit_test(charsets_are_converted),
        cmocka_unit_test(each_body_is_inflated_by_its_own_encoding),
        cmocka_unit_test(max_message_holds_before_and_after_inflating),
        cmocka_unit_test(an_unchanged_body_is_kept_once),
        cmocka_unit_test(keys_of_any_bytes_are_delivered),
        cmocka_unit_test(headers_stay_in_their_own_object),
        cmocka_unit_test(an_encoding_is_made_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
