# mpif.h, the modules mpi and mpi_f08, their library and mpifort. Left out if gfortran is missing.

ifeq ($(origin FC),default)
FC := gfortran
endif
FFLAGS ?= -O2

FORTRAN_GENERATED := $(BUILD)/generated/fortran
FORTRAN_MODULES := mini_mpi_types mpi mpi_f08
FORTRAN_C_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard libmini_mpi/fortran/*.c)) \
	$(BUILD)/obj/generated/fortran/entries.o $(BUILD)/obj/generated/fortran/pmpi_entries.o
FORTRAN_OBJECTS := $(FORTRAN_MODULES:%=$(BUILD)/obj/fortran/%.o)
FORTRAN_LIBRARY := $(BUILD)/lib/libmini_mpi_fortran.a
FORTRAN_LINKER_SCRIPT := $(FORTRAN_LIBRARY:.a=.so)
FORTRAN_ALIASES := mpif90 mpif77
FORTRAN_MANUALS := $(patsubst %,$(BUILD)/share/man/man1/%.1,mpifort $(FORTRAN_ALIASES))

PACKAGES_test += gfortran=$(firstword $(FC))

.PHONY: fortran bench-fortran
all: fortran

ifeq ($(shell command -v $(firstword $(FC))),)
fortran:
	@echo "$(FC) is missing, so this build has no Fortran bindings and no mpifort." >&2
else
fortran: $(FORTRAN_LIBRARY) $(FORTRAN_LINKER_SCRIPT) $(BUILD)/include/mpif.h $(FORTRAN_MANUALS) \
	$(BUILD)/lib/pkgconfig/mpi-fort.pc $(addprefix $(BUILD)/bin/,mpifort $(FORTRAN_ALIASES))
bench: $(if $(ONLY),,bench-fortran)
endif

$(FORTRAN_GENERATED)/stamp: $(wildcard libmini_mpi/api/* libmini_mpi/fortran/* \
		tools/bindings/*.py tools/bindings/fortran/*.py)
	$(PYTHON) -B -m tools.bindings.fortran $(BUILD)
	@touch $@

$(BUILD)/include/mpif.h $(FORTRAN_MODULES:%=$(FORTRAN_GENERATED)/%.f90) \
$(FORTRAN_GENERATED)/entries.c $(FORTRAN_GENERATED)/pmpi_entries.c: $(FORTRAN_GENERATED)/stamp ;

$(FORTRAN_C_OBJECTS): COMPILE += -fno-plt

# Each also leaves its .mod file beside the headers.
$(BUILD)/obj/fortran/%.o: $(FORTRAN_GENERATED)/%.f90
	@mkdir -p $(@D)
	$(FC) $(FFLAGS) -fPIC -J$(BUILD)/include -c $< -o $@

$(BUILD)/obj/fortran/mpi.o $(BUILD)/obj/fortran/mpi_f08.o: $(BUILD)/obj/fortran/mini_mpi_types.o

$(FORTRAN_LIBRARY): $(FORTRAN_C_OBJECTS) $(FORTRAN_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $^

# -lmini_mpi_fortran finds this first. It links sentinels.c, which registers an object's sentinels,
# even where another shared library already defines all the entry points that the object calls.
$(FORTRAN_LINKER_SCRIPT): mk/fortran.mk
	@mkdir -p $(@D)
	echo 'EXTERN(mini_mpi_is_sentinel_block) GROUP($(notdir $(FORTRAN_LIBRARY)))' > $@

$(FORTRAN_ALIASES:%=$(BUILD)/bin/%): $(BUILD)/bin/mpifort
$(FORTRAN_MANUALS): $(BUILD)/share/man/man1/mpicc.1
$(FORTRAN_ALIASES:%=$(BUILD)/bin/%) $(FORTRAN_MANUALS):
	ln -sf $(<F) $@

# Old programs pass one routine buffers of different types, which gfortran would refuse.
FORTRAN_COMPILE_FLAG := -fallow-argument-mismatch
mpifort_LANGUAGE := $(lastword $(filter-out -%,$(FC))) FC -fc=
$(BUILD)/obj/tools/mpifort.o: COMPILE += -DLANGUAGE_FLAGS='"$(FORTRAN_COMPILE_FLAG)"' \
	-DLANGUAGE_LIBRARY='"mini_mpi_fortran"'

$(BUILD)/lib/pkgconfig/mpi-fort.pc: $(BUILD)/lib/pkgconfig/mini_mpi.pc
	sed '/^Cflags:/s/$$/ $(FORTRAN_COMPILE_FLAG)/; /^Libs:/s/-lmini_mpi/&_fortran &/' $< > $@

# After everything is built, so that no compiler disturbs it.
bench-fortran: $(BUILD)/bench/fortran | bench-programs
	@$<

$(BUILD)/bench/fortran: $(wildcard bench/fortran/*) $(FORTRAN_LIBRARY) | all
	@mkdir -p $(@D)
	@$(BENCH_CC) -O2 -c bench/fortran/calls.c -o $@.o
	@$(BUILD)/bin/mpifort -O2 bench/fortran/calls.f90 $@.o -o $@
