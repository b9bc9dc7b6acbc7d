/* Holds /meta/connect, and sends events with its reply or on the session's WebSocket. One batch of
 * events is in flight at a time. Batches are not stored: to resend a lost one, the reader goes back
 * to the cursor from before it. Thread: the session's worker's. */
#pragma once

#include "http/bayeux/reply.h"
#include "http/bayeux/retry.h"

struct bayeux_session;

/* Without the ack extension, events are written to a socket as they come. The client's next connect
 * on that socket confirms all that was written up to the reply to its previous one. */
struct bayeux_unconfirmed {
    uint64_t batch;      /* the last one written and not confirmed; or 0 */
    uint64_t answered;   /* the batch of the last reply to a connect */
    int64_t next_ask_ms; /* the earliest time to ask for confirmation again */

    /* If none of the events came before that reply, a client that missed it has missed them all,
     * and they can be read again from `start`. */
    bool can_resend;
    struct buffer start;
};

/* Zero it for a new session. */
struct bayeux_delivery {
    struct bayeux_message *connect; /* held */
    int64_t connect_due_ms;
    struct return_path *socket; /* the WebSocket that events are pushed on */
    struct outbound *outbound;  /* the batch that the carrier has not taken yet */
    bool uses_ack, has_connected;
    bool is_extra_tab; /* another tab holds this browser's connect */

    uint64_t batch;      /* the number of the last one */
    uint64_t in_flight;  /* the last with events, until the client confirms it; or 0 */
    struct buffer start; /* the cursor after what the client is known to have */
    bool is_rewound; /* the reader has gone back, and so is no longer at the end of `in_flight` */

    /* A delayed connect can make a batch seem lost that the client acknowledges later, so the
     * cursors at the ends of the last few batches are kept. */
    struct bayeux_batch_end {
        uint64_t batch;
        struct buffer cursor;
    } ends[8];
    uint64_t acknowledged, forgotten; /* the last acknowledged, and the last dropped from `ends` */

    struct bayeux_retries retries;
    bool has_assumed_arrival; /* of a batch, because the client seemed to use one id for all */
    struct bayeux_unconfirmed unconfirmed;
};

void bayeux_delivery_connect(struct bayeux_session *session, struct bayeux_message *message);

/* Sends the events and the connect's reply, if they are due. */
void bayeux_delivery_serve(struct bayeux_session *session);

/* Answers the held connect, if there is one, without events. */
void bayeux_delivery_release(struct bayeux_session *session, const struct bayeux_reply *reply);

/* Answers the held connect and frees the state, after the session has ended. */
void bayeux_delivery_close(struct bayeux_session *session);
