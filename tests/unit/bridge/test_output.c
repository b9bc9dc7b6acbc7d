/* An output gives the same bytes as a plain buffer would, however it is built and cut. */
#include <stdlib.h>

#include "bridge/util/output.h"
#include "tests/unit/unit.h"

static unsigned destroyed;

static void count_destroyed(struct refcount *refcount)
{
    (void)refcount;
    destroyed++;
}

static void assert_from(const struct output *out, const struct buffer *model, size_t skip)
{
    struct iovec vectors[256];
    size_t count = output_vectors(out, skip, vectors, 256);
    for (size_t i = 0; i < count; i++) {
        assert_memory_equal(vectors[i].iov_base, model->data + skip, vectors[i].iov_len);
        skip += vectors[i].iov_len;
    }
    assert_int_equal(skip, model->len);
}

static void insert_in_model(struct buffer *model, size_t at, struct slice header)
{
    buffer_reserve(model, header.len);
    memmove(model->data + at + header.len, model->data + at, model->len - at);
    memcpy(model->data + at, header.data, header.len);
    model->len += header.len;
}

TEST(test_random_building)
{
    static char source[10000];
    unsigned seed = 1;
    struct refcount owner;
    refcount_init(&owner, count_destroyed);
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)rand_r(&seed);

    for (int round = 0; round < 500; round++) {
        struct output out = {0};
        struct buffer model = {0};
        for (int frame = 0; frame < 6; frame++) {
            struct output_mark mark = output_mark(&out);
            for (int pieces = rand_r(&seed) % 5; pieces > 0; pieces--) {
                struct slice bytes = {source + rand_r(&seed) % 5000, (size_t)rand_r(&seed) % 4000};
                output_share(&out, bytes, &owner);
                buffer_add(&model, bytes);
            }
            if (rand_r(&seed) % 4 == 0) {
                output_rewind(&out, mark);
                model.len = mark.size;
                continue;
            }
            output_insert(&out, mark, SLICE("frame"));
            insert_in_model(&model, mark.size, SLICE("frame"));
        }
        output_insert(&out, (struct output_mark){0}, SLICE("chunk"));
        insert_in_model(&model, 0, SLICE("chunk"));
        struct slice head = {source, OUTPUT_INSERT_MAX + (size_t)round % 3};
        output_insert(&out, (struct output_mark){0}, head);
        insert_in_model(&model, 0, head);

        struct output taken = output_take(&out);
        assert_int_equal(output_size(&out), 0);
        assert_int_equal(output_size(&taken), model.len);
        assert_from(&taken, &model, 0);
        assert_from(&taken, &model, (size_t)rand_r(&seed) % model.len);

        size_t skip = (size_t)rand_r(&seed) % model.len;
        output_append(&out, &taken, skip);
        assert_from(&out, &(struct buffer){.data = model.data + skip, .len = model.len - skip}, 0);
        output_free(&taken);
        output_free(&out);
        buffer_free(&model);
        assert_int_equal(owner.references, 1);
    }
}

TEST(test_what_only_an_output_keeps_is_counted)
{
    static const char large[5000];
    struct refcount owner;
    struct output out = {0};
    destroyed = 0;
    refcount_init(&owner, count_destroyed);
    output_share(&out, (struct slice){large, sizeof large}, &owner);
    assert_false(output_holds_orphan(&out));

    refcount_orphan(&owner, sizeof large);
    assert_true(output_holds_orphan(&out));
    assert_int_equal(refcount_orphan_bytes(), sizeof large);
    assert_int_equal(destroyed, 0);

    output_free(&out);
    assert_int_equal(refcount_orphan_bytes(), 0);
    assert_int_equal(destroyed, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_building),
        cmocka_unit_test(test_what_only_an_output_keeps_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
