#include "s3/summary.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void summary_begin(struct summary *summary) {
    memset(summary, 0, sizeof *summary);
}

bool summary_has_more(const struct summary *summary) {
    return summary->truncated[0] ? strcmp(summary->truncated, "false") : summary->token[0];
}

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static inline bool is_named(const struct summary *summary, const char *name) {
    return summary->name_length == strlen(name) && !memcmp(summary->name, name, strlen(name));
}

/* Returns the character for the text after an ampersand, or 0. A token is ASCII. */
static char entity_at(const char *text) {
    static const char *const names[] = {"amp;", "lt;", "gt;", "quot;", "apos;"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!strncmp(text, names[i], strlen(names[i])))
            return "&<>\"'"[i];
    if (*text++ != '#')
        return 0;
    char *end;
    unsigned long number = *text == 'x' ? strtoul(text + 1, &end, 16) : strtoul(text, &end, 10);
    return (char)(*end == ';' && number < 128 ? number : 0);
}

static bool decode_entities(char *text) {
    char *out = text;
    for (; *text; text++, out++) {
        if (*text != '&') {
            *out = *text;
            continue;
        }
        char meant = entity_at(text + 1);
        if (!meant)
            return false;
        text = strchr(text, ';');
        *out = meant;
    }
    *out = '\0';
    return true;
}

static void keep_in(struct summary *summary, char *field, size_t capacity) {
    summary->field = field;
    summary->field_capacity = capacity - 1;
    summary->field_length = 0;
    *field = '\0';
}

static void keep_text(struct summary *summary, const char *text, size_t length) {
    for (; length && !summary->field_length && is_space(*text); length--)
        text++;
    size_t kept = MIN(length, summary->field_capacity - summary->field_length);
    summary->malformed |= kept < length && summary->field == summary->token;
    memcpy(summary->field + summary->field_length, text, kept);
    summary->field[summary->field_length += kept] = '\0';
}

static void end_field(struct summary *summary) {
    while (summary->field_length && is_space(summary->field[summary->field_length - 1]))
        summary->field[--summary->field_length] = '\0';
    if (summary->field == summary->token && !decode_entities(summary->token))
        summary->malformed = true;
    summary->field = NULL;
}

static void open_element(struct summary *summary) {
    unsigned depth = ++summary->depth;
    bool explains = summary->is_error ? depth == 2 : summary->in_error && depth == 3;
    if (depth == 1) {
        summary->is_error = is_named(summary, "Error");
        summary->is_delete_result = is_named(summary, "DeleteResult");
    } else if (explains && !summary->refused) {
        if (is_named(summary, "Code"))
            keep_in(summary, summary->code, sizeof summary->code);
        else if (is_named(summary, "Message"))
            keep_in(summary, summary->message, sizeof summary->message);
    } else if (depth == 2) {
        summary->keys += is_named(summary, "Contents");
        summary->in_error = is_named(summary, "Error");
        if (is_named(summary, "IsTruncated"))
            keep_in(summary, summary->truncated, sizeof summary->truncated);
        else if (is_named(summary, "NextContinuationToken"))
            keep_in(summary, summary->token, sizeof summary->token);
    }
}

static void close_element(struct summary *summary) {
    if (!summary->depth) {
        summary->malformed = true;
        return;
    }
    summary->complete = !--summary->depth;
    if (summary->depth != 1 || !summary->in_error)
        return;
    summary->in_error = false;
    if (summary->refused || strcmp(summary->code, "NoSuchKey")) {
        summary->refused++;
    } else {
        summary->missing++;
        summary->code[0] = summary->message[0] = '\0';
    }
}

static void end_tag(struct summary *summary) {
    summary->state = IN_TEXT;
    if (summary->field)
        end_field(summary);
    if (!summary->closes)
        open_element(summary);
    if (summary->closes || summary->recent[0] == '/') {
        summary->field = NULL;
        close_element(summary);
    }
}

static void read_name(struct summary *summary, char c) {
    if (c == ':') /* a namespace's prefix */
        summary->name_length = 0;
    else if (summary->name_length < sizeof summary->name)
        summary->name[summary->name_length++] = c;
}

/* A comment ends in -->, a CDATA section in ]]>, and any other remark at the first >. */
static void read_remark(struct summary *summary, char c) {
    char mark = summary->remark_mark;
    if (!mark) {
        summary->remark_mark = (char)(c == '-' ? '-' : c == '[' ? ']' : '>');
        summary->malformed |= c == '[' && summary->field == summary->token;
    } else if (c == '>' &&
               (mark == '>' || (summary->recent[0] == mark && summary->recent[1] == mark))) {
        summary->state = IN_TEXT;
    }
}

static inline void read_markup(struct summary *summary, char c) {
    if (summary->state == AT_TAG) {
        summary->state = c == '!' || c == '?' ? IN_REMARK : IN_NAME;
        summary->closes = c == '/';
        summary->name_length = 0;
        summary->remark_mark = '\0';
        if (!summary->closes)
            read_name(summary, c);
    } else if (summary->state == IN_REMARK) {
        read_remark(summary, c);
    } else if (summary->state == IN_QUOTES) {
        summary->state = c == summary->quote ? IN_TAG : IN_QUOTES;
    } else if (c == '>') {
        end_tag(summary);
    } else if (summary->state == IN_NAME && !is_space(c) && c != '/') {
        read_name(summary, c);
    } else {
        summary->state = c == '"' || c == '\'' ? IN_QUOTES : IN_TAG;
        summary->quote = c;
    }
    summary->recent[1] = summary->recent[0];
    summary->recent[0] = c;
}

void summary_read(struct summary *summary, const char *bytes, size_t length) {
    const char *end = bytes + length;
    while (bytes < end && !summary->complete && !summary->malformed) {
        if (summary->state != IN_TEXT) {
            read_markup(summary, *bytes++);
            continue;
        }
        const char *tag = *bytes == '<' ? bytes : memchr(bytes, '<', (size_t)(end - bytes));
        if (summary->field)
            keep_text(summary, bytes, (size_t)((tag ?: end) - bytes));
        if (!tag)
            return;
        summary->state = AT_TAG;
        bytes = tag + 1;
    }
}
