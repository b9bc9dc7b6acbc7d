/* Rows that move between keys, on seeded schedules of small batches, cuts and evictions. */
#include "bridge/store/feed_private.h"
#include "bridge/store/feed_writer.h"
#include "bridge/subscription/page.h"
#include "tests/unit/bridge/one_feed.h"
#include "tests/unit/unit.h"

enum {
    OWNERS = 3,
    IDS = 4,
    STEPS = 400,
};

static unsigned seed;

static unsigned pick(unsigned count)
{
    return (unsigned)rand_r(&seed) % count;
}

/* A key is the owner's letter, a dot and the id's digit. A value is its offset plus one. */
struct table {
    uint64_t rows[OWNERS][IDS];
};

struct world {
    struct one_feed node;
    struct table table;
    unsigned owners[IDS];
    uint64_t head;
    char keys[STEPS][4], previous_keys[STEPS][4];
};

struct reader {
    struct writer writer;
    struct topic topics[2];
    struct subscription_spec spec;
    struct subscription *subscription;
    struct buffer cursor;
    struct table table;
    uint64_t last_value;
    unsigned until_cut; /* the events that it will still receive */
};

static void start_world(struct world *world, size_t history_size)
{
    one_feed_start(&world->node, FEED_QUEUE);
    struct feed_settings *settings = world->node.feed_set->settings->feeds;
    settings->last_value = world->node.feed->history.keeps_values = true;
    settings->history_size = history_size;
    world->node.feed->history.values_limit = 1 << 20;
    feed_mark_up(world->node.feed, 1);
}

static void publish(struct world *world)
{
    unsigned id = pick(IDS), was = world->owners[id], owner = pick(OWNERS);
    char *key = world->keys[world->head], *previous = world->previous_keys[world->head];
    (void)snprintf(key, 4, "%c.%c", 'a' + owner, '0' + id);
    (void)snprintf(previous, 4, "%c.%c", 'a' + was, '0' + id);
    if (was == owner)
        previous[0] = '\0';
    struct message message = {
        .key = slice_of(key), .previous_key = slice_of(previous), .body = SLICE("1")};
    feed_append(world->node.feed, entry_new(feed_settings(world->node.feed), &message, 0),
                world->head++);
    world->table.rows[was][id] = 0;
    world->table.rows[owner][id] = world->head;
    world->owners[id] = owner;
    feed_commit(world->node.feed, 0);
    feed_views_update(&world->node.views);
}

static void receive(struct writer *writer, const struct event *event)
{
    struct reader *reader = CONTAINER_OF(writer, struct reader, writer);
    buffer_add_byte(&writer->out->bytes, '.');
    if (reader->until_cut == 0)
        return;
    reader->until_cut--;
    reader->cursor.len = 0;
    subscription_add_cursor(event->subscription, &reader->cursor);
    if (event->type == EVENT_GAP) {
        reader->table = (struct table){0};
        reader->last_value = 0;
    } else if (event->type == EVENT_MESSAGE) {
        const struct entry *entry = event->entry;
        uint64_t value = entry->is_removal ? 0 : entry->offset + 1;
        reader->table.rows[entry->key.data[0] - 'a'][entry->key.data[2] - '0'] = value;
        assert_true(entry->offset >= reader->last_value);
        reader->last_value = value > 0 ? value : reader->last_value;
    }
}

/* Reads a batch that is full after one event, and resumes if it was cut. True if more is owed. */
static bool read_batch(struct world *world, struct reader *reader, int64_t now_ms)
{
    if (reader->until_cut == 0) {
        struct refusal why;
        if (reader->subscription != NULL)
            subscription_free(reader->subscription);
        reader->spec.cursor = buffer_slice(&reader->cursor);
        reader->subscription =
            subscription_new(&world->node.views, &reader->spec, ignore, NULL, now_ms, &why);
        reader->until_cut = 1 + pick(6);
    }
    struct output out = {0};
    reader->writer = (struct writer){.write = receive, .out = &out, .limit = 1};
    bool has_more = subscription_read(reader->subscription, &reader->writer, now_ms);
    output_free(&out);
    return has_more || reader->writer.events > 0;
}

static void choose_topics(struct reader *reader)
{
    static const char *const patterns[] = {"#", "a.*", "*.1", "a.1", "b.1", "c.2"};
    for (size_t i = 0; i < COUNT_OF(reader->topics); i++)
        reader->topics[i] =
            (struct topic){SLICE("m"), slice_of(patterns[pick(COUNT_OF(patterns))])};
    reader->spec = (struct subscription_spec){.topics = reader->topics, .topic_count = 1 + pick(2)};
}

