/*
 * Copies binlog events with higher GTID numbers, far faster than a server could write them anew.
 *
 *     shift_gtids SHIFT OFFSET SIZE < events > events
 *
 * Copies SIZE bytes of whole, checksummed events, which are to lie at OFFSET in their new file.
 */
#include <libdeflate.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/bytes.h"

enum {
    TYPE_AT = 4,
    SIZE_AT = 9,
    END_AT = 13,
    HEADER_SIZE = 19,
    CHECKSUM_SIZE = 4,
    MYSQL_GTID = 33,
    MYSQL_NUMBER_AT = HEADER_SIZE + 1 + 16, /* after the flags and the uuid */
    MARIADB_GTID = 162,
    MARIADB_NUMBER_AT = HEADER_SIZE,
    LARGEST_EVENT = 1 << 20,
};

static uint32_t read_event(uint8_t *event)
{
    if (fread(event, HEADER_SIZE, 1, stdin) != 1)
        return 0;
    uint32_t size = load_u32(event + SIZE_AT);
    if (size < HEADER_SIZE + CHECKSUM_SIZE || size > LARGEST_EVENT)
        return 0;
    return fread(event + HEADER_SIZE, size - HEADER_SIZE, 1, stdin) == 1 ? size : 0;
}

int main(int argc, char **argv)
{
    static uint8_t event[LARGEST_EVENT];
    static char input[1 << 18], output[1 << 18];
    if (argc != 4) {
        fputs("usage: shift_gtids SHIFT OFFSET SIZE\n", stderr);
        return 2;
    }
    uint64_t shift = strtoull(argv[1], NULL, 10), offset = strtoull(argv[2], NULL, 10);
    uint64_t end = offset + strtoull(argv[3], NULL, 10);
    setvbuf(stdin, input, _IOFBF, sizeof input);
    setvbuf(stdout, output, _IOFBF, sizeof output);

    for (uint32_t size; offset < end && (size = read_event(event)) > 0;) {
        uint8_t type = event[TYPE_AT];
        if (type == MYSQL_GTID || type == MARIADB_GTID) {
            uint8_t *number = event + (type == MYSQL_GTID ? MYSQL_NUMBER_AT : MARIADB_NUMBER_AT);
            save_u64(number, load_u64(number) + shift);
        }
        offset += size;
        save_u32(event + END_AT, (uint32_t)offset);
        save_u32(event + size - CHECKSUM_SIZE, libdeflate_crc32(0, event, size - CHECKSUM_SIZE));
        fwrite(event, size, 1, stdout);
    }
    if (offset == end && fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    fputs("shift_gtids: the input is not whole events, or the output cannot be written\n", stderr);
    return 1;
}
