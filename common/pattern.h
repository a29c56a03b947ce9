/* Patterns for names, as in "shop.*". A star stands for any text, and a backslash escapes. */
#pragma once

#include <stdbool.h>

bool pattern_matches(const char *pattern, const char *text);
