/* The JSON scanner, and the paths and comparisons that are built on it. */
#include "bridge/match/comparison.h"
#include "bridge/util/list.h"
#include "bridge/util/text.h"
#include "tests/unit/unit.h"

static unsigned seed = 1;

static size_t below(size_t bound)
{
    return (size_t)rand_r(&seed) % bound;
}

#define ANY(array) (array)[below(COUNT_OF(array))]

/* Nothing here is near to what jansson refuses though it is JSON, such as \u0000 in a name. */
static void add_random_value(struct buffer *out, int depth)
{
    static const char *const blanks[] = {"", "", "", " ", "\r\n", "\t"};
    static const char *const names[] = {"\"a\"", "\"\\u0061\"", "\"\"", "\"b\\\\\"", "\"}\\\"\""};
    static const char *const scalars[] = {
        "0",    "-0",   "12",          "-1.50",
        "1E+2", "2e-3", "true",        "false",
        "null", "\"\"", "\"\\u20AC\"", "\"more than eight bytes, \\/\\b\\f\\n\\r\\t and [{\""};
    size_t kind = depth == 0 ? 2 : below(4);
    buffer_add_text(out, ANY(blanks));
    if (kind >= 2) {
        buffer_add_text(out, ANY(scalars));
    } else {
        buffer_add_byte(out, "[{"[kind]);
        for (size_t i = 0, count = below(4); i < count; i++) {
            buffer_add_text(out, i > 0 ? "," : "");
            if (kind == 1)
                buffer_printf(out, "%s%s:", ANY(names), ANY(blanks));
            add_random_value(out, depth - 1);
        }
        buffer_add_byte(out, "]}"[kind]);
    }
    buffer_add_text(out, ANY(blanks));
}

static void damage(struct buffer *text)
{
    static const char bytes[] = "[]{}\",:\\u019.eE+- \n\f\x01\x1f\x7ftn";
    size_t at = below(text->len);
    if (below(2) == 0) {
        text->data[at] = bytes[below(sizeof bytes - 1)];
    } else if (text->len > 1) {
        memmove(text->data + at, text->data + at + 1, text->len - at - 1);
        text->len--;
    }
}

static json_t *load(struct slice text, json_error_t *error)
{
    return json_loadb(text.data, text.len,
                      JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, error);
}

static void assert_same_value(const struct json_span *span, json_t *value)
{
    assert_non_null(span);
    json_t *again = load(json_span_text(span), NULL);
    assert_true(json_equal(again, value));
    json_decref(again);

    struct buffer room = {0};
    if (json_is_string(value))
        assert_true(slice_equal(json_span_string(span, &room), text_of_json(value)));
    buffer_free(&room);

    const char *name;
    json_t *member;
    json_object_foreach (value, name, member)
        assert_same_value(json_span_member(span, slice_of(name)), member);
    size_t count = 0;
    if (json_span_is_array(span))
        JSON_EACH_ITEM (item, span)
            assert_same_value(item, json_array_get(value, count++));
    assert_int_equal(count, json_array_size(value));
}

TEST(verdicts_and_values_are_those_of_jansson)
{
    struct json_spans spans = {0};
    struct buffer text = {0};
    size_t verdicts[2] = {0};
    for (int i = 0; i < 30000; i++) {
        text.len = 0;
        add_random_value(&text, 4);
        for (size_t times = below(3); times > 0; times--)
            damage(&text);

        /* A block of the exact size lets the sanitizer see a read past the end. */
        char *copy = memcpy(memory_resize(NULL, text.len), text.data, text.len);
        struct slice exact = {copy, text.len};
        json_error_t error;
        json_t *value = load(exact, &error);
        const struct json_span *root = json_scan(&spans, exact);
        if (value != NULL)
            assert_same_value(root, value);
        else if (root != NULL && json_error_code(&error) != json_error_numeric_overflow)
            fail_msg("accepted %.*s", SLICE_ARGS(exact));
        assert_int_equal(json_scan_is_valid(exact), root != NULL);
        verdicts[root != NULL]++;
        json_decref(value);
        free(copy);
    }
    assert_true(verdicts[0] > 5000 && verdicts[1] > 5000);
    buffer_free(&text);
    json_spans_free(&spans);
}

TEST(nesting_ends_where_that_of_jansson_does)
{
    for (size_t depth = JSON_DEPTH_MAX - 1; depth <= JSON_DEPTH_MAX + 1; depth++) {
        for (int has_item = 0; has_item <= 1; has_item++) {
            struct buffer text = {0};
            for (size_t i = 0; i < 2 * depth; i++)
                buffer_add_text(&text, i < depth ? "[" : i == depth && has_item ? "1]" : "]");
            json_t *value = load(buffer_slice(&text), NULL);
            assert_int_equal(json_scan_is_valid(buffer_slice(&text)), value != NULL);
            json_decref(value);
            buffer_free(&text);
        }
    }
}

