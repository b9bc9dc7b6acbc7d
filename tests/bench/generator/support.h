/* What every part of the generator needs: the clock, giving up, and the driver's templates. */
#pragma once

#include <jansson.h>
#include <stddef.h>

/* Seconds on CLOCK_MONOTONIC, which all processes of a run share. */
double support_now(void);

/* Prints the cause and exits; the driver reports it. */
_Noreturn void support_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory, or no return. */
void *support_allocate(size_t size);

/* A command's members. One that is absent reads as NULL or 0. */
const char *support_text(const json_t *object, const char *name);
double support_number(const json_t *object, const char *name);

/* Copies `pattern`, with $X replaced by the value at X's place in `names`. Returns the length. */
size_t support_expand(char *out, size_t room, const char *pattern, const char *names,
                      const char *const values[]);

/* A TCP socket that is connected, or with SOCK_NONBLOCK connecting, to a loopback port. It closes
 * with a reset, so that a run leaves no port in TIME_WAIT. */
int support_connect(int port, int flags);
