/* Matches a name against a pattern, without recursion. */
#include "common/pattern.h"

#include <string.h>

bool pattern_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *star_took_until = NULL;
    while (*text) {
        const char *plain = pattern + (*pattern == '\\' && pattern[1]);
        if (*pattern == '*') {
            after_star = ++pattern;
            star_took_until = text;
        } else if (*plain == *text) {
            pattern = plain + 1;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++star_took_until;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}
