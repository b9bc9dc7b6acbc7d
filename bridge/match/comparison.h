/* One condition of the form SOURCE OPERATOR VALUE, as `where` and `delete_when` have them. The
 * caller knows what its sources mean. Thread: any.
 *
 * For = and !=, a JSON number is equal to VALUE as a decimal, and a string, true, false or null is
 * equal by its bytes. The other operators compare numbers and numeric strings as decimals if VALUE
 * is a number, and otherwise compare strings by their bytes. They fail on anything else.
 *
 * VALUE may be quoted: as a JSON string, or between single quotes with no escapes. The quotes only
 * show where it begins and ends. */
#pragma once

#include "bridge/match/json_path.h"
#include "bridge/util/decimal.h"

enum comparison_operator {
    COMPARISON_EQUAL,
    COMPARISON_NOT_EQUAL,
    COMPARISON_LESS,
    COMPARISON_AT_MOST,
    COMPARISON_GREATER,
    COMPARISON_AT_LEAST,
};

/* It points into the text that it was parsed from, and into `unescaped`. */
struct comparison {
    struct slice source, value;
    enum comparison_operator op;
    bool is_numeric; /* `value` is a number, and `number` holds it */
    struct decimal number;
    struct buffer unescaped; /* the value, if it has escapes */
};

enum operand_kind {
    OPERAND_MISSING, /* it fails every test */
    OPERAND_STRING,
    OPERAND_NUMBER,
    OPERAND_BOOLEAN,
    OPERAND_NULL,
    OPERAND_CONTAINER, /* it is equal to nothing */
};

/* What a source gave. `text` is a string's characters, or else the value as JSON. */
struct operand {
    enum operand_kind kind;
    struct slice text;
};

/* The span may be NULL. A string that has escapes replaces the contents of `room`. */
struct operand operand_of_span(const struct json_span *span, struct buffer *room);

/* Splits the text at its first operator. A refusal ends with `example`, a good condition.
 * Free the comparison unless it is refused. */
bool comparison_parse(struct slice text, const char *example, struct comparison *comparison,
                      struct refusal *why);

void comparison_free(struct comparison *comparison);

bool comparison_holds(const struct comparison *comparison, struct operand operand);

/* Whether it is <, <=, > or >= with a number. */
static inline bool comparison_is_bound(const struct comparison *comparison)
{
    return comparison->is_numeric && comparison->op != COMPARISON_EQUAL &&
           comparison->op != COMPARISON_NOT_EQUAL;
}

/* Tests such a comparison on a number that has been parsed already. */
bool comparison_bound_holds(const struct comparison *comparison, const struct decimal *number);

/* Whether it holds for any value that json_path_any finds. `root` may be NULL. */
bool comparison_holds_at(const struct comparison *comparison, const struct json_step *path,
                         const struct json_span *root);
