/* The parts of Bayeux that need a clock or a race: sessions on a real loop, with return paths that
 * queue their output until the test takes it. */
#include <stdio.h>

#include "bridge/store/feed_private.h"
#include "bridge/store/feed_writer.h"
#include "bridge/util/text.h"
#include "http/bayeux/dispatch.h"
#include "http/bayeux/name.h"
#include "http/bayeux/session.h"
#include "tests/unit/unit.h"

static int64_t now_ms = 1000000;
static struct server server;
static struct worker *worker;
static struct feed *feed;
static char client_id[SESSION_ID_LEN + 1];
static struct buffer heard;

/* In place of bridge/util/clock.c. */
int64_t clock_now(void)
{
    return now_ms;
}

static void pass(int64_t ms)
{
    now_ms += ms;
    do
        loop_turn(&worker->loop, 0);
    while (!loop_is_idle(&worker->loop));
}

static void publish(const char *key, const char *body)
{
    struct message message = {.key = slice_of(key), .body = slice_of(body)};
    feed_append(feed, entry_new(feed->settings, &message, now_ms), feed->history.head);
    feed_commit(feed, now_ms);
    pass(0);
}

struct test_path {
    struct return_path path;
    struct list queue;
};

static void deliver(struct return_path *path, struct outbound *outbound)
{
    list_append(&CONTAINER_OF(path, struct test_path, path)->queue, &outbound->link);
}

static void open_client(struct return_path *path, struct client *client,
                        const struct client_kind *kind)
{
    client_open_like(client, kind, &(struct client){.worker = path->worker}, NULL);
}

static void destroy(struct refcount *refcount)
{
    free(CONTAINER_OF(refcount, struct test_path, path.refcount));
}

static struct test_path *open_path(bool is_socket)
{
    static const struct return_path_ops ops = {.deliver = deliver, .open_client = open_client};
    struct test_path *path = memory_zeroed(sizeof *path);
    path->path = (struct return_path){.ops = &ops, .worker = worker, .is_socket = is_socket};
    refcount_init(&path->path.refcount, destroy);
    list_init(&path->queue);
    return path;
}

static void close_path(struct test_path *path)
{
    path->path.is_gone = true;
    LIST_EACH (link, &path->queue)
        outbound_drop(CONTAINER_OF(link, struct outbound, link));
    refcount_release(&path->path.refcount);
    pass(0);
}

static void say(struct test_path *path, const char *verb, const char *more)
{
    char text[256];
    struct refusal why;
    (void)snprintf(text, sizeof text, "{\"channel\":\"/meta/%s\",\"clientId\":\"%s\"%s}", verb,
                   client_id, more);
    bayeux_dispatch(bayeux_call_parse(&path->path, slice_of(text), &why));
    pass(0);
}

/* All that is waiting on the path. */
static const char *listen_to(struct test_path *path)
{
    struct output out = {0};
    while (!list_is_empty(&path->queue)) {
        bayeux_unpack(CONTAINER_OF(path->queue.next, struct outbound, link), &out);
        pass(0);
    }
    heard.len = 0;
    output_flatten(&out, &heard);
    output_free(&out);
    return buffer_text(&heard);
}

static const char *ask(const char *verb, const char *more)
{
    struct test_path *path = open_path(false);
    say(path, verb, more);
    const char *answer = listen_to(path);
    close_path(path);
    return answer;
}

static void begin_session(const char *more)
{
    const char *member = "\"clientId\":\"";
    memcpy(client_id, strstr(ask("handshake", more), member) + strlen(member), SESSION_ID_LEN);
    ask("connect", "");
    ask("subscribe", ",\"subscription\":\"/m/a\"");
}

/* The data of the events in `text`, each a letter. */
static void assert_events(const char *text, const char *expected)
{
    const char *member = "\"data\":\"";
    struct buffer letters = {0};
    for (const char *at = text; (at = strstr(at, member)) != NULL; at++)
        buffer_add_byte(&letters, at[strlen(member)]);
    assert_string_equal(buffer_text(&letters), expected);
    buffer_free(&letters);
}

static uint64_t sessions(void)
{
    return worker->counters.clients[TRANSPORT_BAYEUX];
}

