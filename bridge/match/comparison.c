#include "bridge/match/comparison.h"

#include "bridge/util/list.h"

/* Each comes before any shorter one that it begins with. */
static const struct {
    const char *text;
    enum comparison_operator op;
} operators[] = {
    {"!=", COMPARISON_NOT_EQUAL}, {"<=", COMPARISON_AT_MOST}, {">=", COMPARISON_AT_LEAST},
    {"=", COMPARISON_EQUAL},      {"<", COMPARISON_LESS},     {">", COMPARISON_GREATER},
};

struct operand operand_of_span(const struct json_span *span, struct buffer *room)
{
    if (span == NULL)
        return (struct operand){OPERAND_MISSING, {0}};
    switch (span->data[0]) {
    case '"':
        return (struct operand){OPERAND_STRING, json_span_string(span, room)};
    case 't':
    case 'f':
        return (struct operand){OPERAND_BOOLEAN, json_span_text(span)};
    case 'n':
        return (struct operand){OPERAND_NULL, json_span_text(span)};
    case '{':
    case '[':
        return (struct operand){OPERAND_CONTAINER, json_span_text(span)};
    default:
        return (struct operand){OPERAND_NUMBER, json_span_text(span)};
    }
}

static bool split_at_operator(struct slice text, struct comparison *comparison)
{
    for (size_t at = 0; at < text.len; at++) {
        for (size_t i = 0; i < COUNT_OF(operators); i++) {
            struct slice rest = {text.data + at, text.len - at};
            if (text.data[at] != operators[i].text[0] ||
                !slice_take_prefix(&rest, slice_of(operators[i].text)))
                continue;
            *comparison = (struct comparison){
                .source = {text.data, at}, .value = rest, .op = operators[i].op};
            return true;
        }
    }
    return false;
}

static bool is_one_of(char byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte) != NULL;
}

static bool begins_with_one_of(struct slice text, const char *bytes)
{
    return text.len > 0 && is_one_of(text.data[0], bytes);
}

static bool ends_with_one_of(struct slice text, const char *bytes)
{
    return text.len > 0 && is_one_of(text.data[text.len - 1], bytes);
}

/* As in `a=1 and b=2` or `a=1&&b=2`. */
static bool holds_another_condition(struct slice value)
{
    bool has_separator = false;
    for (size_t i = 0; i < value.len; i++) {
        if (has_separator && is_one_of(value.data[i], "=<>"))
            return true;
        has_separator = has_separator || is_one_of(value.data[i], " ,;&|");
    }
    return false;
}

/* These are habits from other languages, which would otherwise silently never match. */
static const char *find_habit(const struct comparison *comparison)
{
    struct slice value = comparison->value;
    if (ends_with_one_of(comparison->source, " "))
        return "has a blank before its operator";
    if (ends_with_one_of(comparison->source, "^$*") || begins_with_one_of(value, "=<>!~"))
        return "has an unknown operator; they are =, !=, <, <=, > and >=, and a value that begins "
               "with such a sign needs quotes";
    if (begins_with_one_of(value, "\"'"))
        return NULL;
    if (begins_with_one_of(value, "[{(*") || ends_with_one_of(value, "*"))
        return "has a list, a claim or a wildcard, which are not offered; repeat the condition "
               "for each value, and put a value with such signs in quotes";
    if (holds_another_condition(value))
        return "seems to be several; give each by itself, and put a value with such signs in "
               "quotes";
    return NULL;
}

static const char *read_json_string(struct comparison *comparison)
{
    struct json_spans spans = {0};
    const struct json_span *string = json_scan(&spans, comparison->value);
    bool is_string = string != NULL;
    if (is_string)
        comparison->value = json_span_string(string, &comparison->unescaped);
    json_spans_free(&spans);
    return is_string ? NULL : "has a value in double quotes that is not one JSON string";
}

/* Takes the quotes off the value. Returns what is wrong with it, or NULL. */
static const char *read_value(struct comparison *comparison)
{
    struct slice value = comparison->value;
    if (begins_with_one_of(value, " ") || ends_with_one_of(value, " "))
        return "has a blank around its value; put such a value in quotes, and write + as %2B in a "
               "URL";
    if (begins_with_one_of(value, "\""))
        return read_json_string(comparison);
    if (!slice_take_prefix(&value, SLICE("'")))
        return NULL;
    if (value.len == 0 || memchr(value.data, '\'', value.len) != value.data + value.len - 1)
        return "has a value that does not end at its second single quote; use double quotes";
    comparison->value = (struct slice){value.data, value.len - 1};
    return NULL;
}

static const char *find_fault(struct slice text, struct comparison *comparison)
{
    if (!split_at_operator(text, comparison))
        return "has none of the operators =, !=, <, <=, > and >=";
    if (comparison->source.len == 0)
        return "has nothing before its operator";
    const char *habit = find_habit(comparison);
    return habit != NULL ? habit : read_value(comparison);
}

bool comparison_parse(struct slice text, const char *example, struct comparison *comparison,
                      struct refusal *why)
{
    const char *fault = find_fault(text, comparison);
    if (fault != NULL) {
        text = refusal_excerpt(text);
        return refuse(why, REFUSAL_BAD_REQUEST, "the condition \"%.*s\" %s; write it like %s",
                      SLICE_ARGS(text), fault, example);
    }
    comparison->is_numeric = decimal_parse(comparison->value, &comparison->number);
    return true;
}

void comparison_free(struct comparison *comparison)
{
    buffer_free(&comparison->unescaped);
}

/* False if the two cannot be put in order. */
static bool find_order(const struct comparison *comparison, struct operand operand, int *order)
{
    struct decimal number;
    if (!comparison->is_numeric && operand.kind == OPERAND_STRING)
        *order = slice_compare(operand.text, comparison->value);
    else if (comparison->is_numeric && decimal_parse(operand.text, &number))
        *order = decimal_compare(&number, &comparison->number);
    else
        return false;
    return true;
}

static bool is_equal(const struct comparison *comparison, struct operand operand)
{
    int order;
    if (operand.kind == OPERAND_NUMBER)
        return find_order(comparison, operand, &order) && order == 0;
    return operand.kind != OPERAND_CONTAINER && slice_equal(operand.text, comparison->value);
}

static bool allows_order(enum comparison_operator op, int order)
{
    if (order == 0)
        return op == COMPARISON_AT_MOST || op == COMPARISON_AT_LEAST;
    return (order < 0) == (op == COMPARISON_LESS || op == COMPARISON_AT_MOST);
}

bool comparison_bound_holds(const struct comparison *comparison, const struct decimal *number)
{
    return allows_order(comparison->op, decimal_compare(number, &comparison->number));
}

bool comparison_holds(const struct comparison *comparison, struct operand operand)
{
    enum comparison_operator op = comparison->op;
    int order;
    if (operand.kind == OPERAND_MISSING)
        return false;
    if (op == COMPARISON_EQUAL || op == COMPARISON_NOT_EQUAL)
        return is_equal(comparison, operand) == (op == COMPARISON_EQUAL);
    return find_order(comparison, operand, &order) && allows_order(op, order);
}

struct span_test {
    const struct comparison *comparison;
    struct buffer room;
};

static bool holds_for_span(const struct json_span *value, void *context)
{
    struct span_test *test = context;
    return comparison_holds(test->comparison, operand_of_span(value, &test->room));
}

bool comparison_holds_at(const struct comparison *comparison, const struct json_step *path,
                         const struct json_span *root)
{
    struct span_test test = {.comparison = comparison};
    bool holds = json_path_any(path, root, holds_for_span, &test);
    buffer_free(&test.room);
    return holds;
}
