/* What is wrong with the operator's input, and where. */
#pragma once

#include "bridge/refusal.h"

struct fault {
    int line; /* 0 when no line is to blame */
    struct refusal why;
};

/* Fills `fault` and is false, for `return fail(...)`. */
#define fail(fault, ...) refuse(&(fault)->why, REFUSAL_BAD_REQUEST, __VA_ARGS__)
#define fail_at(fault, at, ...) ((fault)->line = (at), fail(fault, __VA_ARGS__))
