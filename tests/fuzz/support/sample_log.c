#include "tests/fuzz/support/sample_log.h"

struct binlog_maker sample_log(uint8_t mode)
{
    struct binlog_maker maker = maker_new(mode % FLAVOUR_COUNT);
    maker.has_checksums = mode & 2;
    struct gtid earlier = maker_gtid(maker.flavour, 0, 1, 1);
    gtid_set_add(maker.state, &earlier);
    maker_begin_file(&maker);
    maker_add_txn(&maker, maker_gtid(maker.flavour, 0, 1, 2), 20);
    maker_add_lone(&maker, EVENT_STOP, 0);
    maker_add_txn(&maker, maker_gtid(maker.flavour, 1, 2, 3), 0);
    maker_add_txn(&maker, maker_gtid(maker.flavour, 0, 2, 7), 0);
    return maker;
}
