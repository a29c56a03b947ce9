/* A list of texts. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct texts {
    char **items;
    size_t count;
};

/* Takes the text. */
void texts_add(struct texts *texts, char *text);
bool texts_equal(const struct texts *a, const struct texts *b);
void texts_free(struct texts *texts);
