/* The cursor over a statement's tokens, and the syntax errors that it collects on its way. */
#include "proxy/sql/execution.h"

#include "common/mem.h"

#include <errno.h>

#define WORD_MAX 64
#define SHOWN_MAX 40
#define DIGITS "0123456789"

const struct token *next_token(const struct statement *statement)
{
    return &statement->tokens.items[statement->at];
}

static void note_expected(struct statement *statement, size_t at, const char *what)
{
    if (at < statement->expected_at)
        return;
    if (at > statement->expected_at)
        statement->expected.len = 0;
    statement->expected_at = at;

    size_t length = strlen(what);
    for (const char *line = buf_text(&statement->expected); *line; line = strchr(line, '\n') + 1)
        if (strncmp(line, what, length) == 0 && line[length] == '\n')
            return;
    buf_printf(&statement->expected, "%s\n", what);
}

void error_set_syntax(struct statement *statement, struct error *err)
{
    if (statement->expected_at < statement->at || statement->expected.len == 0)
        note_expected(statement, statement->at, "something else");

    struct buf cause = {0};
    buf_put_text(&cause, "expected ");
    for (const char *line = buf_text(&statement->expected); *line;) {
        const char *next = strchr(line, '\n') + 1;
        buf_put(&cause, line, (size_t)(next - line) - 1);
        if (*next)
            buf_put_text(&cause, strchr(next, '\n')[1] ? ", " : " or ");
        line = next;
    }

    const struct token *found = &statement->tokens.items[statement->expected_at];
    if (found->kind == TOKEN_END)
        buf_put_text(&cause, ", but the statement ends");
    else if (found->kind == TOKEN_STRING)
        buf_put_text(&cause, ", but found a string");
    else if (found->kind == TOKEN_PARAMETER)
        buf_put_text(&cause, ", but found a parameter with no such value");
    else if (!found->is_secret)
        buf_printf(&cause, ", but found '%.*s'", (int)MIN(found->end - found->start, SHOWN_MAX),
                   statement->text + found->start);
    syntax_error(err, statement->text, found->start, "%s", buf_text(&cause));
    buf_free(&cause);
}

/* What follows the prefix, if that is the whole word or its part before an underscore. */
static const char *after_stem(const char *word, const char *stem)
{
    size_t length = strlen(stem);
    bool fits = strncasecmp(word, stem, length) == 0 && (!word[length] || word[length] == '_');
    return fits ? word + length : NULL;
}

static bool same_word(const char *a, const char *b)
{
    static const char *const spellings[][2] = {{"MASTER", "SOURCE"},
                                               {"SLAVE", "REPLICA"},
                                               {"SLAVES", "REPLICAS"},
                                               {"GET_MASTER", "GET_SOURCE"}};
    for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
        for (int side = 0; side < 2; side++) {
            const char *rest_a = after_stem(a, spellings[i][side]);
            const char *rest_b = after_stem(b, spellings[i][!side]);
            if (rest_a && rest_b)
                return strcasecmp(rest_a, rest_b) == 0;
        }
    }
    return strcasecmp(a, b) == 0;
}

static bool is_word(const struct token *token, const char *word)
{
    return token->kind == TOKEN_WORD && same_word(token->text, word);
}

/* The tokens that one of the choices "A|B", which end at a space or a bracket, takes at `at`. */
static size_t match_choice(struct statement *statement, size_t at, const char *choices)
{
    const struct token *token = &statement->tokens.items[at];
    do {
        char word[WORD_MAX];
        size_t length = strcspn(choices, "|] ");
        text_copy(word, MIN(length + 1, sizeof word), choices);
        if (is_word(token, word))
            return 1;
        if (is_word(token, "REPLICATION") && is_word(token + 1, "SOURCE") &&
            same_word(word, "MASTER"))
            return 2;
        note_expected(statement, at, word);
        choices += length;
    } while (*choices++ == '|');
    return 0;
}

size_t match_words(struct statement *statement, const char *words)
{
    size_t at = statement->at;
    while (*words) {
        bool is_optional = *words == '[';
        size_t taken = match_choice(statement, at, words + is_optional);
        if (!taken && !is_optional)
            return 0;
        at += taken;
        words += strcspn(words, " ");
        words += *words == ' ';
    }
    return at - statement->at;
}

