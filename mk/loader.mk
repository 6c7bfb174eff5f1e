# The audit module through which mpiexec redirects MPI libraries, and the files that go with it.

LOADER_DIRECTORY := $(BUILD)/lib/mini_mpi/loader
AUDIT_SOURCES := $(patsubst %,tools/loader/%.c,audit elf_file freestanding missing_imports process static_tls)
LOADER_FILES := $(addprefix $(LOADER_DIRECTORY)/,audit.so reject_mpi valgrind.supp)
# Every program loads the module, so it has no libc and no instrumentation, whatever CFLAGS says.
LINK_FREESTANDING = $(CC) $(LANGUAGE) $(WARNINGS) $(filter -Werror,$(CFLAGS)) -I. -O2 -fPIC -shared \
	-fvisibility=hidden -fno-builtin -fno-stack-protector -U_FORTIFY_SOURCE -nostdlib \
	-Wl,-Bsymbolic,-z,defs,-z,noseparate-code

# ld.so's values of $PLATFORM.
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
AUDIT_LINKS := $(patsubst %,$(LOADER_DIRECTORY)/audit-%.so,x86_64 haswell xeon_phi)
AUDIT_STUBS := $(patsubst %,$(LOADER_DIRECTORY)/audit-%.so,i586 i686)
endif

$(BUILD)/bin/mpiexec: $(BUILD)/obj/tools/loader/elf_file.o | $(LOADER_FILES) $(AUDIT_LINKS) $(AUDIT_STUBS)

$(LOADER_DIRECTORY)/audit.so: $(AUDIT_SOURCES) $(wildcard tools/loader/*.h) | $(BUILD)/obj/packages.ok
	@mkdir -p $(@D)
	$(LINK_FREESTANDING) $(AUDIT_SOURCES) -o $@

$(AUDIT_LINKS): $(LOADER_DIRECTORY)/audit.so
	ln -sf $(<F) $@

$(AUDIT_STUBS): tools/loader/audit_stub.c | $(LOADER_DIRECTORY)/audit.so
	$(LINK_FREESTANDING) -m32 $< -o $@

$(LOADER_DIRECTORY)/reject_mpi: $(BUILD)/obj/tools/loader/reject_mpi.o $(INTERNAL_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -Wl,--as-needed $(LIBS) -o $@

$(LOADER_DIRECTORY)/valgrind.supp: tools/loader/valgrind.supp
	install -D -m 644 $< $@
