/* Publishes a schedule from a thread of its own, so that busy readers cannot hold it back.
 * Message N goes to topic N % topics, and is stamped with its place there, N / topics. */
#pragma once

#include "tests/bench/generator/payload.h"
#include "tests/bench/generator/tally.h"

#include <stdbool.h>

struct publisher;

/* `settings` is {port, exchange, key, grouped} for RabbitMQ, where `grouped` puts the topic in the
 * header "group"; or {port, greeting, before, after} for a server that takes text around each
 * body. In `key` and `before`, $k is the topic, $i the message's number and $n the body's size.
 * `settings` and `payload` must outlive the publisher, which lasts as long as the process. */
struct publisher *publisher_new(const json_t *settings, struct payload *payload, uint64_t topics);

void publisher_start(struct publisher *publisher, const struct schedule *schedule);

/* Leaves out the rest of the schedule. */
void publisher_stop(struct publisher *publisher);

/* Whether the thread has ended, and if so how many messages it sent. */
bool publisher_finished(struct publisher *publisher, uint64_t *sent);
