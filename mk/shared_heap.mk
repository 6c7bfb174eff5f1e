# The library that `mpiexec --shared-heap` preloads. It has its own copy of the allocator.

SHARED_HEAP_SOURCES := $(wildcard tools/shared_heap/*.c) shm/heap/heap.c shm/heap/heap_fork.c \
	shm/memory/sparse.c shm/base/base.c shm/base/flush.c

all: $(BUILD)/lib/libmini_mpi_heap.so

# Never with a sanitizer, whose own start calls malloc. No builtins, or calloc could call itself.
$(BUILD)/lib/libmini_mpi_heap.so: $(SHARED_HEAP_SOURCES) $(wildcard tools/shared_heap/*.h shm/heap/*.h)
	@mkdir -p $(@D)
	$(filter-out -MMD -MP,$(COMPILE)) -fno-sanitize=all -fno-plt -fno-builtin-malloc -shared \
		$(SHARED_HEAP_SOURCES) -Wl,-z,defs -ldl -o $@
