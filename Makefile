# make           build/binrelay, optimised; `make LTO=` links faster
# make demo      a private primary, the relay and replicas; KEEP=1 leaves them up
# make check     the unit tests and a core of the integration tests on MariaDB
# make test      unit and integration tests; PYTEST_ARGS='-k mirror' selects
# make torture   the long fault-injection runs
# make lint      format, static analysis and the layout of the folders
# make bench     figures beside their baselines; ONLY=name selects, SIZE=32M is a quick trial
# make packages  installs the Debian packages that `make` needs; the six above do so themselves

BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
# The tests use the first; the others are for the tests of other versions.
MYSQL_VERSIONS := 8.4.2 8.0.33 9.6.0 5.7.20
# The release whose MariaDB and libraries this machine lacks.
OTHER_DEBIAN = $(if $(shell grep -s '^13' /etc/debian_version),12,13)
OTHER_HOME = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/binrelay/debian-$(OTHER_DEBIAN)

# A folder may include only those to its right.
LAYERS := proxy diff changes index store config binlog common
LIBRARIES := libevent_core libevent_extra libmariadb lmdb yaml-0.1 openssl libdeflate zlib jansson \
	libzstd libcurl expat libevent_openssl
files = $(sort $(shell find $(wildcard $1) -name '$2'))
SOURCES := $(call files,$(LAYERS),*.c)

CFLAGS ?= -O2 -g
LTO ?= -flto=auto
PKG_CONFIG ?= pkg-config
# Empty for a user, whose newer compiler may have new warnings. Tests and lint always fail on one.
WERROR ?=
PROJECT_CPPFLAGS = -I. -D_GNU_SOURCE $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
PROJECT_CFLAGS := -std=c11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
LDLIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lm

# Goals that install packages go on in a second make, which then finds the libraries.
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: all packages other-debian demo check test test-unit test-orchestrator torture bench lint \
	lint-checks lint-format lint-layout lint-headers lint-python lint-js clean always
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/binrelay

packages:
	@scripts/install-packages build

clean:
	$(RM) -r $(BUILD)

# The release build

# The warnings of the link-time optimiser are about paths that inlining across files makes up, and
# come and go with unrelated changes.
LINK = $(CC) -pthread -w $(CFLAGS) $(LTO) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/binrelay: $(SOURCES:%.c=$(BUILD)/obj/%.o)
	$(LINK)

$(BUILD)/obj/%.o: %.c $(BUILD)/obj/flags
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(WERROR) $(CFLAGS) $(LTO) -MMD -MP -c -o $@ $<

# Rewritten only when the flags change, so that a binary never mixes two kinds of object.
$(BUILD)/obj/flags: always
	@mkdir -p $(@D)
	@flags='$(CPPFLAGS) $(CFLAGS) $(LTO)'; echo "$$flags" | cmp -s - $@ || echo "$$flags" > $@

# The build with AddressSanitizer and UndefinedBehaviorSanitizer, which the tests run

$(BUILD)/binrelay-san: $(SOURCES:%.c=$(BUILD)/san/%.o)
	$(CC) $(PROJECT_CFLAGS) $(SANITIZE) -o $@ $^ $(LDLIBS)

$(BUILD)/san/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CPPFLAGS) $(PROJECT_CFLAGS) -Werror $(SANITIZE) -MMD -MP -c -o $@ $<

$(BUILD)/san/libbinrelay.a: $(filter-out %/proxy/main.o,$(SOURCES:%.c=$(BUILD)/san/%.o))
	$(RM) $@ && $(AR) rcs $@ $^

# The build with the other Debian release's compiler and libraries, for the TLS and login tests

other-debian:
	@scripts/unpack-debian $(OTHER_DEBIAN)
	@test ! -x $(OTHER_HOME)/bin/cc || $(MAKE) $(PARALLEL) BUILD=$(BUILD)/other-debian \
		CC=$(OTHER_HOME)/bin/cc PKG_CONFIG=$(OTHER_HOME)/bin/pkg-config \
		CPPFLAGS= CFLAGS=-O0 LTO= LDFLAGS= WERROR=-Werror

