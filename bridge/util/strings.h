/* A list of strings that owns its items. A zeroed one is empty. */
#pragma once

#include "bridge/util/slice.h"

struct strings {
    char **items;
    size_t count;
};

/* Appends a copy. */
void strings_add(struct strings *strings, const char *item);
void strings_sort(struct strings *strings);
bool strings_contain(const struct strings *strings, struct slice item);
bool strings_equal(const struct strings *a, const struct strings *b);
void strings_free(struct strings *strings);

/* `text` is NAME:VALUE, and a header's name may hold colons too. Returns the longest of these
 * names that it begins with, borrowed from the list; absent if there is none. */
struct slice strings_find_header_name(const struct strings *names, struct slice text);
