/* Frames in, entries out: assembly, the check against `bind`, and headers as JSON. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>

#include "amqp/protocol/fields.h"
#include "amqp/protocol/intake.h"
#include "bridge/config/shape.h"
#include "bridge/util/text.h"

/* The property flags and a content type of "a/b", as on the wire. */
static char encoded[] = {(char)0x80, 0, 3, 'a', '/', 'b'};
static amqp_basic_properties_t decoded;

static enum assembly_step take_method(struct assembly *assembly)
{
    char key[] = "key";
    amqp_basic_deliver_t deliver = {.delivery_tag = 7, .routing_key = {3, key}};
    amqp_frame_t frame = {.frame_type = AMQP_FRAME_METHOD,
                          .payload.method = {AMQP_BASIC_DELIVER_METHOD, &deliver}};
    return assembly_take(assembly, &frame, 0);
}

static enum assembly_step take_header(struct assembly *assembly, uint64_t size, size_t limit)
{
    amqp_frame_t frame = {
        .frame_type = AMQP_FRAME_HEADER,
        .payload.properties = {AMQP_BASIC_CLASS, size, &decoded, {sizeof encoded, encoded}}};
    return assembly_take(assembly, &frame, limit);
}

static enum assembly_step take_body(struct assembly *assembly, const char *text)
{
    amqp_frame_t frame = {.frame_type = AMQP_FRAME_BODY,
                          .payload.body_fragment = amqp_cstring_bytes(text)};
    return assembly_take(assembly, &frame, 0);
}

static void an_empty_message_has_no_body_frame(void **state)
{
    (void)state;
    struct assembly assembly = {0};
    assert_int_equal(take_method(&assembly), ASSEMBLY_PARTIAL);
    assert_int_equal(take_header(&assembly, 0, 10), ASSEMBLY_MESSAGE);
    assert_true(slice_is(assembly.delivery.key, "key") && assembly.delivery.body.len == 0);
}

static void a_body_of_one_frame_is_borrowed(void **state)
{
    (void)state;
    struct assembly assembly = {0};
    const char *body = "abc";
    take_method(&assembly);
    assert_int_equal(take_header(&assembly, 3, 3), ASSEMBLY_HOLDING);
    assert_int_equal(take_body(&assembly, body), ASSEMBLY_MESSAGE);
    assert_ptr_equal(assembly.delivery.body.data, body);
}

static void a_body_of_several_frames_is_joined_or_skipped(void **state)
{
    (void)state;
    struct assembly assembly = {0};
    for (size_t limit = 5; limit >= 4; limit--) {
        take_method(&assembly);
        take_header(&assembly, 5, limit);
        assert_int_equal(take_body(&assembly, "ab"), ASSEMBLY_PARTIAL);
        assert_int_equal(take_body(&assembly, ""), ASSEMBLY_PARTIAL);
        assert_int_equal(take_body(&assembly, "cde"), ASSEMBLY_MESSAGE);
        const struct delivery *delivery = &assembly.delivery;
        assert_int_equal(delivery->too_large, limit == 4);
        assert_true(slice_is(delivery->body, limit == 4 ? "" : "abcde"));
        assert_true(limit == 5 || assembly.body.data == NULL);
        assert_true(slice_is(rabbit_slice(delivery->properties->content_type), "a/b"));
    }
    assembly_release(&assembly);
}

static void frames_out_of_order_are_broken(void **state)
{
    (void)state;
    struct assembly assembly = {0};
    assert_int_equal(take_body(&assembly, "a"), ASSEMBLY_BROKEN);
    assert_int_equal(take_header(&assembly, 1, 1), ASSEMBLY_BROKEN);
    take_method(&assembly);
    assert_int_equal(take_method(&assembly), ASSEMBLY_BROKEN);
    take_method(&assembly);
    take_header(&assembly, 2, 10);
    assert_int_equal(take_body(&assembly, "abc"), ASSEMBLY_BROKEN);
}

static void assert_json(amqp_field_value_t field, const char *expected)
{
    struct buffer text = {0};
    json_t *value = fields_to_json(&field);
    text_add_json(&text, value);
    assert_string_equal(buffer_text(&text), expected);
    json_decref(value);
    buffer_free(&text);
}

static void odd_fields_become_json(void **state)
{
    (void)state;
    assert_json((amqp_field_value_t){AMQP_FIELD_KIND_F64, {.f64 = NAN}}, "null");
    assert_json((amqp_field_value_t){AMQP_FIELD_KIND_F32, {.f32 = INFINITY}}, "null");
    assert_json((amqp_field_value_t){AMQP_FIELD_KIND_U32, {.u32 = UINT32_MAX}}, "4294967295");
    assert_json((amqp_field_value_t){AMQP_FIELD_KIND_DECIMAL, {.decimal = {1, (uint32_t)-15}}},
                "-1.5");
    assert_json(rabbit_number(INT64_MIN), "-9223372036854775808");
    amqp_table_entry_t entry = {amqp_cstring_bytes("\xff"), rabbit_text(SLICE("a\0b"))};
    assert_json((amqp_field_value_t){AMQP_FIELD_KIND_TABLE, {.table = {1, &entry}}},
                "{\"\xef\xbf\xbd\":\"a\\u0000b\"}");
}

static void nesting_ends_in_null(void **state)
{
    (void)state;
    amqp_field_value_t endless = {AMQP_FIELD_KIND_ARRAY, {.array = {1, &endless}}};
    assert_json(endless, "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[null]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]");
}

static void bind_judges_the_routing_key_and_not_the_key_headers(void **state)
{
    (void)state;
    struct feed_settings feed = {.name = "m",
                                 .max_message = 100,
                                 .bind = {(char *[]){"in.*"}, 1},
                                 .key_headers = {(char *[]){"a", "b"}, 2}};
    feed.shape = shape_new(&feed);
    amqp_table_entry_t headers[] = {{amqp_cstring_bytes("b"), rabbit_text(SLICE("x.*"))},
                                    {amqp_cstring_bytes("a"), rabbit_number(-3)}};
    amqp_basic_properties_t properties = {._flags = AMQP_BASIC_HEADERS_FLAG,
                                          .headers = {2, headers}};
    struct delivery delivery = {
        .key = SLICE("out.1"), .body = SLICE(""), .properties = &properties};
    assert_null(intake_message(&feed, &delivery, 0));
    delivery.key = SLICE("in.1");
    struct entry *entry = intake_message(&feed, &delivery, 0);
    assert_true(slice_is(entry->key, "-3.x~2E~2A"));
    assert_int_equal(entry->headers.at, 0);
    refcount_release(&entry->refcount);
    shape_free(feed.shape);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_message_has_no_body_frame),
        cmocka_unit_test(a_body_of_one_frame_is_borrowed),
        cmocka_unit_test(a_body_of_several_frames_is_joined_or_skipped),
        cmocka_unit_test(frames_out_of_order_are_broken),
        cmocka_unit_test(odd_fields_become_json),
        cmocka_unit_test(nesting_ends_in_null),
        cmocka_unit_test(bind_judges_the_routing_key_and_not_the_key_headers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