static bool wants(const struct reader *reader, const char *key)
{
    bool matches = false;
    for (size_t i = 0; i < reader->spec.topic_count; i++)
        matches = matches || pattern_matches(reader->topics[i].pattern, slice_of(key));
    return matches && *key != '\0';
}

TEST(a_table_ends_with_each_row_under_its_present_key)
{
    for (unsigned round = 0; round < 300; round++) {
        seed = round;
        struct world world = {0};
        struct reader reader = {0};
        start_world(&world, (size_t[]){1, 8000, 1 << 20}[pick(3)]);
        choose_topics(&reader);
        reader.spec.snapshot = true;
        reader.spec.latest_ms = pick(2);
        int64_t now_ms = 0;
        while (world.head < STEPS - 40) {
            for (unsigned left = pick(10) == 0 ? 40 : 1; left > 0; left--)
                publish(&world);
            for (unsigned left = pick(8); left > 0; left--)
                read_batch(&world, &reader, now_ms += 2);
            if (pick(4) > 0)
                continue;
            for (unsigned batches = 0; read_batch(&world, &reader, now_ms += 2); batches++)
                assert_true(batches < 10 * STEPS);
            for (unsigned i = 0; i < OWNERS * IDS; i++) {
                unsigned owner = i / IDS, id = i % IDS;
                bool is_wanted =
                    wants(&reader, (char[]){(char)('a' + owner), '.', (char)('0' + id), 0});
                if (reader.table.rows[owner][id] != (is_wanted ? world.table.rows[owner][id] : 0))
                    fail_msg("seed %u, owner %u, id %u", round, owner, id);
            }
        }
        if (reader.subscription != NULL)
            subscription_free(reader.subscription);
        buffer_free(&reader.cursor);
        one_feed_stop(&world.node);
    }
}

/* The newest offset before this one at which the reader wants either key; or UINT64_MAX. */
static uint64_t find_wanted(const struct world *world, const struct reader *reader, uint64_t offset)
{
    while (offset-- > 0 && !wants(reader, world->keys[offset]) &&
           !wants(reader, world->previous_keys[offset]))
        continue;
    return offset;
}

TEST(pages_have_one_event_for_each_message)
{
    for (unsigned round = 0; round < 60; round++) {
        seed = round;
        struct world world = {0};
        struct reader reader = {0};
        start_world(&world, 1 << 20);
        choose_topics(&reader);
        while (world.head < STEPS)
            publish(&world);

        uint64_t expected = world.head;
        for (struct page page = {.has_older = true, .before = world.head}; page.has_older;) {
            struct refusal why;
            struct subscription *subscription =
                subscription_new(&world.node.views, &reader.spec, ignore, NULL, 0, &why);
            page = (struct page){.count_max = 1 + pick(3),
                                 .bytes_max = SIZE_MAX,
                                 .examined_max = SIZE_MAX,
                                 .before = page.before,
                                 .has_begun = true};
            while (page_search(&page, subscription) != PAGE_DONE)
                continue;
            for (size_t i = 0; i < page.entries.count; i++) {
                expected = find_wanted(&world, &reader, expected);
                assert_int_equal(page.entries.items[i]->offset, expected);
                assert_int_equal(page.entries.items[i]->is_removal,
                                 !wants(&reader, world.keys[expected]));
            }
            page_free(&page);
            subscription_free(subscription);
        }
        assert_int_equal(find_wanted(&world, &reader, expected), UINT64_MAX);
        one_feed_stop(&world.node);
    }
}

TEST(a_carried_move_removes_only_an_older_value)
{
    for (uint64_t moved_at = 1; moved_at <= 3; moved_at += 2) {
        struct world world = {0};
        start_world(&world, 1 << 20);
        struct feed *feed = world.node.feed;
        feed_restart(feed, true);
        feed_skip(feed, 50);
        const struct message messages[] = {
            {.key = SLICE("a"), .body = SLICE("1")},
            {.key = SLICE("b"), .body = SLICE("1"), .previous_key = SLICE("a")}};
        for (size_t i = 0; i < COUNT_OF(messages); i++)
            feed_restore_value(feed, (struct last_value){
                                         .offset = i == 0 ? 2 : moved_at,
                                         .copy_offset = 50,
                                         .known_until = 50,
                                         .entry = entry_new(feed_settings(feed), &messages[i], 0)});
        assert_int_equal(history_find_key(&feed->history, SLICE("a")) != NULL, moved_at < 2);
        one_feed_stop(&world.node);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_ends_with_each_row_under_its_present_key),
        cmocka_unit_test(pages_have_one_event_for_each_message),
        cmocka_unit_test(a_carried_move_removes_only_an_older_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
