/* Who made a request, and to which topic. A reply can come minutes later, so access is decided
 * again just before it is sent. Thread: the client's worker's. */
#pragma once

#include "http/auth/login.h"

struct requester;

/* The login has an identity. The topic is copied. */
struct requester *requester_new(const struct worker *worker, const struct login *login,
                                struct topic topic);

/* Takes NULL too. */
void requester_free(struct requester *requester);

/* False, with `why`, if the user has since been revoked or has lost the grant, or if `login`, which
 * is the client's present one, has been withdrawn. A token that has only expired gets its reply. */
bool requester_may_have_reply(const struct requester *requester, const struct worker *worker,
                              const struct login *login, struct refusal *why);
