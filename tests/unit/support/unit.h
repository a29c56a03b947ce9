/* cmocka, after the headers that it needs. In a test, `fail` is cmocka's. */
#pragma once

#include "common/error.h"
#undef fail

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
