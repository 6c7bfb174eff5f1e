# The Debian and Ubuntu packages that each goal needs. To add one, append PACKAGE=PROOF to
# PACKAGES_<goal>, here or in any other .mk file. The proof is a header (*.h), a path or a command.

PACKAGES_all += gcc=$(firstword $(CC)) binutils=objcopy libc6-dev=stdio.h python3=$(PYTHON) \
	liburing-dev=liburing.h
PACKAGES_test += libcmocka-dev=cmocka.h g++=c++ cmake=cmake meson=meson pkg-config=pkg-config \
	libgtest-dev=gtest/gtest.h clang-22=clang-22 gdb=gdb spin=spin valgrind=valgrind
PACKAGES_test-sanitize += libcmocka-dev=cmocka.h
PACKAGES_test-tsan += libcmocka-dev=cmocka.h
PACKAGES_lint += libcmocka-dev=cmocka.h gcc=gcc clang-22=clang-22 \
	clang-format-22=clang-format-22 clang-tidy-22=clang-tidy-22 flake8=flake8 mypy=mypy

# `make packages` by itself installs them all.
PACKAGE_GOALS = $(or $(filter-out packages,$(MAKECMDGOALS)),test lint)

.PHONY: packages
packages:
	@CC='$(CC)' sh tools/packages.sh install $(foreach goal,all $(PACKAGE_GOALS),$(PACKAGES_$(goal)))

# Everything else waits for these, so a build that lacks something stops here, saying what to install.
$(BUILD)/generated/stamp $(BUILD)/generated/fortran/stamp $(BUILD)/lib/libmini_mpi_heap.so: \
	| $(BUILD)/obj/packages.ok
$(BUILD)/obj/packages.ok: mk/packages.mk
	@CC='$(CC)' sh tools/packages.sh check $(PACKAGES_all)
	@printf '#if __GNUC__ < 16 && __clang_major__ < 22\n#error\n#endif\n' | $(CC) -E - >/dev/null 2>&1 || \
		{ echo "$(CC) is too old: mini_mpi needs GCC 16 or clang 22. Name one with CC=." >&2; exit 1; }
	@mkdir -p $(@D) && touch $@
