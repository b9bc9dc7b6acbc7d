#include "http/sockjs/sockjs.h"

#include <microhttpd.h>
#include <sodium.h>

#include "http/sockjs/directory.h"
#include "http/sockjs/transports.h"

static const struct {
    const char *name;
    enum method method;
    enum sockjs_transport transport;
} transports[] = {
    {"websocket", METHOD_GET, SOCKJS_WEBSOCKET},
    {"xhr", METHOD_POST, SOCKJS_POLLING},
    {"xhr_streaming", METHOD_POST, SOCKJS_STREAMING},
    {"eventsource", METHOD_GET, SOCKJS_EVENTSOURCE},
};

/* False once it has refused the request. */
static bool check_method(struct request *request, enum method method)
{
    if (request->method == method)
        return true;
    struct refusal why;
    request_refuse_method(request, method, &why);
    request_refuse(request, &why);
    return false;
}

/* No client reads `origins`. Each request's own origin has been checked. */
static void answer_info(struct request *request)
{
    struct buffer info = {0};
    buffer_printf(&info,
                  "{\"websocket\":true,\"origins\":[\"*:*\"],\"cookie_needed\":false,"
                  "\"entropy\":%u}",
                  randombytes_random());
    request_add_header(request, "Cache-Control", SOCKJS_NOT_CACHED);
    request_answer(request, MHD_HTTP_OK, "application/json; charset=UTF-8", buffer_slice(&info));
    buffer_free(&info);
}

static bool take_name(struct slice *path, struct slice *name)
{
    return slice_split(path, '/', name) && name->len > 0 && name->len <= SOCKJS_ID_MAX &&
           memchr(name->data, '.', name->len) == NULL;
}

/* The server's name in the path is only for load balancers. */
static void handle_session(struct request *request, struct slice path,
                           const struct protocol *protocol)
{
    struct slice server;
    struct slice id;
    bool is_named = take_name(&path, &server) && take_name(&path, &id);
    if (is_named && slice_is(path, "xhr_send")) {
        if (check_method(request, METHOD_POST))
            sockjs_send(request, id);
        return;
    }
    for (size_t i = 0; is_named && i < COUNT_OF(transports); i++) {
        if (!slice_is(path, transports[i].name))
            continue;
        if (!check_method(request, transports[i].method))
            return;
        if (transports[i].transport == SOCKJS_WEBSOCKET)
            sockjs_open_socket(request, protocol);
        else
            sockjs_receive(request, id, transports[i].transport, protocol);
        return;
    }
    struct refusal why;
    refusal_set(&why, REFUSAL_NOT_FOUND,
                "there is nothing at %.200s; SockJS is offered over websocket, xhr-streaming, "
                "xhr-polling and eventsource, with session ids of up to %d bytes",
                request->path, SOCKJS_ID_MAX);
    request_refuse(request, &why);
}

void sockjs_handle(struct request *request, const struct protocol *protocol,
                   void (*handle_socket)(struct request *request))
{
    struct slice path = slice_of(request->path + strlen(request->route->path));
    slice_take_prefix(&path, SLICE("/"));
    if (slice_is(path, "websocket"))
        handle_socket(request);
    else if (path.len > 0 && !slice_is(path, "info"))
        handle_session(request, path, protocol);
    else if (!check_method(request, METHOD_GET))
        return;
    else if (path.len > 0)
        answer_info(request);
    else
        request_answer(request, MHD_HTTP_OK, SOCKJS_TYPE_TEXT, SLICE("Welcome to SockJS!\n"));
}
