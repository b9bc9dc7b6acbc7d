/* A SockJS inbox hands over each message once, and forgets it even if more keep coming. */
#include "http/sockjs/inbox.h"
#include "tests/unit/unit.h"

enum {
    MESSAGE_BYTES = 1000,
    AHEAD = 100,
    TOTAL = 20000,
};

static unsigned received;

static void check_message(struct session *session, struct slice payload, bool is_text)
{
    (void)session;
    (void)is_text;
    assert_int_equal(payload.len, MESSAGE_BYTES);
    assert_memory_equal(payload.data, &received, sizeof received);
    received++;
}

static void test_an_inbox_that_never_empties_keeps_only_what_waits(void **state)
{
    (void)state;
    struct session session = {.protocol = &(struct protocol){.message = check_message}};
    struct sockjs_inbox inbox = {0};
    char message[MESSAGE_BYTES] = {0};
    for (unsigned sent = 0; received < TOTAL;) {
        for (; sent < received + AHEAD; sent++) {
            memcpy(message, &sent, sizeof sent);
            buffer_add_counted(&inbox.messages, (struct slice){message, sizeof message});
        }
        assert_true(sockjs_inbox_deliver(&inbox, &session));
        assert_int_equal(sockjs_inbox_waiting(&inbox),
                         (sent - received) * (MESSAGE_BYTES + sizeof(uint32_t)));
        assert_in_range(sockjs_inbox_held(&inbox, &session), 1, 5 * AHEAD * MESSAGE_BYTES);
    }
    buffer_free(&inbox.messages);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_inbox_that_never_empties_keeps_only_what_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
