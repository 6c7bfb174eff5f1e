# The libraries that replace MPICH's and Open MPI's Fortran and C++ libraries. They are written in
# C, so they need no Fortran compiler.

FOREIGN_FORTRAN_GENERATED := $(BUILD)/generated/foreign_fortran
FOREIGN_FORTRAN_HEADERS := $(FOREIGN_ABIS:%=$(FOREIGN_FORTRAN_GENERATED)/%/fortran_values.h)
mpich_FORTRAN_LIBRARY := $(FOREIGN_DIRECTORY)/libmpifort.so.12
openmpi_FORTRAN_LIBRARY := $(FOREIGN_DIRECTORY)/libmpi_mpifh.so.40
OPENMPI_CXX_LIBRARY := $(FOREIGN_DIRECTORY)/libmpi_cxx.so.40

# Programs that use only the C interface or mpif.h still name most of these in DT_NEEDED.
MPICH_CXX_ALIASES := $(addprefix $(FOREIGN_DIRECTORY)/,libmpicxx.so.12 libmpichcxx.so.12)
MPICH_FORTRAN_ALIASES := $(FOREIGN_DIRECTORY)/libmpichfort.so.12
OPENMPI_FORTRAN_ALIASES := $(patsubst %,$(FOREIGN_DIRECTORY)/libmpi_usempi%.so.40,_ignore_tkr f08)
FOREIGN_BINDING_ALIASES := $(MPICH_CXX_ALIASES) $(MPICH_FORTRAN_ALIASES) $(OPENMPI_FORTRAN_ALIASES)

foreign-libraries: $(FOREIGN_BINDING_ALIASES) $(OPENMPI_CXX_LIBRARY)
headers: $(FOREIGN_FORTRAN_HEADERS)

$(FOREIGN_FORTRAN_GENERATED)/stamp: $(wildcard libmini_mpi/api/* libmini_mpi/abi/*.txt \
		libmini_mpi/fortran/*.api libmini_mpi/fortran/foreign/*.toml tools/bindings/*.py tools/bindings/*/*.py)
	$(PYTHON) -B -m tools.bindings.fortran.foreign $(@D)
	@touch $@

$(FOREIGN_FORTRAN_HEADERS) $(patsubst %,$(FOREIGN_FORTRAN_GENERATED)/%.c,entries pmpi_entries \
	$(FOREIGN_ABIS:=/symbols)): $(FOREIGN_FORTRAN_GENERATED)/stamp ;

# The flags that select the headers of the ABI $1.
get_foreign_includes = -iquote $(FOREIGN_GENERATED)/$1 -iquote $(FOREIGN_FORTRAN_GENERATED)/$1

define FOREIGN_FORTRAN_RULES
$1_FORTRAN_OBJECTS := $(patsubst %,$(BUILD)/obj/foreign_fortran/$1/%.o,arguments attributes boxes \
	callbacks process foreign/startup generated/entries generated/pmpi_entries generated/$1/symbols)

$(BUILD)/obj/foreign_fortran/$1/%.o: libmini_mpi/fortran/%.c | $(FOREIGN_HEADERS) $(FOREIGN_FORTRAN_HEADERS)
	@mkdir -p $$(@D)
	$$(COMPILE) $(call get_foreign_includes,$1) -c $$< -o $$@

$(BUILD)/obj/foreign_fortran/$1/generated/%.o: $(FOREIGN_FORTRAN_GENERATED)/%.c | $(FOREIGN_HEADERS)
	@mkdir -p $$(@D)
	$$(COMPILE) $(call get_foreign_includes,$1) -g1 -c $$< -o $$@

$($1_FORTRAN_LIBRARY): $$($1_FORTRAN_OBJECTS) $($1_LIBRARY)
endef
$(foreach abi,$(FOREIGN_ABIS),$(eval $(call FOREIGN_FORTRAN_RULES,$(abi))))

$(OPENMPI_CXX_LIBRARY): $(BUILD)/obj/foreign_fortran/openmpi/foreign/openmpi_cxx.o $(openmpi_LIBRARY)
$(mpich_FORTRAN_LIBRARY) $(openmpi_FORTRAN_LIBRARY) $(OPENMPI_CXX_LIBRARY): private LIBS := \
	-pthread -Wl,-z,defs,-rpath,'$$ORIGIN'
$(mpich_FORTRAN_LIBRARY) $(openmpi_FORTRAN_LIBRARY) $(OPENMPI_CXX_LIBRARY):
	$(LINK_SHARED_LIBRARY)

$(MPICH_CXX_ALIASES): $(mpich_LIBRARY)
$(MPICH_FORTRAN_ALIASES): $(mpich_FORTRAN_LIBRARY)
$(OPENMPI_FORTRAN_ALIASES): $(openmpi_FORTRAN_LIBRARY)
$(FOREIGN_BINDING_ALIASES):
	ln -sf $(<F) $@

$(BUILD)/obj/lint/libmini_mpi/fortran/foreign/%.ok: private LINT_FLAGS += $(call get_foreign_includes,openmpi)