static int set_up(void **state)
{
    (void)state;
    struct settings *settings = settings_new();
    settings->max_connections = 2;
    settings->max_client_memory = 1 << 30;
    settings->feeds = memory_zeroed(sizeof *settings->feeds);
    settings->feed_count = 1;
    settings->feeds[0] = (struct feed_settings){.name = memory_copy("m", 1),
                                                .mode = FEED_QUEUE,
                                                .is_public = true,
                                                .max_message = 1 << 20,
                                                .history_size = 1 << 20,
                                                .history_time_ms = 1 << 30};
    struct feed_set *feed_set = feed_set_new(settings, NULL);
    worker = worker_new(&server, 0, feed_set);
    server = (struct server){.workers = &worker, .worker_count = 1};
    feed = feed_set->feeds[0].feed;
    feed_mark_up(feed, 1);
    refcount_release(&feed_set->refcount);
    refcount_release(&settings->refcount);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    LIST_EACH (link, &worker->clients)
        client_dismiss(CONTAINER_OF(link, struct client, link), CLOSE_SHUTDOWN);
    pass(0);
    worker_free(worker);
    buffer_free(&heard);
    return 0;
}

TEST(test_a_session_expires_only_without_a_connect)
{
    begin_session("");
    pass(BAYEUX_EXPIRY_MS - 1);
    struct test_path *path = open_path(false);
    say(path, "connect", "");
    pass(BAYEUX_HOLD_MS - 1);
    assert_string_equal(listen_to(path), "");
    pass(1);
    assert_non_null(strstr(listen_to(path), "\"successful\":true"));
    close_path(path);

    pass(BAYEUX_EXPIRY_MS - 1);
    assert_int_equal(sessions(), 1);
    pass(1);
    assert_int_equal(sessions(), 0);
    assert_int_equal(worker->counters.closes[CLOSE_SILENT], 1);
    assert_non_null(strstr(ask("connect", ""), "402::Unknown client"));
}

TEST(test_a_large_batch_gets_time_to_download)
{
    static char body[200000];
    memset(body, 'x', sizeof body - 1);
    begin_session("");
    publish("a", body);
    assert_events(ask("connect", ""), "x");
    pass(BAYEUX_EXPIRY_MS + 60000);
    assert_int_equal(sessions(), 1);
    pass(60000);
    assert_int_equal(sessions(), 0);
}

TEST(test_what_a_closed_path_did_not_take_comes_again)
{
    begin_session("");
    for (int is_socket = 0; is_socket <= 1; is_socket++) {
        struct test_path *path = open_path(is_socket);
        say(path, "connect", "");
        publish("a", "p");
        publish("a", "q");
        close_path(path);
        assert_events(ask("connect", ""), "pq");
    }
}

TEST(test_a_stalled_socket_gives_way_to_a_new_one)
{
    struct test_path *stalled = open_path(true);
    struct test_path *fresh = open_path(true);
    begin_session("");
    say(stalled, "connect", "");
    publish("a", "p");
    assert_events(listen_to(stalled), "p");
    say(stalled, "connect", "");
    publish("a", "q");
    publish("a", "r");
    assert_ptr_equal(stalled->queue.next, stalled->queue.prev);
    say(fresh, "connect", "");
    assert_events(listen_to(fresh), "qr");
    assert_events(listen_to(stalled), "");
    close_path(stalled);
    close_path(fresh);
}

/* A session whose socket has confirmed the event p, and holds a connect with the id 3. */
static struct test_path *begin_on_socket(void)
{
    struct test_path *socket = open_path(true);
    begin_session("");
    say(socket, "connect", ",\"id\":\"2\"");
    publish("a", "p");
    assert_events(listen_to(socket), "p");
    assert_non_null(strstr(heard.data, "/meta/connect"));
    say(socket, "connect", ",\"id\":\"3\"");
    return socket;
}

TEST(test_unconfirmed_events_end_the_session)
{
    struct test_path *socket = begin_on_socket();
    publish("a", "q");
    assert_events(listen_to(socket), "q");
    assert_null(strstr(heard.data, "/meta/connect"));
    close_path(socket);
    assert_non_null(strstr(ask("connect", ",\"id\":\"3\""), "410:gap"));
}

TEST(test_a_socket_is_soon_asked_to_confirm)
{
    struct test_path *socket = begin_on_socket();
    publish("a", "q");
    assert_events(listen_to(socket), "q");
    pass(2000);
    assert_non_null(strstr(listen_to(socket), "/meta/connect"));
    say(socket, "connect", ",\"id\":\"4\"");
    pass(BAYEUX_HOLD_MS - 1);
    assert_string_equal(listen_to(socket), "");
    close_path(socket);
    publish("a", "r");
    assert_events(ask("connect", ",\"id\":\"4\""), "r");
}

