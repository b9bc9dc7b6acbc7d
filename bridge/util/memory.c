#include "bridge/util/memory.h"

#include <malloc.h>
#include <string.h>

#include "bridge/util/log.h"

enum {
    TRIM_THRESHOLD = 128 << 10,
    MMAP_THRESHOLD = 32 << 20, /* the most that glibc would raise it to by itself */
};

/* malloc_trim leaves the free end of a thread's heap alone. Only free shrinks that, past a
 * threshold which glibc raises with each larger block, up to 64 MiB. Fixing it also fixes the
 * threshold for mmap, which must then be high, or each large message would cost a mapping. */
void memory_configure(void)
{
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD);
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
}

static void *or_abort(void *block)
{
    if (block == NULL) {
        log_line(LOG_LEVEL_ERROR, "out of memory; lower history_size or max_connections");
        abort();
    }
    return block;
}

void *memory_zeroed(size_t size)
{
    return or_abort(calloc(1, size > 0 ? size : 1));
}

void *memory_resize(void *block, size_t size)
{
    return or_abort(realloc(block, size > 0 ? size : 1));
}

char *memory_copy(const void *data, size_t len)
{
    char *copy = memory_resize(NULL, len + 1);
    if (len > 0)
        memcpy(copy, data, len);
    copy[len] = '\0';
    return copy;
}

char *memory_copy_text(const char *text)
{
    return memory_copy(text, strlen(text));
}