bool accept_words(struct statement *statement, const char *words)
{
    size_t taken = match_words(statement, words);
    statement->at += taken;
    return taken > 0;
}

bool skip_token(struct statement *statement, const char *word_or_symbol)
{
    const struct token *token = next_token(statement);
    bool fits = (token->kind == TOKEN_WORD || token->kind == TOKEN_SYMBOL) &&
                strcasecmp(token->text, word_or_symbol) == 0;
    statement->at += fits;
    return fits;
}

bool accept_symbol(struct statement *statement, const char *symbol)
{
    if (skip_token(statement, symbol))
        return true;
    char *quoted = xasprintf("'%s'", symbol);
    note_expected(statement, statement->at, quoted);
    free(quoted);
    return false;
}

/*
 * A parameter stands for a string or a number, and never for a word. Many drivers send each value
 * as text, so its characters decide and not its type.
 */
static const char *parameter_as(const struct statement *statement, const struct token *token,
                                enum token_kind kind)
{
    const char *text = token->bound.text;
    if (!text)
        return statement->is_only_described && kind == TOKEN_INTEGER ? "0" : NULL;
    if (kind == TOKEN_STRING)
        return text;
    const char *rest = text + strspn(text, DIGITS);
    if (rest == text || (kind != TOKEN_INTEGER && kind != TOKEN_REAL))
        return NULL;
    if (kind == TOKEN_REAL && *rest == '.')
        rest += 1 + strspn(rest + 1, DIGITS);
    return *rest ? NULL : text;
}

const char *accept_token(struct statement *statement, enum token_kind kind, const char *what)
{
    const struct token *token = next_token(statement);
    const char *text = token->kind == kind ? token->text : NULL;
    if (!text && token->kind == TOKEN_PARAMETER)
        text = parameter_as(statement, token, kind);
    if (text)
        statement->at += kind != TOKEN_END;
    else
        note_expected(statement, statement->at, what);
    return text;
}

static bool accept_text(struct statement *statement, enum token_kind kind, const char *what,
                        const char **text)
{
    const char *taken = accept_token(statement, kind, what);
    if (taken)
        *text = taken;
    return taken;
}

bool accept_string(struct statement *statement, const char *what, const char **text)
{
    return accept_text(statement, TOKEN_STRING, what, text);
}

bool accept_name(struct statement *statement, const char *what, const char **name)
{
    return accept_text(statement, TOKEN_WORD, what, name) ||
           accept_text(statement, TOKEN_QUOTED_NAME, what, name);
}

bool accept_uint(struct statement *statement, const char *what, uint64_t *number)
{
    const char *digits = accept_token(statement, TOKEN_INTEGER, what);
    if (!digits)
        return false;
    errno = 0;
    uint64_t parsed = strtoull(digits, NULL, 10);
    if (errno == ERANGE) {
        note_expected(statement, --statement->at, "a number below 2^64");
        return false;
    }
    *number = parsed;
    return true;
}

bool accept_real(struct statement *statement, const char *what, double *number)
{
    const char *digits;
    if (!accept_text(statement, TOKEN_INTEGER, what, &digits) &&
        !accept_text(statement, TOKEN_REAL, what, &digits))
        return false;
    *number = strtod(digits, NULL);
    return true;
}

bool expect_words(struct statement *statement, const char *words, struct error *err)
{
    return accept_words(statement, words) || fail_syntax(statement, err);
}

bool expect_symbol(struct statement *statement, const char *symbol, struct error *err)
{
    return accept_symbol(statement, symbol) || fail_syntax(statement, err);
}

bool expect_string(struct statement *statement, const char *what, const char **text,
                   struct error *err)
{
    return accept_string(statement, what, text) || fail_syntax(statement, err);
}

bool expect_name(struct statement *statement, const char *what, const char **name,
                 struct error *err)
{
    return accept_name(statement, what, name) || fail_syntax(statement, err);
}

bool expect_uint(struct statement *statement, const char *what, uint64_t *number, struct error *err)
{
    return accept_uint(statement, what, number) || fail_syntax(statement, err);
}

bool expect_end(struct statement *statement, struct error *err)
{
    return accept_token(statement, TOKEN_END, "the end") || fail_syntax(statement, err);
}
