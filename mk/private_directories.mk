# include/mini_mpi and lib/mini_mpi hold links to our files alone. Search paths name these, because
# a prefix such as ~/.local also holds other packages, which must not override the user's choice.

.PHONY: private-directories
all: private-directories

private-directories: headers $(LIBRARIES) fortran $(BUILD)/lib/libmini_mpi_heap.so
	@set -e; cd $(BUILD); mkdir -p include/mini_mpi lib/mini_mpi; \
	for file in include/*.* lib/*.*; do \
		link=$${file%/*}/mini_mpi/$${file#*/}; \
		[ -L $$link ] || ln -s ../$${file#*/} $$link; \
	done
