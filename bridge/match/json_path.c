#include "bridge/match/json_path.h"

#include <ctype.h>

static bool read_escape(struct slice text, char *byte)
{
    uint64_t code = 0;
    if (text.len < 3)
        return false;
    char digits[] = {(char)tolower((unsigned char)text.data[1]),
                     (char)tolower((unsigned char)text.data[2])};
    bool is_hex = slice_to_number((struct slice){digits, sizeof digits}, 16, &code);
    *byte = (char)code;
    return is_hex;
}

/* Writes the name at `room`. Returns what is wrong with the word, or NULL. */
static const char *read_step(struct slice word, char *room, struct json_step *step)
{
    if (word.len == 0)
        return "has an empty name; join names with single dots, as in order.total";
    if (slice_is(word, "*") || memchr(word.data, '[', word.len) != NULL)
        return "has * or brackets; write lines.sku for every item of an array, lines.0.sku for "
               "the first, and ~2A or ~5B for a * or [ in a name";
    size_t len = 0;
    for (size_t i = 0; i < word.len; i++, len++) {
        room[len] = word.data[i];
        if (word.data[i] != '~')
            continue;
        if (!read_escape((struct slice){word.data + i, word.len - i}, &room[len]))
            return "has a ~ without two hexadecimal digits; write ~2E for a dot in a name, and "
                   "~7E for a ~";
        i += 2;
    }
    uint64_t index;
    struct slice name = {room, len};
    bool is_index = slice_to_number(name, 10, &index) && index < JSON_PATH_NO_INDEX;
    *step = (struct json_step){name, is_index ? (size_t)index : JSON_PATH_NO_INDEX};
    return NULL;
}

struct json_step *json_path_parse(struct slice text, struct refusal *why)
{
    struct slice quoted = refusal_excerpt(text);
    size_t count = 0;
    for (struct slice rest = text, word; slice_split(&rest, '.', &word);)
        count++;
    if (count > JSON_PATH_STEPS_MAX || text.len > JSON_PATH_BYTES_MAX) {
        refusal_set(why, REFUSAL_BAD_REQUEST,
                    "the path \"%.*s\" is too long: a path may have %d names and %d bytes",
                    SLICE_ARGS(quoted), JSON_PATH_STEPS_MAX, JSON_PATH_BYTES_MAX);
        return NULL;
    }
    struct json_step *path = memory_zeroed((count + 1) * sizeof *path + text.len);
    char *room = (char *)(path + count + 1);
    struct slice word;
    for (struct json_step *step = path; slice_split(&text, '.', &word); step++) {
        const char *fault = read_step(word, room, step);
        if (fault != NULL) {
            refusal_set(why, REFUSAL_BAD_REQUEST, "the path \"%.*s\" %s", SLICE_ARGS(quoted),
                        fault);
            free(path);
            return NULL;
        }
        room += step->name.len;
    }
    return path;
}

static const struct json_span *take_step(const struct json_step *step, const struct json_span *from)
{
    if (!json_span_is_array(from))
        return json_span_member(from, step->name);
    size_t index = 0;
    JSON_EACH_ITEM (item, from)
        if (index++ == step->index)
            return item;
    return NULL;
}

const struct json_span *json_path_find(const struct json_step *path, const struct json_span *root)
{
    for (; root != NULL && !json_step_is_end(path); path++)
        root = take_step(path, root);
    return root;
}

bool json_path_any(const struct json_step *path, const struct json_span *root,
                   bool (*accepts)(const struct json_span *value, void *context), void *context)
{
    for (; root != NULL; root = take_step(path++, root)) {
        bool is_end = json_step_is_end(path);
        if (json_span_is_array(root) && (is_end || path->index == JSON_PATH_NO_INDEX)) {
            JSON_EACH_ITEM (item, root)
                if (json_path_any(path, item, accepts, context))
                    return true;
            return false;
        }
        if (is_end)
            return accepts(root, context);
    }
    return false;
}
