/* Holding a request, and answering it. */
#include <strings.h>
#include <time.h>

#include "bridge/compress/gzip.h"
#include "bridge/util/memory.h"
#include "http/server/connection.h"

void request_hold(struct request *request, void (*abandoned)(void *context), void *context)
{
    assert(request->stage != REQUEST_READING);
    request->stage = REQUEST_HELD;
    request->abandoned = abandoned;
    request->context = context;
    connection_suspend(request->connection);
}

void request_add_header(struct request *request, const char *name, const char *value)
{
    buffer_add(&request->headers, (struct slice){name, strlen(name) + 1});
    buffer_add(&request->headers, (struct slice){value, strlen(value) + 1});
}

bool request_next_added_header(const struct request *request, const char **name, const char **value)
{
    struct slice headers = buffer_slice(&request->headers);
    *name = *name == NULL ? headers.data : *value + strlen(*value) + 1;
    if (*name == headers.data + headers.len)
        return false;
    *value = *name + strlen(*name) + 1;
    return true;
}

void request_complete_headers(struct request *request, const char *type)
{
    bool has_cache_control = false;
    const char *name = NULL;
    const char *value = NULL;
    while (request_next_added_header(request, &name, &value))
        has_cache_control = has_cache_control || strcasecmp(name, "Cache-Control") == 0;
    if (!has_cache_control)
        request_add_header(request, "Cache-Control", "no-store");
    if (type != NULL) {
        request_add_header(request, "Content-Type", type);
        request_add_header(request, "X-Content-Type-Options", "nosniff");
    }
    if (request->origin != NULL) {
        request_add_header(request, "Access-Control-Allow-Origin", request->origin);
        request_add_header(request, "Access-Control-Allow-Credentials", "true");
        request_add_header(request, "Vary", "Origin");
    }
}

static void add_headers(struct request *request, const char *type, struct MHD_Response *response)
{
    const char *name = NULL;
    const char *value = NULL;
    request_complete_headers(request, type);
    while (request_next_added_header(request, &name, &value))
        MHD_add_response_header(response, name, value);
    buffer_free(&request->headers);
}

void request_write_head(struct request *request, struct buffer *out)
{
    char date[sizeof "Thu, 01 Jan 1970 00:00:00 GMT"];
    struct tm now;
    (void)strftime(date, sizeof date, "%a, %d %b %Y %T GMT", gmtime_r(&(time_t){time(NULL)}, &now));
    buffer_printf(out, "HTTP/1.1 %u %s\r\nDate: %s\r\n", request->status,
                  MHD_get_reason_phrase_for(request->status), date);

    /* Like libmicrohttpd, this leaves out a value that would end its line. */
    const char *name = NULL;
    const char *value = NULL;
    while (request_next_added_header(request, &name, &value)) {
        if (strpbrk(value, "\r\n") != NULL)
            continue;
        buffer_add_text(out, name);
        buffer_add(out, SLICE(": "));
        buffer_add_text(out, value);
        buffer_add(out, SLICE("\r\n"));
    }
    buffer_add_text(out, "\r\n");
    buffer_free(&request->headers);
}

void request_respond(struct request *request, unsigned status, const char *type,
                     struct MHD_Response *response)
{
    assert(request->response == NULL);
    if (response != NULL)
        add_headers(request, type, response);
    request->stage = REQUEST_ANSWERED;
    request->abandoned = NULL;
    request->status = status;
    request->response = response;
    connection_resume(request->connection);
}

static void free_body(void *body)
{
    output_free(body);
    free(body);
}

/* The leading comment keeps a caller from choosing the first bytes. */
static void wrap_in_call(struct output *body, const char *callback)
{
    struct output call = {0};
    buffer_printf(&call.bytes, "/**/%s(", callback);
    output_append(&call, body, 0);
    buffer_add_text(&call.bytes, ");");
    output_free(body);
    *body = call;
}

