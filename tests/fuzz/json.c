/* Lines: a condition, and then a text. The scanner's verdict is the grammar's, each span that it
 * gives is JSON itself, and no condition or path can upset it. */
#include "bridge/match/comparison.h"
#include "bridge/util/text.h"
#include "tests/fuzz/harness/fuzz.h"

static void check_spans(const struct json_span *root)
{
    struct buffer room = {0};
    for (const struct json_span *span = root; span < root + root->count; span++) {
        require(span + span->count <= root + root->count);
        require(json_scan_is_valid(json_span_text(span)));
        json_t *string =
            json_span_is_string(span)
                ? json_loadb(span->data, span->len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
                : NULL;
        struct operand operand = operand_of_span(span, &room);
        require(string == NULL || slice_equal(operand.text, text_of_json(string)));
        json_decref(string);
    }
    buffer_free(&room);
}

static void check_condition(struct slice text, const struct json_span *root)
{
    struct comparison comparison;
    struct refusal why;
    if (!comparison_parse(text, "a=1", &comparison, &why))
        return;
    require(!comparison.is_numeric || decimal_compare(&comparison.number, &comparison.number) == 0);
    struct json_step *path = json_path_parse(comparison.source, &why);
    if (path == NULL) {
        comparison_free(&comparison);
        return;
    }
    struct buffer room = {0};
    struct operand found = operand_of_span(json_path_find(path, root), &room);
    bool holds = comparison_holds_at(&comparison, path, root);
    require(found.kind == OPERAND_MISSING || found.kind == OPERAND_CONTAINER ||
            holds == comparison_holds(&comparison, found));
    buffer_free(&room);
    comparison_free(&comparison);
    free(path);
}

void fuzz_json(struct slice input)
{
    struct slice condition = fuzz_take_line(&input);
    struct json_spans spans = {0};
    const struct json_span *root = json_scan(&spans, input);
    require(json_scan_is_valid(input) == (root != NULL));
    if (input.len > 0 && input.len <= JSON_DEPTH_MAX && text_is_utf8(input))
        require(fuzz_is_json(input) == (root != NULL));
    if (root != NULL)
        check_spans(root);
    check_condition(condition, root);
    json_spans_free(&spans);
}
