# mini_mpi_run.

# See the top of that file.
$(call find_objects,libmini_mpi/embed/rank): COMPILE += -fno-asynchronous-unwind-tables -fno-unwind-tables

# No peer has anything like it, so it is timed apart from the comparison, when nothing is compiling.
.PHONY: bench-embedded
bench: $(if $(ONLY),,bench-embedded)
bench-embedded: bench-programs
	@$(BENCH_CC) -O2 bench/embedded/main.c -o $(BUILD)/bench/embedded && $(BUILD)/bench/embedded
