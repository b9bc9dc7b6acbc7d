/* A broker's side of a channel, through librabbitmq's decoder. A message is as long as its header
 * said, survives the release of the library's buffers, and becomes a valid event. */
#include "amqp/protocol/intake.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/harness/world.h"

enum {
    BODY_MAX = 100
};

static void check_delivery(const struct delivery *delivery)
{
    const struct settings *settings = world_settings();
    require(delivery->too_large == (delivery->body_size > BODY_MAX));
    require(delivery->body.len == (delivery->too_large ? 0 : delivery->body_size));
    for (size_t i = 0; i < settings->feed_count; i++) {
        struct entry *entry = intake_message(&settings->feeds[i], delivery, 0);
        if (entry == NULL)
            continue;
        require(settings_binds(&settings->feeds[i], delivery->key));
        require(entry->key.len <= 2 * KEY_MAX + 1 && fuzz_is_json(entry->json));
        require(slice_equal(entry->body, delivery->body));
        refcount_release(&entry->refcount);
    }
}

void fuzz_amqp(struct slice input)
{
    amqp_connection_state_t connection = amqp_new_connection();
    struct assembly assembly = {0};
    enum assembly_step step = ASSEMBLY_METHOD;
    while (input.len > 0 && step != ASSEMBLY_BROKEN) {
        amqp_frame_t frame;
        int used = amqp_handle_input(connection, rabbit_bytes(input), &frame);
        if (used < 0)
            break;
        fuzz_take(&input, (size_t)used);
        if (frame.frame_type == 0)
            continue;
        step = assembly_take(&assembly, &frame, BODY_MAX);
        if (step == ASSEMBLY_MESSAGE)
            check_delivery(&assembly.delivery);
        if (step != ASSEMBLY_HOLDING)
            amqp_maybe_release_buffers(connection);
    }
    assembly_release(&assembly);
    amqp_destroy_connection(connection);
}
