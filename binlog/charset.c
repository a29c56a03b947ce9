/* Maps the servers' character sets to iconv's. */
#include "binlog/charset.h"

#include "common/utf8.h"

#include <iconv.h>
#include <mysql.h>
#include <string.h>
#include <uchar.h>

static const struct charset charsets[] = {
    {"binary", NULL, false},         {"armscii8", "ARMSCII-8", true},
    {"ascii", "ASCII", true},        {"big5", "BIG5", true},
    {"cp1250", "CP1250", true},      {"cp1251", "CP1251", true},
    {"cp1256", "CP1256", true},      {"cp1257", "CP1257", true},
    {"cp850", "CP850", true},        {"cp852", "CP852", true},
    {"cp866", "CP866", true},        {"cp932", "CP932", true},
    {"dec8", "DEC-MCS", true},       {"eucjpms", "EUC-JP-MS", true},
    {"euckr", "CP949", true},        {"gb18030", "GB18030", true},
    {"gb2312", "GB2312", true},      {"gbk", "GBK", true},
    {"geostd8", NULL, true},         {"greek", "ISO-8859-7", true},
    {"hebrew", "ISO-8859-8", true},  {"hp8", "HP-ROMAN8", true},
    {"keybcs2", NULL, true},         {"koi8r", "KOI8-R", true},
    {"koi8u", "KOI8-U", true},       {"latin1", "CP1252", true},
    {"latin2", "ISO-8859-2", true},  {"latin5", "ISO-8859-9", true},
    {"latin7", "ISO-8859-13", true}, {"macce", "MAC-CENTRALEUROPE", true},
    {"macroman", "MACINTOSH", true}, {"sjis", "CP932", true},
    {"swe7", NULL, false},           {"tis620", "TIS-620", true},
    {"ucs2", "UCS-2BE", false},      {"ujis", "EUC-JP", true},
    {"utf16", "UTF-16BE", false},    {"utf16le", "UTF-16LE", false},
    {"utf32", "UTF-32BE", false},    {"utf8", "UTF-8", true},
    {"utf8mb3", "UTF-8", true},      {"utf8mb4", "UTF-8", true},
};

const struct charset *charset_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(charsets); i++) {
        if (strcmp(charsets[i].name, name) == 0)
            return &charsets[i];
    }
    return NULL;
}

bool charset_is_binary(const struct charset *charset)
{
    return charset == &charsets[0];
}

/* Connector/C knows the older collations. The newer ones come in ranges, which it lacks in part. */
const struct charset *charset_of_collation(uint64_t id)
{
    static const struct {
        uint64_t first, last;
        const char *name;
    } ranges[] = {{255, 323, "utf8mb4"}, {2048, 2303, "utf8mb3"}, {2304, 2559, "utf8mb4"},
                  {2560, 2815, "ucs2"},  {2816, 3071, "utf16"},   {3072, 3327, "utf32"}};
    for (size_t i = 0; i < ARRAY_LEN(ranges); i++) {
        if (id >= ranges[i].first && id <= ranges[i].last)
            return charset_named(ranges[i].name);
    }
    const MARIADB_CHARSET_INFO *known =
        id <= UINT16_MAX ? mariadb_get_charset_by_nr((unsigned)id) : NULL;
    return known ? charset_named(known->csname) : NULL;
}

static bool is_ascii(struct reader text)
{
    uint8_t all = 0;
    for (size_t i = 0; i < text.left; i++)
        all |= text.at[i];
    return all < 0x80;
}

/* The first and last of each range of characters that iconv gives where a server has another. */
static const char32_t *disputed_ranges(const struct charset *charset)
{
    static const struct {
        const char *name;
        const char32_t *ranges;
    } disputes[] = {
        {"armscii8", U"\u055a\u055a\u0587\u058a"},
        {"big5", U"\u00af\u00af\u02cd\u02cd\u2022\u2027\u2215\u2215\u2295\u2299\ue000\uf8ff"
                 U"\ufe51\ufe68\uff0f\uff0f\uff3c\uff3c\uff5e\uff5e\uffe0\uffe5"},
        {"cp866", U"\u00a4\u00a4\u2116\u2116"},
        {"gb18030", U"\u9fb4\u9fbb\ufe10\ufe19\U00020087\U000241fe"},
        {"greek", U"\u2018\u2019"},
        {"hebrew", U"\u00af\u00af"},
        {"koi8u", U"\u2219\u2219"},
        {"macroman", U"\u0394\u0394\ue01e\ue01e"},
        {"sjis", U"\u2225\u2225\uff0d\uff0d\uff3c\uff3c\uff5e\uff5e\uffe0\uffe2"},
    };
    for (size_t i = 0; i < ARRAY_LEN(disputes); i++) {
        if (strcmp(disputes[i].name, charset->name) == 0)
            return disputes[i].ranges;
    }
    return U"";
}

/* iconv also lets through what lies beyond Unicode. */
static bool is_certain(const char32_t *disputed, const char *text, const char *end)
{
    uint32_t character;
    for (size_t length; text < end; text += length) {
        if (!(length = utf8_decode(text, &character)))
            return false;
        for (const char32_t *range = disputed; *range; range += 2) {
            if (character >= range[0] && character <= range[1])
                return false;
        }
    }
    return true;
}

static bool convert(const struct charset *charset, struct reader text, struct buf *out)
{
    iconv_t converter = iconv_open("UTF-8", charset->encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t room = 4 * text.left; /* no character has more bytes in UTF-8 */
    char *from = (char *)text.at, *start = (char *)buf_reserve(out, room), *to = start;
    bool ok = iconv(converter, &from, &text.left, &to, &room) == 0 &&
              is_certain(disputed_ranges(charset), start, to);
    iconv_close(converter);
    out->len += ok ? (size_t)(to - start) : 0;
    return ok;
}

bool charset_to_utf8(const struct charset *charset, struct reader text, struct buf *out)
{
    bool may_be_ascii =
        charset ? charset->extends_ascii : !text.left || !memchr(text.at, '\0', text.left);
    if (may_be_ascii && is_ascii(text)) {
        buf_put(out, text.at, text.left);
        return true;
    }
    return charset && charset->encoding && convert(charset, text, out);
}
