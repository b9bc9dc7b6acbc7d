/* Lines: a content type, a path for `fields`, and then a JSON or XML body. The event is valid JSON
 * on one line, its key has the feed's words, and its body is nothing but its data. */
#include "bridge/match/pattern.h"
#include "bridge/message/shaping.h"
#include "tests/fuzz/harness/fuzz.h"

enum {
    MAX_MESSAGE = 2000 /* and so JSON is never nested past the scanner's limit */
};

static void check_entry(const struct entry *entry, struct slice body)
{
    require(fuzz_is_json(entry->json) && memchr(entry->json.data, '\n', entry->json.len) == NULL);
    require(entry->key.len <= 2 * KEY_MAX + 1 && pattern_matches(SLICE("*.*"), entry->key));
    require(!entry->has_no_key || (slice_is(entry->key, ".") && !entry->is_removal));
    require((entry->data.data == NULL) == (entry->too_large || entry->is_unreadable));
    require(entry->body.len == (entry->is_removal ? 0 : entry->data.len));
    require(body.len > MAX_MESSAGE || slice_equal(entry_slice(entry, entry->published_body), body));
}

void fuzz_shape(struct slice input)
{
    struct message message = {.content_type = fuzz_take_line(&input)};
    struct slice line = fuzz_take_line(&input);
    message.body = input;
    char *field = memory_copy(line.data, line.len);
    struct refusal why;
    struct json_step *path = json_path_parse(slice_of(field), &why);

    /* Without a good path it has no `fields`, and so passes all that XML becomes. */
    struct feed_settings feed = {
        .name = "m",
        .max_message = MAX_MESSAGE,
        .last_value = true,
        .key = {(char *[]){"body.a.user|body.a.@user", "body.a.id.0|body.a.id"}, 2},
        .data = "body.a",
        .fields = {(char *[]){field, "l.0", "l.x.y"}, path != NULL ? 3 : 0},
        .delete_when = {(char *[]){"body.a.l.n<0.5"}, 1},
    };
    feed.shape = shape_new(&feed);
    struct entry *entry =
        shaping_make_entry(&feed, &(struct message_sources){.message = &message}, 0);
    check_entry(entry, input);
    refcount_release(&entry->refcount);
    shape_free(feed.shape);
    free(path);
    free(field);
}
