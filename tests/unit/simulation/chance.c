#include "tests/unit/simulation/chance.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

static uint64_t current_seed;
static unsigned short state[3];
static bool traces;

static void name_seed(void)
{
    (void)fprintf(stderr, "seed %ju failed; HARECAST_SEED=%ju runs it alone, with a trace\n",
                  (uintmax_t)current_seed, (uintmax_t)current_seed);
}

void chance_begin(uint64_t seed, bool is_traced)
{
    uint64_t mixed = (seed + 1) * 0x9e3779b97f4a7c15U;
    for (unsigned i = 0; i < 3; i++)
        state[i] = (unsigned short)(mixed >> (16 * (i + 1)));
    current_seed = seed;
    traces = is_traced;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_set_death_callback(name_seed);
#endif
}

unsigned below(unsigned count)
{
    return (unsigned)(erand48(state) * count);
}

void trace(const char *format, ...)
{
    if (!traces)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    (void)fputc('\n', stderr);
}

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    (void)fputc('\n', stderr);
    name_seed();
    _Exit(EXIT_FAILURE);
}
