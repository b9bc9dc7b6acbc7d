/* Publishing, consuming, confirms and request/reply with librabbitmq, as an application would. */
#include "tests/bench/generator/broker.h"

#include "tests/bench/generator/stamp.h"
#include "tests/bench/generator/support.h"

#include <amqp_tcp_socket.h>
#include <stdlib.h>

#define REPLY_QUEUE "amq.rabbitmq.reply-to"

enum {
    CHANNEL = 1,
    STREAM_PREFETCH = 100,
    CALLS_REMEMBERED = 1 << 16,
};

static void check_reply(amqp_connection_state_t broker, const char *action)
{
    if (amqp_get_rpc_reply(broker).reply_type != AMQP_RESPONSE_NORMAL)
        support_fail("the broker refused %s", action);
}

static void check_status(int status, const char *action)
{
    if (status != AMQP_STATUS_OK)
        support_fail("%s: %s", action, amqp_error_string2(status));
}

amqp_connection_state_t broker_connect(int port)
{
    amqp_connection_state_t broker = amqp_new_connection();
    amqp_tcp_socket_set_sockfd(amqp_tcp_socket_new(broker), support_connect(port, 0));
    amqp_rpc_reply_t reply =
        amqp_login(broker, "/", 0, 131072, 0, AMQP_SASL_METHOD_PLAIN, "guest", "guest");
    if (reply.reply_type != AMQP_RESPONSE_NORMAL)
        support_fail("the broker refused the login");
    amqp_channel_open(broker, CHANNEL);
    check_reply(broker, "a channel");
    return broker;
}

static void publish(amqp_connection_state_t broker, const char *exchange, const char *key,
                    amqp_basic_properties_t properties, const struct payload *payload)
{
    properties._flags |= AMQP_BASIC_CONTENT_TYPE_FLAG;
    properties.content_type = amqp_cstring_bytes(payload->content_type);
    if (payload->content_encoding != NULL) {
        properties._flags |= AMQP_BASIC_CONTENT_ENCODING_FLAG;
        properties.content_encoding = amqp_cstring_bytes(payload->content_encoding);
    }
    check_status(amqp_basic_publish(broker, CHANNEL, amqp_cstring_bytes(exchange),
                                    amqp_cstring_bytes(key), 0, 0, &properties,
                                    (amqp_bytes_t){payload->size, payload->bytes}),
                 "publish");
}

void broker_publish(amqp_connection_state_t broker, const char *exchange, const char *key,
                    const char *group, const struct payload *payload)
{
    amqp_basic_properties_t properties = {0};
    amqp_table_entry_t header = {amqp_cstring_bytes("group"), {.kind = AMQP_FIELD_KIND_UTF8}};
    if (group != NULL) {
        header.value.value.bytes = amqp_cstring_bytes(group);
        properties._flags = AMQP_BASIC_HEADERS_FLAG;
        properties.headers = (amqp_table_t){1, &header};
    }
    publish(broker, exchange, key, properties, payload);
}

void broker_consume(amqp_connection_state_t broker, const char *queue, bool stream)
{
    if (stream)
        amqp_basic_qos(broker, CHANNEL, 0, STREAM_PREFETCH, 0);
    amqp_basic_consume(broker, CHANNEL, amqp_cstring_bytes(queue), amqp_empty_bytes, 0, !stream, 0,
                       amqp_empty_table);
    check_reply(broker, "a consumer");
}

/* Returns false if nothing came in time. */
static bool next_message(amqp_connection_state_t broker, amqp_envelope_t *envelope,
                         struct timeval *patience)
{
    amqp_maybe_release_buffers(broker);
    amqp_rpc_reply_t reply = amqp_consume_message(broker, envelope, patience, 0);
    if (reply.reply_type == AMQP_RESPONSE_NORMAL)
        return true;
    if (reply.library_error != AMQP_STATUS_TIMEOUT)
        support_fail("consume: %s", amqp_error_string2(reply.library_error));
    return false;
}