bool request_accepts_gzip(const struct request *request)
{
    return gzip_is_accepted(slice_of(request_header(request, "Accept-Encoding")));
}

void request_answer_output(struct request *request, unsigned status, const char *type,
                           struct output *body)
{
    struct worker *worker = request->worker;
    if (request->callback != NULL && type != NULL && strcmp(type, TYPE_JSON) == 0) {
        wrap_in_call(body, request->callback);
        status = MHD_HTTP_OK;
        type = TYPE_SCRIPT;
    }
    if (body->compressible.count > 0 && request_accepts_gzip(request) &&
        gzip_whole(worker->compressor, body, worker->loop.now_ms))
        request_add_header(request, "Content-Encoding", "gzip");

    struct output *kept = memory_resize(NULL, sizeof *kept);
    *kept = output_take(body);
    if (!connection_keep_answer(request->connection, kept)) {
        free_body(kept);
        request_respond(request, 0, NULL, NULL);
        return;
    }

    size_t room = output_vector_count(kept);
    struct iovec *vectors = memory_resize(NULL, room * sizeof *vectors);
    struct MHD_IoVec *pieces = memory_resize(NULL, room * sizeof *pieces);
    size_t count = output_vectors(kept, 0, vectors, room);
    for (size_t i = 0; i < count; i++)
        pieces[i] = (struct MHD_IoVec){vectors[i].iov_base, vectors[i].iov_len};
    struct MHD_Response *response =
        MHD_create_response_from_iovec(pieces, (unsigned)count, free_body, kept);
    free(pieces);
    free(vectors);
    if (response == NULL) {
        request->connection->answer = NULL;
        free_body(kept);
    }
    request_respond(request, status, type, response);
}

void request_answer(struct request *request, unsigned status, const char *type, struct slice body)
{
    struct output out = {0};
    buffer_add(&out.bytes, body);
    request_answer_output(request, status, type, &out);
    output_free(&out);
}

const char *method_names(unsigned methods)
{
    if ((methods & METHOD_POST) && (methods & METHOD_DELETE))
        return "GET, POST, DELETE";
    if (methods & METHOD_POST)
        return methods & METHOD_GET ? "GET, POST" : "POST";
    if (methods & METHOD_DELETE)
        return "GET, DELETE";
    return methods & METHOD_HEAD ? "GET, HEAD" : "GET";
}

bool request_refuse_method(struct request *request, unsigned allowed, struct refusal *why)
{
    request_add_header(request, "Allow", method_names(allowed));
    return refuse(why, REFUSAL_METHOD_NOT_ALLOWED, "%.200s takes %s", request->path,
                  method_names(allowed));
}

void request_refuse_with(struct request *request, unsigned status, const struct refusal *why)
{
    bool is_unavailable = status == MHD_HTTP_SERVICE_UNAVAILABLE;
    struct worker *worker = request->worker;
    /* The console lists what users were refused, and not the operator's own mistakes. */
    if (request->connection->arrival.admin)
        worker->counters.refusals[why->code]++;
    else
        worker_log_refusal(worker, worker->server->hooks->user_of(request->login), why);
    if (status == MHD_HTTP_UNAUTHORIZED)
        request_add_header(request, "WWW-Authenticate", "Bearer");
    if (is_unavailable || status == MHD_HTTP_TOO_MANY_REQUESTS)
        request_add_header(request, "Retry-After", "1");

    if (is_unavailable && request->route != NULL && request->route->answer_unavailable != NULL) {
        request->route->answer_unavailable(request, why);
    } else {
        struct output body = {0};
        buffer_add_byte(&body.bytes, '{');
        refusal_add_json(&body.bytes, why);
        buffer_add_text(&body.bytes, "}\n");
        request_answer_output(request, status, TYPE_JSON, &body);
        output_free(&body);
    }
}

void request_refuse(struct request *request, const struct refusal *why)
{
    request_refuse_with(request, refusal_status(why->code), why);
}
