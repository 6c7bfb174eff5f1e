# `make soak` kills KILLS jobs, then runs the random program of tests/random for SECONDS.

SECONDS ?= 3600
KILLS ?= 1000
RANDOM_PROGRAM := $(BUILD)/tests/random_program
SMALL_TOOLS := $(addprefix $(BUILD)/tests/programs/,launch_scenarios footprint deny_syscalls)
# What the tests' scripts run.
TEST_TOOLS := $(RANDOM_PROGRAM) $(SMALL_TOOLS)

.PHONY: soak
run-tests: $(TEST_TOOLS)

soak: all $(TEST_TOOLS)
	MINI_MPI_TEST_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m tests.soak.soak $(KILLS) $(SECONDS) $(SEED)

$(RANDOM_PROGRAM): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/random/*.c))
$(SMALL_TOOLS): $(BUILD)/%: $(BUILD)/obj/%.o

$(TEST_TOOLS): | $(SHARED_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -Wl,--as-needed $(SHARED_LIBRARY) \
		-Wl,-rpath,'$$ORIGIN/../lib:$$ORIGIN/../../lib' -pthread -o $@
