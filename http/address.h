/* Whom a request is from. X-Forwarded-For is believed from the right, for as long as each hop is a
 * trusted proxy: what is further left, anybody may have written. */
#pragma once

#include "http/request.h"

enum {
    ADDRESS_SIZE = 46
};

/* The client's address, or "unix". Thread: the request's loop's. */
void address_of(const struct request *request, char text[ADDRESS_SIZE]);

/* Whether it is ADDRESS or ADDRESS/BITS, as in trusted_proxies. Thread: any. */
bool address_is_network(const char *network);
