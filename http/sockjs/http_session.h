/* A SockJS session on HTTP, which outlives its requests. One request at a time, the receiver, takes
 * its frames. SockJS has no acknowledgements, so the session is closed whenever a receiver may have
 * lost something. Thread: the session's worker's. */
#pragma once

#include "http/session/return_path.h"
#include "http/session/session.h"
#include "http/sockjs/frames.h"

enum {
    /* A browser keeps all of an XHR's response, so xhr_streaming starts another after this much. */
    SOCKJS_RESPONSE_BYTES = 128 << 10,
    SOCKJS_RESPONSE_MS = 30000,
};

struct http_session;

/* Opens a session for the request unless the id has one, and returns the session's worker. NULL
 * once it has refused the request. */
struct worker *http_session_open(struct request *request, struct slice id,
                                 enum sockjs_transport transport, const struct protocol *protocol);

/* NULL unless this worker has the session. */
struct http_session *http_session_find(struct worker *here, struct slice id);

/* While the credentials of the first request name a user, later requests must be that user's. */
bool http_session_admits(const struct http_session *session, const char *user);

/* How long a session waits for its next receiver. */
int64_t http_session_expiry_ms(const struct settings *settings);

enum sockjs_transport http_session_transport(const struct http_session *session);

/* Takes what sockjs_read_messages gave. False if the session is gone. One that still has its close
 * frame to send drops the messages and returns true, so that the client waits for that frame. */
bool http_session_take(struct http_session *session, struct slice messages);

/* Sends frames along the path, in later turns. Responses are numbered from 1, and `last_seen` is
 * the latest that the client shows it has had, or 0. Returns this one's number, or 0 if the session
 * has ended. If it has a receiver already, `rejection` gets the only frame for this one. */
uint64_t http_session_attach(struct http_session *session, struct return_path *path,
                             uint64_t last_seen, struct buffer *rejection);

/* Says that an attached path has closed, and whether all that it was sent has been written. */
void http_session_detach(struct http_session *session, const struct return_path *path,
                         bool is_whole);
