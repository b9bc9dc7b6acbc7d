/* Which handler serves which path. Before a public one is called, the method, the Origin, the size
 * of the body and the JSONP name have been checked, preflights answered, and the login settled. */
#pragma once

#include "http/request.h"

enum route_flag {
    ROUTE_SUBPATHS = 1, /* also every path below it */
    ROUTE_TOPICS = 2,  /* check_url is not asked when every `topic` parameter names a public feed */
    ROUTE_OPEN = 4,    /* needs no login and no Origin check */
    ROUTE_RETRY = 8,   /* EventSource: a passing trouble is a 200 with `retry:` */
    ROUTE_JSONP = 16,  /* GET with `callback`, if the jsonp setting is on */
    ROUTE_BAYEUX = 32, /* GET with `message` is JSONP; the handler looks at the jsonp setting */
};

struct route {
    const char *path;
    unsigned methods, flags;
    void (*handle)(struct request *request);
};

/* Routes the request, or refuses it. */
void routes_dispatch(struct request *request);

void sse_handle(struct request *request);
void poll_handle(struct request *request);
void stream_handle(struct request *request);
void ws_handle(struct request *request);
void script_handle(struct request *request);
void publish_handle(struct request *request);         /* POST /publish */
void publish_handle_request(struct request *request); /* POST /request */
void bayeux_handle(struct request *request);

/* /stomp, and /ws when a sub-protocol with `stomp` in its name is offered. */
void stomp_handle(struct request *request);

/* Every request on an admin listener, with nothing checked but the size of the body. */
void admin_handle(struct request *request);
