#include "bridge/util/strings.h"

#include "bridge/util/memory.h"

void strings_add(struct strings *strings, const char *item)
{
    strings->items = memory_resize(strings->items, (strings->count + 1) * sizeof *strings->items);
    strings->items[strings->count++] = memory_copy_text(item);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *strings)
{
    if (strings->count > 1)
        qsort(strings->items, strings->count, sizeof *strings->items, by_text);
}

bool strings_contain(const struct strings *strings, struct slice item)
{
    for (size_t i = 0; i < strings->count; i++) {
        if (slice_is(item, strings->items[i]))
            return true;
    }
    return false;
}

bool strings_equal(const struct strings *a, const struct strings *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = strcmp(a->items[i], b->items[i]) == 0;
    return same;
}

void strings_free(struct strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){0};
}

struct slice strings_find_header_name(const struct strings *names, struct slice text)
{
    struct slice longest = {0};
    for (size_t i = 0; i < names->count; i++) {
        struct slice name = slice_of(names->items[i]);
        struct slice rest = text;
        if (name.len > longest.len && slice_take_prefix(&rest, name) &&
            slice_take_prefix(&rest, SLICE(":")))
            longest = name;
    }
    return longest;
}