TEST(test_all_that_followed_a_lost_reply_comes_again)
{
    struct test_path *socket = begin_on_socket();
    pass(2000);
    publish("a", "q");
    publish("a", "r");
    assert_events(listen_to(socket), "qr");
    assert_events(ask("connect", ",\"id\":\"3\""), "qr");
    close_path(socket);
}

TEST(test_a_cometd_retry_names_the_lost_reply_or_ends_the_session)
{
    begin_session(",\"advice\":{\"timeout\":60000}");
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"4\""), "p");
    assert_events(ask("connect", ",\"id\":\"5\",\"advice\":{\"timeout\":0}"), "p");
    assert_non_null(strstr(ask("connect", ",\"id\":\"7\",\"advice\":{\"timeout\":0}"), "410:gap"));
}

TEST(test_a_late_connect_repeats_nothing)
{
    begin_session(",\"ext\":{\"ack\":true}");
    publish("a", "p");
    assert_events(ask("connect", ",\"ext\":{\"ack\":1}"), "p");
    publish("a", "q");
    assert_events(ask("connect", ",\"ext\":{\"ack\":1}"), "pq"); /* which nobody waits for */
    assert_events(ask("connect", ",\"ext\":{\"ack\":2}"), "q");
}

TEST(test_a_lost_batch_and_a_new_channel)
{
    begin_session(",\"ext\":{\"ack\":true}");
    publish("a", "p");
    publish("b", "early");
    assert_events(ask("connect", ",\"ext\":{\"ack\":1}"), "p");
    ask("subscribe", ",\"subscription\":\"/m/*\"");
    publish("b", "q");
    assert_events(ask("connect", ",\"ext\":{\"ack\":1}"), "pq");
}

TEST(test_a_constant_id_is_no_retry)
{
    begin_session("");
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"1\""), "p");
    publish("a", "q");
    assert_events(ask("connect", ",\"id\":\"1\""), "q");
    publish("a", "r");
    assert_events(ask("connect", ",\"id\":\"1\""), "r");
}

TEST(test_a_repeated_id_is_a_retry_once_ids_have_differed)
{
    begin_session("");
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"1\""), "p");
    publish("a", "r");
    assert_events(ask("connect", ",\"id\":\"2\""), "r");
    assert_events(ask("connect", ",\"id\":\"2\""), "r");
}

TEST(test_a_retry_taken_for_a_constant_id_ends_the_session)
{
    begin_session("");
    ask("connect", ",\"id\":\"2\",\"advice\":{\"timeout\":0}");
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"2\""), "p"); /* which is lost */
    publish("a", "q");
    assert_events(ask("connect", ",\"id\":\"2\""), "q");
    assert_non_null(strstr(ask("connect", ",\"id\":\"3\""), "410:gap"));
}

/* CometD has given up on its connects up to 8, and its retry has been answered. */
static void begin_with_abandoned_connects(void)
{
    begin_session(",\"advice\":{\"timeout\":60000}");
    ask("connect", ",\"id\":\"9\",\"advice\":{\"timeout\":0}");
}

TEST(test_an_abandoned_connect_takes_no_events)
{
    begin_with_abandoned_connects();
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"7\""), "");
    assert_events(ask("connect", ",\"id\":\"8\",\"advice\":{\"timeout\":0}"), "");
    assert_events(ask("connect", ",\"id\":\"10\""), "p");
}

TEST(test_an_abandoned_connect_confirms_no_events)
{
    begin_with_abandoned_connects();
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"10\""), "p"); /* which is lost */
    assert_events(ask("connect", ",\"id\":\"8\""), "");
    assert_events(ask("connect", ",\"id\":\"11\",\"advice\":{\"timeout\":0}"), "p");
}

TEST(test_a_reloaded_page_counts_from_the_start)
{
    begin_with_abandoned_connects();
    assert_non_null(
        strstr(ask("connect", ",\"id\":\"2\",\"advice\":{\"timeout\":0}"), "\"successful\":true"));
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"3\""), "p");
    publish("a", "q");
    assert_events(ask("connect", ",\"id\":\"4\""), "q");

    /* Its numbers pass those from before the reload. */
    ask("subscribe", ",\"id\":\"9\",\"subscription\":\"/m/b\"");
    publish("b", "r");
    assert_events(ask("connect", ",\"id\":\"10\""), "r");
}

