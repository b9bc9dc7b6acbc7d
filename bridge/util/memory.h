/* Allocation. Everything a peer can grow is bounded, so running out of memory means that the
 * machine is too small for the settings: these abort, and never return NULL. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

/* Makes malloc give a burst's memory back to the system. Call it before any thread starts. */
void memory_configure(void);

__attribute__((returns_nonnull, malloc)) void *memory_zeroed(size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *block, size_t size);

/* A copy with a NUL after it. */
__attribute__((returns_nonnull, malloc)) char *memory_copy(const void *data, size_t len);
__attribute__((returns_nonnull, malloc)) char *memory_copy_text(const char *text);
