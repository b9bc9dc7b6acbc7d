/* Takes a call to its session, on whichever loop that is. Thread: its line's loop's. */
#pragma once

#include "http/bayeux/call.h"

/* Takes over the call. Its replies come in later turns. */
void bayeux_dispatch(struct bayeux_call *call);