bool broker_receive(amqp_connection_state_t broker, bool stream, struct tally *tally)
{
    amqp_envelope_t envelope;
    if (!next_message(broker, &envelope, &(struct timeval){.tv_usec = 20000}))
        return true;
    uint64_t number = tally->schedule.first + tally->delivered;
    struct stamp_scanner scanner = {0};
    stamp_expect(&scanner, number);
    stamp_scan(&scanner, envelope.message.body.bytes, envelope.message.body.len);
    tally_delivery(tally, number, 1);
    if (stream && envelope.delivery_tag % (STREAM_PREFETCH / 2) == 0)
        amqp_basic_ack(broker, CHANNEL, envelope.delivery_tag, 1);
    amqp_destroy_envelope(&envelope);
    return scanner.next == number + 1;
}

void broker_echo(amqp_connection_state_t broker)
{
    for (;;) {
        amqp_envelope_t envelope;
        if (!next_message(broker, &envelope, NULL))
            continue;
        amqp_basic_properties_t properties = envelope.message.properties;
        if (properties._flags & AMQP_BASIC_REPLY_TO_FLAG) {
            properties._flags &= AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_CORRELATION_ID_FLAG;
            check_status(amqp_basic_publish(broker, CHANNEL, amqp_empty_bytes, properties.reply_to,
                                            0, 0, &properties, envelope.message.body),
                         "reply");
        }
        amqp_destroy_envelope(&envelope);
    }
}

/* Waits, and returns how many more calls are finished. `finished` counts those before. */
static uint64_t await_calls(amqp_connection_state_t broker, bool replies, uint64_t finished)
{
    struct timeval patience = {.tv_sec = 10};
    if (replies) {
        amqp_envelope_t envelope;
        if (!next_message(broker, &envelope, &patience))
            support_fail("a request got no reply");
        amqp_destroy_envelope(&envelope);
        return 1;
    }
    amqp_frame_t frame;
    amqp_maybe_release_buffers(broker);
    check_status(amqp_simple_wait_frame_noblock(broker, &frame, &patience), "confirm");
    if (frame.frame_type != AMQP_FRAME_METHOD || frame.payload.method.id != AMQP_BASIC_ACK_METHOD)
        support_fail("a publish was not confirmed");
    const amqp_basic_ack_t *ack = frame.payload.method.decoded;
    return ack->multiple ? ack->delivery_tag - finished : 1;
}

void broker_call(amqp_connection_state_t broker, const json_t *command,
                 const struct payload *payload, struct tally *tally)
{
    static double sent_at[CALLS_REMEMBERED];
    bool replies = json_is_true(json_object_get(command, "replies"));
    uint64_t window = (uint64_t)support_number(command, "window");
    amqp_basic_properties_t properties = {.reply_to = amqp_cstring_bytes(REPLY_QUEUE),
                                          .correlation_id = amqp_cstring_bytes("call")};
    if (replies) {
        properties._flags = AMQP_BASIC_REPLY_TO_FLAG | AMQP_BASIC_CORRELATION_ID_FLAG;
        broker_consume(broker, REPLY_QUEUE, false);
    } else {
        amqp_confirm_select(broker, CHANNEL);
        check_reply(broker, "confirms");
    }
    double end = support_now() + support_number(command, "seconds");
    for (uint64_t sent = 0; support_now() < end;) {
        for (; sent < tally->delivered + window; sent++) {
            sent_at[sent % CALLS_REMEMBERED] = support_now();
            publish(broker, support_text(command, "exchange"), support_text(command, "key"),
                    properties, payload);
        }
        for (uint64_t count = await_calls(broker, replies, tally->delivered); count > 0; count--)
            tally_add(tally, support_now() - sent_at[tally->delivered % CALLS_REMEMBERED], 1);
    }
}
