/* One seed decides a whole run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void chance_begin(uint64_t seed, bool is_traced);

/* From 0 to count - 1. */
unsigned below(unsigned count);

static inline bool one_in(unsigned count)
{
    return below(count) == 0;
}

/* Prints a line when one seed is being followed. */
__attribute__((format(printf, 1, 2))) void trace(const char *format, ...);

/* Ends the program, naming the seed, unless the condition holds. */
#define require(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
__attribute__((format(printf, 1, 2), noreturn)) void violation(const char *format, ...);