TEST(members_are_found_as_written)
{
    struct slice object = SLICE(" {\"z\":0,\"x\":{\"a\":0},\r\n\"s\" : \"é\\\"}\\\\\","
                                "\"a\":[1.10, \"]\"] ,\"\\u007A\":1e2,\"\\ud83d\\uDE00\":1e999}");
    assert_true(slice_is(json_scan_member(object, "s"), "\"é\\\"}\\\\\""));
    assert_true(slice_is(json_scan_member(object, "a"), "[1.10, \"]\"]"));
    assert_true(slice_is(json_scan_member(object, "z"), "1e2"));
    assert_true(slice_is(json_scan_member(object, "😀"), "1e999"));
    assert_null(json_scan_member(object, "b").data);
}

static bool holds(const char *condition, const char *json)
{
    struct comparison comparison;
    struct refusal why;
    struct json_spans spans = {0};
    assert_true(comparison_parse(slice_of(condition), "a=1", &comparison, &why));
    struct json_step *path = json_path_parse(comparison.source, &why);
    const struct json_span *root = json_scan(&spans, slice_of(json));
    assert_true(path != NULL && root != NULL);
    bool result = comparison_holds_at(&comparison, path, root);
    json_spans_free(&spans);
    comparison_free(&comparison);
    free(path);
    return result;
}

TEST(conditions_compare_decimals_and_bytes)
{
    const char *json = "{\"n\":10.50,\"s\":\"10.50\",\"w\":\"caf\\u00e9\",\"t\":true,\"z\":null,"
                       "\"big\":9007199254740993,\"neg\":-0.05,\"zero\":-0.0,\"a.b\":1,\"e\":[],"
                       "\"o\":{\"0\":7},\"l\":[{\"q\":1},[{\"q\":[5,6]}]],\"n\":10.5}";
    static const char *const met[] = {
        "n=10.5",  "n=105e-1",  "n>9",       "n<=10.500", "n!=x",
        "s=10.50", "s>9",       "s>=1.05E1", "s<a",       "w=café",
        "w>cafz",  "t=true",    "z=null",    "o!=null",   "big>9007199254740992",
        "neg<0",   "neg>-.051", "neg<-0.04", "zero=0",    "a~2Eb=1",
        "o.0=7",   "l.q=6",     "l.0.q=1",   "l.q!=1",    "n<1e99999999999999999999999"};
    static const char *const unmet[] = {"n=10.51",
                                        "n!=10.50",
                                        "n<10.5",
                                        "n<a",
                                        "s=10.5",
                                        "w>1",
                                        "w<1",
                                        "t>0",
                                        "t=1",
                                        "z<z",
                                        "big=9007199254740992",
                                        "x!=1",
                                        "x=",
                                        "e!=1",
                                        "o='{\"0\":7}'",
                                        "l.0.q=6",
                                        "l.2.q!=0",
                                        "n.x!=1",
                                        "zero<0"};
    for (size_t i = 0; i < COUNT_OF(met); i++)
        if (!holds(met[i], json))
            fail_msg("%s does not hold", met[i]);
    for (size_t i = 0; i < COUNT_OF(unmet); i++)
        if (holds(unmet[i], json))
            fail_msg("%s holds", unmet[i]);
}

TEST(malformed_conditions_and_paths_are_explained)
{
    struct comparison comparison;
    struct refusal why;
    static const char *const conditions[] = {"", "a", "=1", "a = 1", "a==1", "a<>1", "a!1"};
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        assert_false(comparison_parse(slice_of(conditions[i]), "x=1", &comparison, &why));
        assert_non_null(strstr(why.message, "like x=1"));
    }
    static const char *const paths[][2] = {
        {"", "empty name"},
        {"a..b", "empty name"},
        {"a.", "empty name"},
        {"a~2", "~7E"},
        {"a~zz", "~7E"},
        {"a[0]", "lines.0.sku"},
        {"a.*.b", "lines.sku"},
        {"a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a", "32 names"}};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_null(json_path_parse(slice_of(paths[i][0]), &why));
        assert_non_null(strstr(why.message, paths[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verdicts_and_values_are_those_of_jansson),
        cmocka_unit_test(nesting_ends_where_that_of_jansson_does),
        cmocka_unit_test(members_are_found_as_written),
        cmocka_unit_test(conditions_compare_decimals_and_bytes),
        cmocka_unit_test(malformed_conditions_and_paths_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
