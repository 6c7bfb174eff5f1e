# `make` fills build/{bin,lib,include}, which can be used in place.

BUILD ?= build
# Debian 12's valgrind gives up on a program that loads clang's DWARF 5.
CFLAGS ?= -O2 -gdwarf-4
PYTHON ?= python3
OBJCOPY ?= objcopy
MAKEFLAGS += $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc)) --no-builtin-rules --no-print-directory

WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wvla
INCLUDES := -I. -I$(BUILD)/include -I$(BUILD)/generated
LANGUAGE := -std=c23 -D_GNU_SOURCE
# Assertions are enabled in the sanitizer builds only.
ASSERTIONS = $(if $(findstring -fsanitize=,$(CFLAGS)),,-DNDEBUG)
# Reductions must round alike on every instruction set, hence no fused multiply-add.
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(INCLUDES) -fPIC -fvisibility=hidden -ffp-contract=off \
	-pthread -MMD -MP $(ASSERTIONS) $(CPPFLAGS) $(CFLAGS)
LIBS := -pthread -luring

RUNTIME_SOURCES := $(sort $(shell find shm colls libmini_mpi -name '*.c' ! -path '*/fortran/*'))
RUNTIME_OBJECTS := $(RUNTIME_SOURCES:%.c=$(BUILD)/obj/%.o)

# The objects of source patterns without `.c`. One that matches nothing is an error, so that a file
# cannot lose its compiler flags by moving.
find_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(foreach pattern,$1, \
	$(or $(wildcard $(pattern).c),$(error No source matches $(pattern).c))))

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all:

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
