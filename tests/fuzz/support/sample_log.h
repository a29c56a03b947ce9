#pragma once

#include "tests/unit/support/binlog_maker.h"

/*
 * A short file with an opening set, transactions and a lone event. The mode's lowest bit is the
 * flavour and the next one turns checksums on, without which a fuzzer gets much further.
 */
#define SAMPLE_MODES 4
struct binlog_maker sample_log(uint8_t mode);
