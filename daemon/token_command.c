/* `harecast token`: prints a token signed with the shared secret, for a first try. */
#include <assert.h>
#include <stdio.h>
#include <time.h>

#include "bridge/auth/jwk.h"
#include "bridge/auth/jwt.h"
#include "bridge/match/pattern.h"
#include "bridge/util/text.h"
#include "daemon/commands.h"
#include "daemon/config/config.h"
#include "daemon/config/file.h"
#include "daemon/config/table.h"

static const char help[] =
    "Usage: harecast token (-c FILE | --secret-file FILE) --sub USER [OPTION]...\n"
    "Prints a token signed with the shared secret (HS256).\n"
    "\n"
    "  -c, --config FILE       take the secret, issuer and audience from FILE's auth section\n"
    "      --secret-file FILE  take only the secret, from FILE\n"
    "      --sub USER          whom the token names\n"
    "      --ttl DURATION      how long it lasts, as in 90s, 15m or 2d (default: 1h)\n"
    "      --subscribe TOPIC   grant subscribing to FEED/PATTERN; may be repeated\n"
    "      --publish TOPIC     grant publishing to FEED/PATTERN; may be repeated\n"
    "      --claim NAME=TEXT   add a claim; the same NAME again makes it a list\n"
    "  -h, --help              print this help\n";

struct token_options {
    const char *config, *secret_file, *sub, *ttl;
    int64_t ttl_ms;
    json_t *claims;
};

static bool add_claim(json_t *claims, const char *argument, struct fault *fault)
{
    struct slice value = slice_of(argument);
    struct slice name;
    if (!slice_split(&value, '=', &name) || value.data == NULL || name.len == 0 ||
        !text_is_utf8(slice_of(argument)))
        return fault_set(fault, "--claim takes NAME=TEXT, as in --claim groups=ops");
    json_t *earlier = json_object_getn(claims, name.data, name.len);
    json_t *text = text_to_json(value);
    if (json_is_array(earlier))
        json_array_append_new(earlier, text);
    else
        json_object_setn_new(claims, name.data, name.len,
                             earlier != NULL ? json_pack("[Oo]", earlier, text) : text);
    return true;
}

static bool add_grant(json_t *claims, const char *action, const char *text, struct fault *fault)
{
    struct topic topic;
    if (!topic_parse(slice_of(text), &topic, &fault->why) ||
        !pattern_check(topic.pattern, &fault->why))
        return false;
    if (!json_is_object(json_object_get(claims, "harecast")))
        json_object_set_new(claims, "harecast", json_object());
    json_t *grants = json_object_get(claims, "harecast");
    if (json_object_get(grants, action) == NULL)
        json_object_set_new(grants, action, json_array());
    json_array_append_new(json_object_get(grants, action), text_to_json(slice_of(text)));
    return true;
}

static bool take_ttl(struct token_options *given, const char *text, struct fault *fault)
{
    static const struct setting ttl = {"ttl", &type_duration, .min = "1s", .max = "3650d"};
    struct fault cause;
    return type_duration.store(&ttl, text, &given->ttl_ms, &cause) ||
           fault_set(fault, "--ttl: %s", cause.why.message);
}

static bool take_option(void *context, int option, struct fault *fault)
{
    struct token_options *given = context;
    switch (option) {
    case 'c':
        return command_line_take_once(&given->config, "-c", fault);
    case 'f':
        return command_line_take_once(&given->secret_file, "--secret-file", fault);
    case 'u':
        return command_line_take_once(&given->sub, "--sub", fault) &&
               (json_object_set_new(given->claims, "sub", json_string(optarg)) == 0 ||
                fault_set(fault, "--sub must be UTF-8"));
    case 't':
        return command_line_take_once(&given->ttl, "--ttl", fault) &&
               take_ttl(given, optarg, fault);
    case 's':
        return add_grant(given->claims, "subscribe", optarg, fault);
    case 'p':
        return add_grant(given->claims, "publish", optarg, fault);
    default:
        assert(option == 'l');
        return add_claim(given->claims, optarg, fault);
    }
}

static bool check(void *context, struct fault *fault)
{
    const struct token_options *given = context;
    if ((given->config == NULL) == (given->secret_file == NULL))
        return fault_set(fault,
                         "say where the secret is, with either -c FILE or --secret-file FILE");
    if (json_string_length(json_object_get(given->claims, "sub")) == 0)
        return fault_set(fault, "say whom the token names, as in --sub alice");
    return true;
}

static bool print_token(const struct token_options *given, const struct auth_settings *auth,
                        struct fault *fault)
{
    if (auth->secret.len == 0)
        return fault_set(fault, "%s has no secret or secret_file in its auth section to sign with",
                         given->config);
    json_t *key = jwk_from_secret(auth->secret, &fault->why);
    if (key == NULL)
        return false;
    json_int_t now = time(NULL);
    json_t *standard = json_pack("{sIsIss*ss*}", "iat", now, "exp", now + given->ttl_ms / 1000,
                                 "iss", auth->issuer, "aud", auth->audience);
    json_object_update_missing(given->claims, standard);
    struct buffer token = {0};
    bool printed = jwt_sign(given->claims, key, &token) && puts(buffer_text(&token)) >= 0 &&
                   fflush(stdout) == 0;
    buffer_free(&token);
    json_decref(standard);
    json_decref(key);
    return printed || fault_set(fault, "the token could not be signed and written");
}

static bool run(const struct token_options *given, struct fault *fault)
{
    struct buffer text = {0};
    bool done;
    if (given->config != NULL) {
        struct settings *settings = config_load(given->config, &text);
        done = settings != NULL ? print_token(given, &settings->auth, fault)
                                : fault_set(fault, "%s", buffer_text(&text));
        if (settings != NULL)
            refcount_release(&settings->refcount);
    } else {
        done = file_read_secret(given->secret_file, &text, fault) &&
               print_token(given, &(struct auth_settings){.secret = buffer_slice(&text)}, fault);
    }
    buffer_free(&text);
    return done;
}

int token_command(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"secret-file", required_argument, NULL, 'f'},
        {"sub", required_argument, NULL, 'u'},
        {"ttl", required_argument, NULL, 't'},
        {"subscribe", required_argument, NULL, 's'},
        {"publish", required_argument, NULL, 'p'},
        {"claim", required_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static const struct command_syntax syntax = {.name = "token",
                                                 .help = help,
                                                 .options = options,
                                                 .take_option = take_option,
                                                 .check = check};
    struct token_options given = {.ttl_ms = 3600000, .claims = json_object()};
    struct fault fault;
    int status = command_line_parse(&syntax, &given, argc, argv);
    if (status == GO_ON)
        status = run(&given, &fault) ? EXIT_SUCCESS : command_line_fail(&syntax, &fault);
    json_decref(given.claims);
    return status;
}
