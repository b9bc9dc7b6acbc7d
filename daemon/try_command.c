/* `harecast try`: takes one message in as the service would, and prints its event. */
#include <assert.h>
#include <stdio.h>

#include "amqp/protocol/intake.h"
#include "amqp/protocol/names.h"
#include "bridge/config/shape.h"
#include "bridge/match/pattern.h"
#include "daemon/commands.h"
#include "daemon/config/config.h"

enum {
    READ_BYTES = 65536
};

static const char help[] =
    "Usage: harecast try -c FILE --feed NAME [OPTION...] < BODY\n"
    "Prints the event that a subscriber would get for a message with this body, or says why there\n"
    "is none and exits with 1. It needs no broker.\n"
    "\n"
    "  -c, --config FILE            read the settings from FILE\n"
    "      --feed NAME              the feed that takes the message in\n"
    "      --exchange NAME          where it was published (default: the feed's first exchange)\n"
    "      --routing-key KEY        its routing key (default: empty)\n"
    "      --header NAME:VALUE      one of its headers; may be repeated\n"
    "      --property NAME:VALUE    one of its text properties, such as type; may be repeated\n"
    "      --content-type TYPE      its content type\n"
    "  -h, --help                   print this help\n";

struct trial {
    const char *path, *feed, *exchange, *routing_key;
    ARRAY(const char *) headers;
    amqp_basic_properties_t properties;
};

#define complain(...) ((void)fprintf(stderr, "harecast try: " __VA_ARGS__), false)

static bool set_property(amqp_basic_properties_t *properties, struct slice name, struct slice value,
                         struct fault *fault)
{
#define TEXT_PROPERTY(member, FLAG)                                                                \
    {                                                                                              \
#member, AMQP_BASIC_##FLAG##_FLAG, &properties->member                                     \
    }
    const struct {
        const char *name;
        amqp_flags_t flag;
        amqp_bytes_t *field;
    } known[] = {
        TEXT_PROPERTY(app_id, APP_ID),
        TEXT_PROPERTY(content_encoding, CONTENT_ENCODING),
        TEXT_PROPERTY(content_type, CONTENT_TYPE),
        TEXT_PROPERTY(correlation_id, CORRELATION_ID),
        TEXT_PROPERTY(expiration, EXPIRATION),
        TEXT_PROPERTY(message_id, MESSAGE_ID),
        TEXT_PROPERTY(reply_to, REPLY_TO),
        TEXT_PROPERTY(type, TYPE),
        TEXT_PROPERTY(user_id, USER_ID),
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (value.data != NULL && slice_is(name, known[i].name)) {
            properties->_flags |= known[i].flag;
            *known[i].field = rabbit_bytes(value);
            return true;
        }
    }
    return fault_set(fault,
                     "--property takes a text property and its value, as in --property type:paid");
}

static bool take_option(void *context, int option, struct fault *fault)
{
    struct trial *trial = context;
    struct slice value = slice_of(optarg), name;
    switch (option) {
    case 'c':
        return command_line_take_once(&trial->path, "-c", fault);
    case 'f':
        return command_line_take_once(&trial->feed, "--feed", fault);
    case 'e':
        return command_line_take_once(&trial->exchange, "--exchange", fault);
    case 'r':
        return command_line_take_once(&trial->routing_key, "--routing-key", fault) &&
               (value.len <= KEY_MAX ||
                fault_set(fault, "a routing key may have %d bytes", KEY_MAX));
    case 'H':
        ARRAY_ADD(&trial->headers, optarg);
        return strchr(optarg, ':') != NULL || fault_set(fault, "--header takes NAME:VALUE");
    case 'p':
        slice_split(&value, ':', &name);
        return set_property(&trial->properties, name, value, fault);
    default:
        assert(option == 't');
        return set_property(&trial->properties, SLICE("content_type"), value, fault);
    }
}

static bool check(void *context, struct fault *fault)
{
    struct trial *trial = context;
    if (trial->routing_key == NULL)
        trial->routing_key = "";
    return (trial->path != NULL && trial->feed != NULL) ||
           fault_set(fault, "give -c FILE and --feed NAME");
}

/* A header's name may hold colons, so the longest name that the feed uses wins. */
static amqp_table_entry_t split_header(const struct feed_settings *feed, const char *text)
{
    const char *colon = strchr(text, ':');
    for (const char *at = colon; at != NULL; at = strchr(at + 1, ':')) {
        struct slice name = {text, (size_t)(at - text)};
        if (shape_reads_header(feed, name) || strings_contain(&feed->headers, name))
            colon = at;
    }
    return (amqp_table_entry_t){rabbit_bytes((struct slice){text, (size_t)(colon - text)}),
                                rabbit_text(slice_trim(slice_of(colon + 1)))};
}

/* Reads no further than it takes to know that the body is too large. */
static bool read_body(struct buffer *body, size_t limit)
{
    while (body->len <= limit && !feof(stdin) && !ferror(stdin))
        body->len += fread(buffer_reserve(body, READ_BYTES), 1, READ_BYTES, stdin);
    return !ferror(stdin) || complain("cannot read the body from standard input\n");
}

