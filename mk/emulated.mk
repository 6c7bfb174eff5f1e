# `make test-numa` and `make test-aarch64` test on machines that qemu emulates.

# Debian's kernel and arm64 libraries are unpacked here, not installed.
UNPACKED ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mini_mpi
ARM_LIBRARIES := $(UNPACKED)/arm64/usr/lib/aarch64-linux-gnu

PACKAGES_test-numa += qemu-system-x86=qemu-system-x86_64 cpio=cpio
PACKAGES_test-aarch64 += qemu-user=qemu-aarch64 clang-22=clang-22 gcc-aarch64-linux-gnu=aarch64-linux-gnu-gcc \
	libc6-dev-arm64-cross=/usr/aarch64-linux-gnu/lib/libc.so

.PHONY: test-numa run-numa test-aarch64

$(UNPACKED)/guest:
	sh tests/emulated/unpack.sh amd64 $@ linux-image-cloud-amd64/ busybox-static

$(UNPACKED)/arm64:
	sh tests/emulated/unpack.sh arm64 $@ liburing2 liburing-dev libcmocka0 libcmocka-dev

test-numa: packages $(UNPACKED)/guest
	@$(MAKE) -s run-numa

run-numa: all $(BUILD)/tests/emulated/numa_probe $(addprefix $(BUILD)/tests/programs/,launch_scenarios deny_syscalls)
	GUEST=$(UNPACKED)/guest MINI_MPI_TEST_BUILD=$(abspath $(BUILD)) \
		$(PYTHON) -B -m unittest -v tests/emulated/numa.py

$(BUILD)/obj/tests/emulated/numa_probe.o: COMPILE += -fopenmp
# mpiexec tells a static mini_mpi from a foreign MPI by the symbol mini_mpi_run.
$(BUILD)/tests/emulated/numa_probe: $(BUILD)/obj/tests/emulated/numa_probe.o $(BUILD)/obj/internal.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -fopenmp -Wl,--undefined=mini_mpi_run $^ $(LIBS) -o $@

# Left out are tests that need what the emulator lacks: exec, madvise, or no thread of its own.
NOT_EMULATED := check deadlock endpoints session heap pool
ARM_TESTS := $(filter-out $(addprefix %/test_,$(NOT_EMULATED:=.c)), \
	$(wildcard tests/*/test_*.c tests/*/unit/test_*.c))

# Debian's cross compiler predates C23, so it lends only its linker and runtime to clang.
test-aarch64: packages $(UNPACKED)/arm64
	@$(MAKE) -s run-tests BUILD=$(BUILD)-aarch64 FC=aarch64-linux-gnu-gfortran \
		TESTS='$(or $(TESTS),$(patsubst test_%.c,%,$(notdir $(ARM_TESTS))))' \
		CC='clang-22 --target=aarch64-linux-gnu' LD=aarch64-linux-gnu-ld AR=aarch64-linux-gnu-ar \
		OBJCOPY=aarch64-linux-gnu-objcopy CPPFLAGS=-I$(UNPACKED)/arm64/usr/include \
		LDFLAGS='-L$(ARM_LIBRARIES) -Wl,-rpath-link,$(ARM_LIBRARIES)' TEST_TIMEOUT=600 \
		TEST_EMULATOR='qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$(ARM_LIBRARIES)'
