#include "http/connection.h"

#include <strings.h>

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection->handle, MHD_HEADER_KIND, name);
}

struct visitor {
    bool (*visit)(const char *name, struct slice value, void *context);
    void *context;
    bool stopped;
};

static enum MHD_Result visit_value(void *context, enum MHD_ValueKind kind, const char *name,
                                   size_t name_len, const char *value, size_t value_len)
{
    struct visitor *visitor = context;
    (void)kind;
    (void)name_len;
    visitor->stopped =
        !visitor->visit(name, (struct slice){value ? value : "", value_len}, visitor->context);
    return visitor->stopped ? MHD_NO : MHD_YES;
}

static bool each_value(const struct request *request, enum MHD_ValueKind kind,
                       struct visitor visitor)
{
    MHD_get_connection_values_n(request->connection->handle, kind, visit_value, &visitor);
    return !visitor.stopped;
}

bool request_each_parameter(const struct request *request,
                            bool (*visit)(const char *name, struct slice value, void *context),
                            void *context)
{
    return each_value(request, MHD_GET_ARGUMENT_KIND, (struct visitor){visit, context, false});
}

struct wanted {
    const char *name;
    struct slice value;
};

/* libmicrohttpd's own lookup ignores case. */
static bool is_other_name(const char *name, struct slice value, void *context)
{
    struct wanted *wanted = context;
    if (strcmp(name, wanted->name) == 0)
        wanted->value = value;
    return wanted->value.data == NULL;
}

static struct slice find_value(const struct request *request, enum MHD_ValueKind kind,
                               const char *name)
{
    struct wanted wanted = {.name = name};
    each_value(request, kind, (struct visitor){is_other_name, &wanted, false});
    return wanted.value;
}

struct slice request_parameter(const struct request *request, const char *name)
{
    return find_value(request, MHD_GET_ARGUMENT_KIND, name);
}

const char *request_cookie(const struct request *request, const char *name)
{
    return find_value(request, MHD_COOKIE_KIND, name).data;
}

struct header_visitor {
    void (*visit)(const char *name, const char *value, void *context);
    void *context;
};

static bool visit_header(const char *name, struct slice value, void *context)
{
    const struct header_visitor *visitor = context;
    visitor->visit(name, value.data, visitor->context);
    return true;
}

void request_each_header(const struct request *request,
                         void (*visit)(const char *name, const char *value, void *context),
                         void *context)
{
    struct header_visitor visitor = {visit, context};
    each_value(request, MHD_HEADER_KIND, (struct visitor){visit_header, &visitor, false});
}

bool request_is_on_unix_socket(const struct request *request)
{
    return request->connection->arrival.peer.any.sa_family == AF_UNIX;
}

bool request_is_on_tls(const struct request *request)
{
    return request->connection->arrival.tls;
}

struct slice request_credentials(const char *authorization, const char *scheme)
{
    if (authorization == NULL || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return (struct slice){0};
    return slice_trim(slice_of(authorization + strlen(scheme)));
}
