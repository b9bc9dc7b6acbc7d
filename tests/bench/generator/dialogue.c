/* Plays a protocol's script for one reader, then polls or stays silent. */
#include "tests/bench/generator/dialogue.h"

#include "tests/bench/generator/support.h"

#include <stdio.h>
#include <string.h>

enum {
    REQUEST_ROOM = 16000,
    FRAME_HEADER_ROOM = 8,
    TEXT_FRAME = 0x81,
    PONG_FRAME = 0x8a,
};

void dialogue_protocol(struct protocol *protocol, const json_t *settings)
{
    *protocol = (struct protocol){.script = json_object_get(settings, "script"),
                                  .again = support_text(settings, "again"),
                                  .cue = support_text(settings, "cue")};
    protocol->script_size = json_array_size(protocol->script);
    for (size_t i = 0; i < DIALOGUE_CAPTURES; i++) {
        const json_t *capture = json_array_get(json_object_get(settings, "captures"), i);
        protocol->captures[i] = (struct capture){
            support_text(capture, "after"), support_text(capture, "before"),
            support_text(capture, "initial"), json_is_true(json_object_get(capture, "head"))};
    }
}

/* The masking key is zero, which leaves the data as it is. */
static bool send_frame(struct link *link, int first_byte, const char *data, size_t size)
{
    unsigned char frame[FRAME_HEADER_ROOM + REQUEST_ROOM];
    size_t header_size = size < 126 ? 6 : 8;
    memset(frame, 0, header_size);
    frame[0] = first_byte;
    frame[1] = 0x80 | (size < 126 ? size : 126);
    if (size >= 126) {
        frame[2] = size >> 8;
        frame[3] = size & 0xff;
    }
    memcpy(frame + header_size, data, size);
    return link_send(link, (char *)frame, header_size + size);
}

static bool say(struct dialogue *dialogue, const char *pattern)
{
    char text[REQUEST_ROOM];
    char body_size[24] = "0";
    const char *values[] = {dialogue->captured[0], dialogue->captured[1], dialogue->value,
                            body_size};
    const char *blank = strstr(pattern, "\r\n\r\n");
    if (blank != NULL && blank[4] != '\0')
        snprintf(body_size, sizeof body_size, "%zu",
                 support_expand(text, sizeof text, blank + 4, "abvn", values));
    size_t size = support_expand(text, sizeof text, pattern, "abvn", values);
    /* The driver writes STOMP's closing NUL as \1, which a C string can hold. */
    if (size > 0 && text[size - 1] == '\1')
        text[size - 1] = '\0';
    return dialogue->websocket ? send_frame(dialogue->link, TEXT_FRAME, text, size)
                               : link_send(dialogue->link, text, size);
}

static const char *script_text(const struct dialogue *dialogue, const char *name)
{
    return support_text(json_array_get(dialogue->protocol->script, dialogue->line), name);
}

static bool say_next(struct dialogue *dialogue)
{
    dialogue->tail_size = 0;
    if (!dialogue_ready(dialogue))
        return say(dialogue, script_text(dialogue, "send"));
    if (dialogue->protocol->again == NULL)
        return true;
    dialogue->repeats++;
    return say(dialogue, dialogue->protocol->again);
}

bool dialogue_start(struct dialogue *dialogue)
{
    for (size_t i = 0; i < DIALOGUE_CAPTURES; i++) {
        const char *initial = dialogue->protocol->captures[i].initial;
        snprintf(dialogue->captured[i], DIALOGUE_CAPTURE_SIZE, "%s", initial ? initial : "");
    }
    return say_next(dialogue);
}

static const char *find(const char *data, size_t size, const char *text)
{
    return memmem(data, size, text, strlen(text));
}

static void take_captures(struct dialogue *dialogue, bool head, const char *data, size_t size)
{
    for (size_t i = 0; i < DIALOGUE_CAPTURES; i++) {
        const struct capture *capture = &dialogue->protocol->captures[i];
        const char *start =
            capture->after && capture->head == head ? find(data, size, capture->after) : NULL;
        if (start == NULL)
            continue;
        start += strlen(capture->after);
        const char *end = find(start, data + size - start, capture->before);
        if (end == NULL || end - start >= DIALOGUE_CAPTURE_SIZE)
            support_fail("what follows %s is too long to capture", capture->after);
        memcpy(dialogue->captured[i], start, end - start);
        dialogue->captured[i][end - start] = '\0';
    }
}

static void keep_tail(struct dialogue *dialogue, const char *data, size_t size)
{
    size_t fresh = size < DIALOGUE_TAIL_SIZE ? size : DIALOGUE_TAIL_SIZE;
    size_t kept = DIALOGUE_TAIL_SIZE - fresh;
    if (kept > dialogue->tail_size)
        kept = dialogue->tail_size;
    memmove(dialogue->tail, dialogue->tail + dialogue->tail_size - kept, kept);
    memcpy(dialogue->tail + kept, data + size - fresh, fresh);
    dialogue->tail_size = kept + fresh;
}

static bool hear_head(struct dialogue *dialogue, const struct piece *piece)
{
    dialogue->websocket = memcmp(piece->data, "HTTP/1.1 101", 12) == 0;
    take_captures(dialogue, true, piece->data, piece->size);
    if (dialogue_ready(dialogue) || *script_text(dialogue, "until") != '\0')
        return true;
    dialogue->line++;
    return say_next(dialogue);
}

static bool hear_data(struct dialogue *dialogue, const struct piece *piece)
{
    const struct protocol *protocol = dialogue->protocol;
    bool ready = dialogue_ready(dialogue);
    if (ready && protocol->again == NULL)
        return true;
    keep_tail(dialogue, piece->data, piece->size);
    if (protocol->again != NULL && !piece->last)
        return true;
    take_captures(dialogue, false, dialogue->tail, dialogue->tail_size);
    const char *awaited = ready ? protocol->cue : script_text(dialogue, "until");
    if (awaited != NULL && find(dialogue->tail, dialogue->tail_size, awaited) == NULL) {
        if (ready)
            dialogue->tail_size = 0;
        return true;
    }
    dialogue->line += !ready;
    return say_next(dialogue);
}

bool dialogue_hear(struct dialogue *dialogue, const struct piece *piece)
{
    if (piece->kind == PIECE_DATA)
        return hear_data(dialogue, piece);
    if (piece->kind == PIECE_HEAD)
        return hear_head(dialogue, piece);
    return piece->size < 126 && send_frame(dialogue->link, PONG_FRAME, piece->data, piece->size);
}
