#include "http/client/outbox.h"

#include "bridge/util/memory.h"

void outbox_init(struct outbox *outbox, struct client *client, const struct outbox_rule *rules)
{
    *outbox = (struct outbox){.client = client, .rules = rules};
    list_init(&outbox->waiting);
    list_init(&outbox->finished);
}

void outbox_remove(struct outbox_item *item)
{
    if (item->publishing != NULL)
        publish_abandon(item->publishing);
    if (item->reply != NULL)
        refcount_release(&item->reply->refcount);
    if (item->charged > 0)
        client_release(item->outbox->client, item->charged);
    item->outbox->counts[item->kind]--;
    list_remove(&item->link);
    requester_free(item->requester);
    free(item->failure);
    free(item);
}

static bool may_have_reply(const struct outbox_item *item, struct refusal *why)
{
    const struct client *client = item->outbox->client;
    return requester_may_have_reply(item->requester, client->worker, client->login, why);
}

void outbox_check_reply(struct outbox_item *item)
{
    struct refusal why;
    if (item->reply == NULL || may_have_reply(item, &why))
        return;
    refcount_release(&item->reply->refcount);
    item->reply = NULL;
    item->failure = refusal_copy(&why);
}

static void take_outcome(void *context, const struct refusal *why, struct entry *reply)
{
    struct outbox_item *item = context;
    struct outbox *outbox = item->outbox;
    item->publishing = NULL;
    if (outbox->rules[item->kind].answer != NULL) {
        struct refusal withheld;
        if (reply != NULL && !may_have_reply(item, &withheld))
            outbox->rules[item->kind].answer(item, &withheld, NULL);
        else
            outbox->rules[item->kind].answer(item, why, reply);
        outbox_remove(item);
        return;
    }
    struct refusal no_room;
    if (reply != NULL && client_hold(outbox->client, reply->size, &no_room)) {
        refcount_retain(&reply->refcount);
        item->reply = reply;
        item->charged += reply->size;
    } else if (reply != NULL || why != NULL) {
        item->failure = refusal_copy(reply != NULL ? &no_room : why);
    }
    list_append(&outbox->finished, &item->link);
    outbox->client->kind->wake(outbox->client);
}

struct outbox_item *outbox_add(struct outbox *outbox, const struct publish_spec *spec,
                               struct outbox_echo echo, struct refusal *why)
{
    struct client *client = outbox->client;
    enum outbox_kind kind = spec->reply_timeout_ms != 0 ? OUTBOX_REQUEST : OUTBOX_PUBLISH;
    const struct outbox_rule *rule = &outbox->rules[kind];
    size_t size =
        sizeof(struct outbox_item) + echo.id.len + echo.reply_to.len + echo.correlation_id.len;
    if (outbox->counts[kind] == rule->limit) {
        refusal_set(why, REFUSAL_TOO_MANY, "%u %s", rule->limit, rule->at_limit);
        return NULL;
    }
    if (rule->answer == NULL && !client_hold(client, size, why))
        return NULL;

    struct outbox_item *item = memory_zeroed(size);
    *item = (struct outbox_item){
        .outbox = outbox, .kind = kind, .charged = rule->answer == NULL ? size : 0};
    char *room = item->bytes;
    item->echo.id = publish_copy(&room, echo.id);
    item->echo.reply_to = publish_copy(&room, echo.reply_to);
    item->echo.correlation_id = publish_copy(&room, echo.correlation_id);
    list_init(&item->link);
    list_append(&outbox->waiting, &item->link);
    outbox->counts[kind]++;
    item->publishing =
        publish_start(client->worker, login_caller(client->login), spec, take_outcome, item, why);
    if (item->publishing == NULL) {
        outbox_remove(item);
        return NULL;
    }
    if (kind == OUTBOX_REQUEST)
        item->requester = requester_new(client->worker, client->login, spec->topic);
    return item;
}

void outbox_clear(struct outbox *outbox, const struct refusal *why)
{
    LIST_EACH (link, &outbox->finished)
        outbox_remove(CONTAINER_OF(link, struct outbox_item, link));
    LIST_EACH (link, &outbox->waiting) {
        struct outbox_item *item = CONTAINER_OF(link, struct outbox_item, link);
        if (why != NULL && outbox->rules[item->kind].answer != NULL)
            outbox->rules[item->kind].answer(item, why, NULL);
        outbox_remove(item);
    }
}