TEST(test_abandoned_connects_that_pass_for_a_reload_end_the_session)
{
    begin_with_abandoned_connects();
    ask("connect", ",\"id\":\"5\",\"advice\":{\"timeout\":0}");
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"7\""), "p"); /* which nobody waits for */
    assert_non_null(strstr(ask("connect", ",\"id\":\"10\""), "410:gap"));
}

TEST(test_a_late_connect_from_before_a_reload_ends_the_session)
{
    begin_session(",\"advice\":{\"timeout\":60000}");
    publish("a", "p");
    assert_events(ask("connect", ",\"id\":\"8\""), "p");
    ask("connect", ",\"id\":\"9\"");
    ask("connect", ",\"id\":\"2\",\"advice\":{\"timeout\":0}");
    publish("a", "q");
    ask("connect", ",\"id\":\"10\""); /* of the former page */
    assert_non_null(strstr(ask("connect", ",\"id\":\"3\""), "\"reconnect\":\"handshake\""));
}

TEST(test_a_burst_of_subscribes_opens_one_reader)
{
    begin_session("");
    for (int i = 0; i < 500; i++) {
        char more[64];
        (void)snprintf(more, sizeof more, ",\"subscription\":\"/m/k%d\"", i);
        ask("subscribe", more);
    }
    publish("k499", "p");
    assert_false(CONTAINER_OF(worker->sessions, struct bayeux_session, entry)->channels.is_open);
    pass(50);
    assert_events(ask("connect", ""), "p");
}

TEST(test_handshakes_wait_for_feeds_and_room)
{
    feed->state = FEED_STARTING;
    assert_non_null(strstr(ask("handshake", ""), "503:unavailable:this node is still starting"));
    feed_mark_up(feed, 1);
    begin_session("");
    begin_session("");
    assert_non_null(strstr(ask("handshake", ""), "max_connections"));
    assert_non_null(strstr(heard.data, "\"reconnect\":\"handshake\""));
}

TEST(test_every_byte_has_one_spelling)
{
    for (int byte = 1; byte < 256; byte++) {
        struct slice key = {(char[]){'a', (char)byte, 'b'}, 3};
        struct buffer text = {0};
        struct bayeux_name name;
        struct refusal why;
        bayeux_name_add(&text, SLICE("m"), key);
        assert_true(bayeux_name_parse(buffer_slice(&text), &name, &why));
        assert_true(slice_equal(bayeux_name_topic(&name).pattern, byte == '{' ? SLICE("*") : key));
        text.len = 0;
        buffer_printf(&text, "/m/a~%02Xb", byte);
        assert_int_equal(bayeux_name_parse(buffer_slice(&text), &name, &why),
                         !bayeux_name_allows((char)byte) && byte != '.');
        buffer_free(&text);
    }
}

#define ON_LOOP(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_LOOP(test_a_session_expires_only_without_a_connect),
        ON_LOOP(test_a_large_batch_gets_time_to_download),
        ON_LOOP(test_what_a_closed_path_did_not_take_comes_again),
        ON_LOOP(test_a_stalled_socket_gives_way_to_a_new_one),
        ON_LOOP(test_unconfirmed_events_end_the_session),
        ON_LOOP(test_a_socket_is_soon_asked_to_confirm),
        ON_LOOP(test_all_that_followed_a_lost_reply_comes_again),
        ON_LOOP(test_a_cometd_retry_names_the_lost_reply_or_ends_the_session),
        ON_LOOP(test_a_late_connect_repeats_nothing),
        ON_LOOP(test_a_lost_batch_and_a_new_channel),
        ON_LOOP(test_a_constant_id_is_no_retry),
        ON_LOOP(test_a_repeated_id_is_a_retry_once_ids_have_differed),
        ON_LOOP(test_a_retry_taken_for_a_constant_id_ends_the_session),
        ON_LOOP(test_an_abandoned_connect_takes_no_events),
        ON_LOOP(test_an_abandoned_connect_confirms_no_events),
        ON_LOOP(test_a_reloaded_page_counts_from_the_start),
        ON_LOOP(test_abandoned_connects_that_pass_for_a_reload_end_the_session),
        ON_LOOP(test_a_late_connect_from_before_a_reload_ends_the_session),
        ON_LOOP(test_a_burst_of_subscribes_opens_one_reader),
        ON_LOOP(test_handshakes_wait_for_feeds_and_room),
        cmocka_unit_test(test_every_byte_has_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
