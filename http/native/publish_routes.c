/* POST /publish and POST /request: the request is held until the broker confirms, or the reply
 * comes. */
#include <ctype.h>

#include "bridge/message/body.h"
#include "bridge/util/memory.h"
#include "bridge/util/text.h"
#include "http/client/publish.h"
#include "http/client/requester.h"
#include "http/native/handlers.h"

struct held_publish {
    struct request *request;
    struct publishing *publishing;
    struct requester *requester; /* NULL unless it waits for a reply */
};

struct publish_parsing {
    const struct feed_set *feed_set;
    struct publish_spec *spec;
    struct refusal *why;
};

static bool take_timeout(struct slice value, int64_t *timeout_ms, struct refusal *why)
{
    char *end;
    double ms = strtod(value.data, &end) * 1000;
    if (*end != '\0' || !(ms >= 1 && ms <= PUBLISH_REPLY_MAX_MS))
        return refuse(why, REFUSAL_BAD_REQUEST,
                      "timeout must be a number of seconds, above 0 and up to %d",
                      PUBLISH_REPLY_MAX_MS / 1000);
    *timeout_ms = (int64_t)ms;
    return true;
}

/* Call it once the topic is known, since the feed's list shows where a header's name ends. */
static bool take_header(const char *parameter, struct slice text, void *context)
{
    const struct publish_parsing *parsing = context;
    if (strcmp(parameter, "header") != 0)
        return true;
    const char *colon = text.len > 0 ? memchr(text.data, ':', text.len) : NULL;
    if (colon == NULL)
        return refuse(parsing->why, REFUSAL_BAD_REQUEST, "write a header as header=NAME:VALUE");
    const struct configured_feed *feed =
        feed_set_find(parsing->feed_set, parsing->spec->topic.feed);
    size_t name_len =
        feed != NULL ? strings_find_header_name(&feed->settings->headers, text).len : 0;
    if (name_len == 0)
        name_len = (size_t)(colon - text.data);
    struct slice value = {text.data + name_len + 1, text.len - name_len - 1};
    json_object_setn_new(parsing->spec->headers, text.data, name_len, text_to_json(value));
    return true;
}

static bool take_parameter(const char *name, struct slice value, void *context)
{
    struct publish_spec *spec = ((struct publish_parsing *)context)->spec;
    struct refusal *why = ((struct publish_parsing *)context)->why;
    if (strcmp(name, "topic") == 0 && spec->topic.feed.data != NULL)
        return refuse(why, REFUSAL_BAD_REQUEST, "a message is published to one topic: give one");
    if (strcmp(name, "topic") == 0)
        return publish_parse_topic(value, &spec->topic, why);
    if (strcmp(name, "timeout") == 0 && spec->reply_timeout_ms != 0)
        return take_timeout(value, &spec->reply_timeout_ms, why);
    if (strcmp(name, "correlation_id") == 0)
        spec->correlation_id = value;
    return true;
}

static bool fits_in_a_header(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!isprint((unsigned char)text.data[i]))
            return false;
    return text.len > 0;
}

/* Adds the content type with UTF-8 in place of any charset that it names. */
static void add_utf8_type(struct buffer *out, struct slice type)
{
    for (struct slice field; slice_split(&type, ';', &field);) {
        struct slice rest = field;
        struct slice name = {0};
        slice_split(&rest, '=', &name);
        if (slice_is_any_case(slice_trim(name), "charset"))
            continue;
        buffer_add(out, field);
        buffer_add_byte(out, ';');
    }
    buffer_add(out, SLICE(" charset=utf-8"));
}

static void answer_with_reply(struct request *request, const struct entry *reply)
{
    const struct refusal *fault = publish_reply_fault(reply);
    if (fault != NULL) {
        request_refuse(request, fault);
        return;
    }
    struct message message = {.body = reply->body,
                              .content_type = entry_slice(reply, reply->content_type),
                              .content_encoding = entry_slice(reply, reply->content_encoding)};
    struct buffer body = {0};
    struct buffer type = {0};
    bool is_converted;
    if (!body_unpack(&message, worker_settings(request->worker)->max_message, &body,
                     &is_converted)) {
        request_refuse(request, &(struct refusal){REFUSAL_TOO_LARGE,
                                                  "the reply is larger than max_message allows"});
        buffer_free(&body);
        return;
    }
    if (!fits_in_a_header(entry_slice(reply, reply->content_type)))
        buffer_add(&type, SLICE("application/octet-stream"));
    else if (is_converted)
        add_utf8_type(&type, entry_slice(reply, reply->content_type));
    else
        buffer_add(&type, entry_slice(reply, reply->content_type));

    /* This tells harecast.js what "encoding":"base64" tells it on a socket. */
    if (reply->is_base64) {
        request_add_header(request, "X-Harecast-Binary", "true");
        request_add_header(request, "Access-Control-Expose-Headers", "X-Harecast-Binary");
    }

    /* A form's POST would show the reply as a page of our origin. */
    request_add_header(request, "Content-Security-Policy", "sandbox");
    request_answer(request, 200, buffer_text(&type), buffer_slice(&body));
    buffer_free(&type);
    buffer_free(&body);
}

static void held_free(struct held_publish *held)
{
    requester_free(held->requester);
    free(held);
}

static void answer(void *context, const struct refusal *why, struct entry *reply)
{
    struct held_publish *held = context;
    struct request *request = held->request;
    struct refusal withheld;
    if (why != NULL)
        request_refuse(request, why);
    else if (reply == NULL)
        request_answer(request, 204, NULL, SLICE(""));
    else if (requester_may_have_reply(held->requester, request->worker, request->login, &withheld))
        answer_with_reply(request, reply);
    else
        request_refuse(request, &withheld);
    held_free(held);
}

static void abandon(void *context)
{
    struct held_publish *held = context;
    publish_abandon(held->publishing);
    held_free(held);
}

static void handle(struct request *request, int64_t reply_timeout_ms)
{
    struct publish_spec spec = {
        .body = buffer_slice(&request->body),
        .content_type = slice_of(request_header(request, "Content-Type")),
        .headers = json_object(),
        .reply_timeout_ms = reply_timeout_ms,
    };
    struct refusal why;
    struct held_publish *held = memory_zeroed(sizeof *held);
    held->request = request;
    struct publish_parsing parsing = {request->worker->views.feed_set, &spec, &why};
    if (request_each_parameter(request, take_parameter, &parsing) &&
        (spec.topic.feed.data != NULL || publish_parse_topic(SLICE(""), &spec.topic, &why)) &&
        request_each_parameter(request, take_header, &parsing))
        held->publishing =
            publish_start(request->worker, login_caller(request->login), &spec, answer, held, &why);
    json_decref(spec.headers);
    buffer_free(&request->body);
    if (held->publishing == NULL) {
        held_free(held);
        request_refuse(request, &why);
        return;
    }
    if (spec.reply_timeout_ms != 0)
        held->requester = requester_new(request->worker, request->login, spec.topic);
    request_hold(request, abandon, held);
}

void publish_handle(struct request *request)
{
    handle(request, 0);
}

void publish_handle_request(struct request *request)
{
    handle(request, PUBLISH_REPLY_DEFAULT_MS);
}
