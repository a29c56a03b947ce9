#pragma once

#define BINRELAY_VERSION "0.2.0"
