/* When the consumer lets messages gather, and when it must not. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "amqp/pace.h"

/* How many of a second's reads are followed by a wait. */
static unsigned count_waits(struct pace *pace, int64_t from_ms, unsigned reads, unsigned messages)
{
    unsigned waits = 0;
    for (unsigned i = 0; i < reads; i++)
        waits += pace_note(pace, 3 * messages, from_ms + i * 1000 / reads);
    return waits;
}

static void test_waits_only_in_a_brisk_trickle(void **state)
{
    (void)state;
    assert_int_equal(count_waits(&(struct pace){0}, 1000, 2500, 1), 0);
    assert_int_equal(count_waits(&(struct pace){0}, 1000, 1000, 50), 0);
    assert_in_range(count_waits(&(struct pace){0}, 1000, 2500, 2), 2400, 2500);
}

static void test_a_message_after_a_pause_is_not_followed_by_a_wait(void **state)
{
    struct pace pace = {0};
    (void)state;
    count_waits(&pace, 1000, 5000, 1);
    assert_false(pace_note(&pace, 3, 2100));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_waits_only_in_a_brisk_trickle),
        cmocka_unit_test(test_a_message_after_a_pause_is_not_followed_by_a_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
