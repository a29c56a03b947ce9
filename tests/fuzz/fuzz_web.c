/* A URL of the API, and an Authorization header. A URL's text must never enter the statement. */
#include "common/mem.h"
#include "proxy/web/gate.h"
#include "proxy/web/route.h"
#include "tests/fuzz/support/fuzz.h"

#include <netinet/in.h>
#include <string.h>

enum { AS_URL, AS_LOGIN };

static struct user user = {.name = "a", .password.text = "a long password"};

void fuzz_prepare(void)
{
    password_compute_hashes(&user.password);
    fuzz_seed_text(AS_URL, "/api/v1/changes?in=0-1-5&since=1h&tables=a.%2A&key=1&key=2&limit=5");
    fuzz_seed_text(AS_URL, "/api/v1/diffs/12/rows?offset=3");
    fuzz_seed_text(AS_LOGIN, "Basic YTpiYw==");
}

static void try_url(char *path)
{
    char *query = strchr(path, '?');
    if (query)
        *query++ = '\0';
    struct api_route route = {0};
    struct error err;
    if (route_parse(&route, path, query, &err)) {
        const char *text = buf_text(&route.statement);
        size_t marks = 0;
        for (const char *at = text; *at; at++)
            marks += *at == '?';
        assert(strncmp(text, "SHOW ", 5) == 0 && !strpbrk(text, "'\"`;#/-@"));
        assert(marks == route.value_count);
    }
    route_free(&route);
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    char *text = xstrndup((const char *)bytes, size);
    struct config config = {.users = {&user, 1}};
    struct sockaddr_in peer = {.sin_family = AF_INET};
    if (mode % 2 == AS_URL)
        try_url(text);
    else
        assert(!gate_user(&config, text, (const struct sockaddr *)&peer));
    free(text);
}
