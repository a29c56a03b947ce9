/* Has the assembler copy each file of page/ into the program, so that no build step is needed. */
#include "proxy/web/assets.h"

#include "common/compiler.h"

#include <string.h>

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"

#define EACH_FILE(X)              \
    X(index, html, HTML)          \
    X(page, css, CSS)             \
    X(icon, svg, "image/svg+xml") \
    X(api, js, SCRIPT)            \
    X(charts, js, SCRIPT)         \
    X(dom, js, SCRIPT)            \
    X(format, js, SCRIPT)         \
    X(history, js, SCRIPT)        \
    X(listings, js, SCRIPT)       \
    X(main, js, SCRIPT)           \
    X(search, js, SCRIPT)         \
    X(topology, js, SCRIPT)       \
    X(verdict, js, SCRIPT)

/* The symbols are global, since the link-time optimiser may part them from their use. */
#define EMBED(name, extension, type)                                                 \
    __asm__(".pushsection .rodata\n"                                                 \
            ".global asset_" #name ", asset_" #name "_end\n"                         \
            "asset_" #name ": .incbin \"proxy/web/page/" #name "." #extension "\"\n" \
            "asset_" #name "_end:\n"                                                 \
            ".popsection");                                                          \
    extern const char asset_##name[], asset_##name##_end[];
#define DESCRIBE(name, extension, type) \
    {"/" #name "." #extension, type, asset_##name, asset_##name##_end},

EACH_FILE(EMBED)
static const struct asset assets[] = {EACH_FILE(DESCRIBE)};

const struct asset *asset_find(const char *path)
{
    const char *wanted = strcmp(path, "/") == 0 ? "/index.html" : path;
    for (size_t i = 0; i < ARRAY_LEN(assets); i++) {
        if (strcmp(wanted, assets[i].path) == 0)
            return &assets[i];
    }
    return NULL;
}