# The status page's files are part of the program.
$(foreach kind,obj san fuzz/obj,$(BUILD)/$(kind)/proxy/web/assets.o): $(wildcard proxy/web/page/*)

# Tests

UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/*/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/san/%.o,$(wildcard tests/unit/support/*.c))
PYTEST = BINRELAY=$${BINRELAY:-$(BUILD)/binrelay-san} BINRELAY_OTHER=$(BUILD)/other-debian/binrelay \
	$(PYTHON) -m pytest -n $(JOBS)

$(BUILD)/unit/%: $(BUILD)/san/tests/unit/%.o $(UNIT_SUPPORT) $(BUILD)/san/libbinrelay.a
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(SANITIZE) -o $@ $^ $(LDLIBS) -lcmocka

$(BUILD)/unit/%.passed: $(BUILD)/unit/% always
	@$< > $<.log 2>&1 || { cat $<.log; exit 1; }
	@awk '/^\[ +OK \]/ { n++ } END { print "$*: " n + 0 " passed" }' $<.log

test-unit: $(UNIT_TESTS:%=%.passed)

# One file or two for each step of an event's way, and for each kind of statement.
CORE_TESTS := $(addprefix tests/integration/,upstream/test_mirror.py stream/test_replicas.py \
	stream/test_differential.py failover/test_switch.py store/test_retention.py \
	index/test_gaps.py diff/test_diff_rows.py admin/test_statements.py compatibility)

check:
	@scripts/install-packages build servers test
	@$(MAKE) $(PARALLEL) test-unit $(BUILD)/binrelay-san
	LINEUP=mariadb $(PYTEST) -m 'not torture' $(CORE_TESTS) $(PYTEST_ARGS)

test:
	@scripts/install-packages build servers test
	@scripts/install-mysql $(MYSQL_VERSIONS)
	@$(MAKE) $(PARALLEL) WERROR=-Werror other-debian test-unit $(BUILD)/binrelay-san $(BUILD)/binrelay
	$(PYTEST) -m 'not torture' $(PYTEST_ARGS)

torture:
	@scripts/install-packages build servers test
	@scripts/install-mysql $(MYSQL_VERSIONS)
	@scripts/unpack-debian $(OTHER_DEBIAN)
	@$(MAKE) $(PARALLEL) WERROR=-Werror $(BUILD)/binrelay-san $(BUILD)/binrelay
	$(PYTEST) -m torture --timeout=3600 $(PYTEST_ARGS)

test-orchestrator:
	@test -x "$(ORCHESTRATOR)" || { echo 'Set ORCHESTRATOR to the path of that program' >&2; exit 2; }
	@scripts/install-packages build servers test
	@scripts/install-mysql $(firstword $(MYSQL_VERSIONS))
	@$(MAKE) $(PARALLEL) $(BUILD)/binrelay-san
	$(PYTEST) tests/integration/failover/with_orchestrator.py $(PYTEST_ARGS)

# The demo and the benchmarks, which use the tests' harness and the release build

WITH_HARNESS = BINRELAY=$(BUILD)/binrelay PYTHONPATH=tests:tests/integration $(PYTHON)
BENCH_TOOLS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/bench/*.c))

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o
	@mkdir -p $(@D)
	$(LINK)

demo:
	@scripts/install-packages build servers
	@$(if $(filter mysql,$(FLAVOUR)),scripts/install-mysql $(firstword $(MYSQL_VERSIONS)))
	@$(if $(MARIADB),scripts/unpack-debian $(OTHER_DEBIAN))
	@echo 'Building $(BUILD)/binrelay'
	@$(MAKE) $(PARALLEL) -s $(BUILD)/binrelay
	@$(WITH_HARNESS) tests/demo.py $(if $(filter-out 0,$(KEEP)),--keep) $(FLAVOUR:%=--flavour %) \
		$(MARIADB:%=--server-version %)

bench:
	@scripts/install-packages build servers bench
	@scripts/install-mysql $(firstword $(MYSQL_VERSIONS))
	@scripts/unpack-debian $(OTHER_DEBIAN)
	@$(MAKE) $(PARALLEL) -s $(BUILD)/binrelay $(BENCH_TOOLS)
	@$(WITH_HARNESS) -m bench --build $(BUILD) $(ONLY:%=--only %) $(SIZE:%=--size %) \
		$(ROUNDS:%=--rounds %) $(FLAVOUR:%=--flavour %)

# Lint

C_FILES := $(call files,$(LAYERS) tests,*.[ch])

lint:
	@scripts/install-packages build lint
	@$(MAKE) $(PARALLEL) --keep-going --output-sync lint-checks

lint-checks: lint-format lint-layout lint-headers lint-python lint-js \
	$(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-layout:
	@scripts/check-layout $(LAYERS)

# All headers compile as one file, so no name has two meanings.
lint-headers:
	@printf '#include "%s"\n' $(call files,$(LAYERS),*.h) | \
		$(CC) $(PROJECT_CPPFLAGS) $(PROJECT_CFLAGS) -Werror -fsyntax-only -x c -

lint-python:
	@$(PYTHON) -m flake8

lint-js:
	@scripts/eslint

$(BUILD)/tidy/%.ok: %.c .clang-tidy tests/.clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(PROJECT_CPPFLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@clang-tidy --quiet $< -- $(PROJECT_CPPFLAGS) $(PROJECT_CFLAGS) -Werror -fno-caret-diagnostics
	@touch $@

-include $(wildcard packaging/*.mk tests/fuzz/*.mk)
-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
