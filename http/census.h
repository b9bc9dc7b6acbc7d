/* How many Bayeux and STOMP sessions each address has, on all loops together. Thread: any. */
#pragma once

#include "bridge/refusal.h"

enum {
    CENSUS_SESSIONS_MAX = 10000
};

/* Counts one more session, unless that makes too many for the address. */
bool census_admit(const char *address, struct refusal *why);
void census_leave(const char *address);
