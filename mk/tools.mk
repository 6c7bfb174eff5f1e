# mpiexec, the compiler wrappers, and the files for pkg-config and CMake. All find the rest relative
# to themselves.

VERSION := $(shell sed -n 's/^.define MINI_MPI_VERSION "\(.*\)"/\1/p' include/mini_mpi.h)
WRAPPERS := mpicc mpicxx mpifort
TOOLS := $(addprefix $(BUILD)/bin/,mpiexec mpirun mpic++ mpicc mpicxx)
PKG_CONFIG_FILES := $(patsubst %,$(BUILD)/lib/pkgconfig/%.pc,mini_mpi mpi mpi-c mpi-cxx)
CMAKE_FILES := $(patsubst %,$(BUILD)/lib/cmake/mini_mpi/mini_mpi-%.cmake,config config-version)

all: $(TOOLS) $(PKG_CONFIG_FILES) $(CMAKE_FILES)

$(BUILD)/bin/mpiexec: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tools/mpiexec/*.c))
$(WRAPPERS:%=$(BUILD)/bin/%): $(BUILD)/bin/%: $(BUILD)/obj/tools/%.o

# Names are bound at once, or each forked rank would look them up again before its exec.
$(addprefix $(BUILD)/bin/,mpiexec $(WRAPPERS)): $(BUILD)/obj/tools/common/tool.o $(INTERNAL_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(INTERNAL_LIBRARY) -Wl,--as-needed,-z,now $(LIBS) -o $@

# The default compiler, the end of the variables that override it, and MPICH's flag that does.
mpicc_LANGUAGE := cc CC -cc=
mpicxx_LANGUAGE := c++ CXX -cxx=

$(WRAPPERS:%=$(BUILD)/obj/tools/%.o): $(BUILD)/obj/tools/%.o: tools/wrapper/wrapper.c Makefile | $(PUBLIC_HEADERS)
	@mkdir -p $(@D)
	$(COMPILE) -DCOMPILER='"$(word 1,$($*_LANGUAGE))"' -DCOMPILER_VARIABLE='"$(word 2,$($*_LANGUAGE))"' \
		-DCOMPILER_FLAG='"$(word 3,$($*_LANGUAGE))"' -DPRIVATE_LIBRARIES='"$(LIBS)"' -c $< -o $@

$(BUILD)/bin/mpirun: $(BUILD)/bin/mpiexec
$(BUILD)/bin/mpic++: $(BUILD)/bin/mpicxx
$(BUILD)/bin/mpirun $(BUILD)/bin/mpic++:
	ln -sf $(<F) $@

$(PKG_CONFIG_FILES): tools/wrapper/mini_mpi.pc.in
$(CMAKE_FILES): $(BUILD)/lib/cmake/mini_mpi/%: tools/wrapper/%.in
$(PKG_CONFIG_FILES) $(CMAKE_FILES): include/mini_mpi.h Makefile
	@mkdir -p $(@D)
	sed -e 's/@VERSION@/$(VERSION)/; s/@LIBS@/$(LIBS)/; s/@SONAME@/$(notdir $(SHARED_LIBRARY))/' \
		-e 's/@FORTRAN_COMPILE_FLAG@/$(FORTRAN_COMPILE_FLAG)/' $(filter %.in,$^) > $@
