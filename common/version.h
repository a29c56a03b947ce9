#pragma once

#define BINRELAY_VERSION "0.1.0"