/* False if subscribers get no event for it. */
static bool report(const struct feed_settings *feed, const struct entry *entry)
{
    if (entry_is_lost(entry) && feed->mode != FEED_WORK)
        return complain("no event: the body is past max_message, so its key is unknown and every "
                        "subscriber gets a gap\n");
    if (entry->previous_key.len > 0) {
        struct entry *move = entry_new_move(feed, entry);
        (void)printf("%.*s\n", SLICE_ARGS(move->json));
        refcount_release(&move->refcount);
    }
    (void)printf("%.*s\n", SLICE_ARGS(entry->json));
    if (entry->too_large)
        (void)complain("the body is past max_message\n");
    else if (entry->has_no_key)
        (void)complain("the body is neither JSON nor XML that can be read, so the words that it "
                       "should give are empty, and it belongs to nobody whom they would name\n");
    else if (entry->is_unreadable)
        (void)complain("the body is neither JSON nor XML that can be read, or has no %s at %s\n",
                       feed->fields.count > 0 ? "object or array" : "value",
                       feed->data != NULL ? feed->data : "its top");
    else if (feed->fields.count > 0 && slice_is(entry->data, "{}"))
        (void)complain(
            "no path of fields is found in %s; each starts from there and has quotes of its own, "
            "as in fields = {\"id\", \"total.amount\"}\n",
            feed->data != NULL ? feed->data : "the body");
    if (entry->missing_word > 0)
        (void)complain("word %u of the key is empty, since %s is no string, number or boolean\n",
                       entry->missing_word, feed->shape->words.items[entry->missing_word - 1].text);
    return true;
}

static bool take_in(const struct trial *trial, const struct feed_settings *feed, struct slice body)
{
    amqp_basic_properties_t properties = trial->properties;
    amqp_table_entry_t *headers = memory_zeroed((trial->headers.count + 1) * sizeof *headers);
    for (size_t i = 0; i < trial->headers.count; i++)
        headers[i] = split_header(feed, trial->headers.items[i]);
    properties._flags |= AMQP_BASIC_HEADERS_FLAG;
    properties.headers = (amqp_table_t){(int)trial->headers.count, headers};

    struct broker_names names;
    broker_names_make(&names, feed);
    const char *own = feed->exchanges.count > 0 ? feed->exchanges.items[0] : names.exchange;
    struct delivery delivery = {
        .exchange = slice_of(trial->exchange != NULL ? trial->exchange : own),
        .key = slice_of(trial->routing_key),
        .body = body,
        .body_size = body.len,
        .properties = &properties,
    };
    struct entry *entry = intake_message(feed, &delivery, 0);
    free(headers);
    if (entry == NULL)
        return complain("no event: the routing key \"%s\" matches no pattern of bind; give the "
                        "message's routing key with --routing-key\n",
                        trial->routing_key);
    bool has_event = report(feed, entry);
    refcount_release(&entry->refcount);
    return has_event;
}

static bool try_feed(const struct trial *trial, const struct settings *settings)
{
    const struct feed_settings *feed = settings->feeds;
    while (feed < settings->feeds + settings->feed_count && strcmp(feed->name, trial->feed) != 0)
        feed++;
    if (feed == settings->feeds + settings->feed_count)
        return complain("%s has no feed \"%s\"\n", trial->path, trial->feed);
    if (trial->exchange != NULL && feed->exchanges.count > 0 &&
        !settings_reads_exchange(feed, slice_of(trial->exchange)))
        (void)complain("the feed does not read the exchange \"%s\", so the message arrives only if "
                       "the broker routes it on to one that the feed reads\n",
                       trial->exchange);
    struct buffer body = {0};
    bool has_event =
        read_body(&body, feed->max_message) && take_in(trial, feed, buffer_slice(&body));
    buffer_free(&body);
    return has_event;
}

static int run(const struct trial *trial)
{
    struct buffer error = {0};
    struct settings *settings = config_load(trial->path, &error);
    if (settings == NULL) {
        (void)fprintf(stderr, "%s\n", buffer_text(&error));
        buffer_free(&error);
        return EXIT_FAILURE;
    }
    bool has_event = try_feed(trial, settings);
    refcount_release(&settings->refcount);
    return has_event ? EXIT_SUCCESS : EXIT_FAILURE;
}

int try_command(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"feed", required_argument, NULL, 'f'},
        {"exchange", required_argument, NULL, 'e'},
        {"routing-key", required_argument, NULL, 'r'},
        {"header", required_argument, NULL, 'H'},
        {"property", required_argument, NULL, 'p'},
        {"content-type", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static const struct command_syntax syntax = {.name = "try",
                                                 .help = help,
                                                 .options = options,
                                                 .stray_advice = "the body comes on standard input",
                                                 .take_option = take_option,
                                                 .check = check};
    struct trial trial = {0};
    int status = command_line_parse(&syntax, &trial, argc, argv);
    if (status == GO_ON)
        status = run(&trial);
    free(trial.headers.items);
    return status;
}
