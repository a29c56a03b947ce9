BUILD ?= build
LIBRARIES := libevent_core libevent_extra libmariadb lmdb yaml-0.1 openssl libdeflate jansson
SOURCES := $(shell find common config index diff proxy -name '*.c' 2>/dev/null | sort)

CFLAGS ?= -O2 -g
PROJECT_CPPFLAGS = -I. -D_GNU_SOURCE $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))
PROJECT_CFLAGS := -std=c11 -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
LDLIBS = $(shell pkg-config --libs $(LIBRARIES)) -lm

$(BUILD)/binrelay: $(SOURCES:%.c=$(BUILD)/obj/%.o)
	$(CC) $(PROJECT_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CPPFLAGS) $(CPPFLAGS) $(PROJECT_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/san/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CPPFLAGS) $(PROJECT_CFLAGS) $(SANITIZE) -MMD -MP -c -o $@ $<

$(BUILD)/san/libbinrelay.a: $(filter-out %/proxy/main.o,$(SOURCES:%.c=$(BUILD)/san/%.o))
	$(RM) $@ && $(AR) rcs $@ $^

UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/san/%.o,$(wildcard tests/unit/support/*.c))
$(BUILD)/unit/%: $(BUILD)/san/tests/unit/%.o $(UNIT_SUPPORT) $(BUILD)/san/libbinrelay.a
	@mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(SANITIZE) -o $@ $^ $(LDLIBS) -lcmocka

.SECONDARY:
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
