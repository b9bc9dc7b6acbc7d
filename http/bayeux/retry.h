/* Works out from a client's connects whether the reply to its previous connect arrived. This is for
 * clients without the ack extension, which show it only by the way in which they retry.
 * Thread: the session's worker's. */
#pragma once

#include "http/bayeux/call.h"

enum bayeux_previous_reply {
    BAYEUX_REPLY_ARRIVED, /* or the client gives no sign */
    BAYEUX_REPLY_ASSUMED, /* it arrived, unless the client's ids turn out to differ */
    BAYEUX_REPLY_LOST,
    BAYEUX_REPLY_UNKNOWN, /* some connect failed, but perhaps a later one that never reached us */
};

/* Zero it for a new session, and free `connect_id` at the end. */
struct bayeux_retries {
    struct buffer connect_id; /* of the last connect, as written */
    bool connect_ids_differ;
    bool is_cometd;
    uint64_t last_number;  /* of CometD's messages, which we have all seen since its last connect */
    uint64_t retry_number; /* of CometD's last connect that asked for an immediate reply */
    uint64_t restart_number; /* of such a connect with a lower number, since then; or 0 */

    /* A page that has been reloaded counts from the start, so it uses the number of the last
     * connect before the reload again. Connects that only arrived late never do. */
    uint64_t connect_number; /* of the last connect */
    uint64_t awaited_number; /* which has yet to come again, since the numbers went back; or 0 */
    bool was_misled;         /* it did not come, so events may have gone to abandoned connects */
};

void bayeux_retries_note_handshake(struct bayeux_retries *retries,
                                   const struct bayeux_message *handshake);

/* Whether CometD may have given up on this connect, since a later one has overtaken it. It must
 * then be answered at once, without events. */
bool bayeux_retries_note_overtaken(struct bayeux_retries *retries,
                                   const struct bayeux_message *connect);

/* Call it for every other connect, in order. */
enum bayeux_previous_reply bayeux_retries_note_connect(struct bayeux_retries *retries,
                                                       const struct bayeux_message *connect);

/* Call it for the session's other messages. */
void bayeux_retries_note_other(struct bayeux_retries *retries,
                               const struct bayeux_message *message);
