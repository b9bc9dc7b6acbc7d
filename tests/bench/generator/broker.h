/* Plain AMQP: the publisher's way into RabbitMQ, and the direct clients that the bridge is
 * compared with. Any trouble ends the process. */
#pragma once

#include "tests/bench/generator/payload.h"
#include "tests/bench/generator/tally.h"

#include <amqp.h>
#include <stdbool.h>

/* Logs in as guest on a loopback port, with one channel. */
amqp_connection_state_t broker_connect(int port);

/* `group`, unless NULL, becomes the header of that name. */
void broker_publish(amqp_connection_state_t broker, const char *exchange, const char *key,
                    const char *group, const struct payload *payload);

/* Starts to consume a queue or, from its end, a stream. */
void broker_consume(amqp_connection_state_t broker, const char *queue, bool stream);

/* Counts a message that arrives within a few milliseconds. Returns false if it is out of order. */
bool broker_receive(amqp_connection_state_t broker, bool stream, struct tally *tally);

/* Sends every consumed message back to its reply_to, until the process is ended. */
_Noreturn void broker_echo(amqp_connection_state_t broker);

/* Keeps {window} calls to {exchange, key} under way for {seconds}, and times each: until its
 * confirm, or with {replies} until its reply. */
void broker_call(amqp_connection_state_t broker, const json_t *command,
                 const struct payload *payload, struct tally *tally);
