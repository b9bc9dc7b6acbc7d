#include "http/origin.h"

#include <strings.h>

/* HOST[:PORT] of an http or https origin; NULL for any other. */
static const char *authority_of(const char *origin, bool *is_secure)
{
    *is_secure = strncmp(origin, "https://", strlen("https://")) == 0;
    if (*is_secure)
        return origin + strlen("https://");
    return strncmp(origin, "http://", strlen("http://")) == 0 ? origin + strlen("http://") : NULL;
}

/* What follows `host` in the authority; NULL if it does not begin so. */
static const char *after_host(const char *authority, const char *host)
{
    size_t len = strlen(host);
    return authority != NULL && strncasecmp(authority, host, len) == 0 ? authority + len : NULL;
}

static bool is_loopback(const char *origin)
{
    static const char *const hosts[] = {"localhost", "127.0.0.1", "[::1]"};
    bool is_secure;
    uint64_t port;
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        const char *rest = after_host(authority_of(origin, &is_secure), hosts[i]);
        if (rest != NULL &&
            (*rest == '\0' || (*rest == ':' && slice_to_number(slice_of(rest + 1), 10, &port))))
            return true;
    }
    return false;
}

bool origin_is_listed(const struct settings *settings, const char *origin)
{
    return strings_contain(&settings->allow_origins, slice_of(origin)) ||
           (settings->allow_loopback_origins && is_loopback(origin));
}

bool origin_is_own(const struct request *request, const char *origin)
{
    bool is_secure;
    const char *authority = authority_of(origin, &is_secure);
    if (authority == NULL || *authority == '\0' || (request_is_on_tls(request) && !is_secure))
        return false;
    const char *rest = after_host(request_header(request, "Host"), authority);
    return rest != NULL && (*rest == '\0' || strcmp(rest, is_secure ? ":443" : ":80") == 0);
}

bool origin_check(const struct request *request, const char *origin, struct refusal *why)
{
    if (origin_is_own(request, origin) || origin_is_listed(loop_settings(request->loop), origin))
        return true;
    if (strcmp(origin, "null") == 0)
        return refuse(why, REFUSAL_FORBIDDEN_ORIGIN,
                      "this page has no origin, as when it is opened from a file; serve it over "
                      "HTTP, and add that origin to allow_origins");
    return refuse(why, REFUSAL_FORBIDDEN_ORIGIN,
                  "pages from %.150s are not allowed; add this to the configuration: "
                  "allow_origins = {\"%.150s\"}",
                  origin, origin);
}
