/* The files of the status page. */
#pragma once

struct asset {
    const char *path, *content_type;
    const char *start, *end;
};

/* NULL if the URL's path names none. */
const struct asset *asset_find(const char *path);
