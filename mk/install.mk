# `make install` copies the build to PREFIX. No file names its prefix, so it can be moved later.

PREFIX ?= /usr/local
MANUALS := $(patsubst docs/man/%,$(BUILD)/share/man/man1/%,$(wildcard docs/man/*.1))
MANUAL_ALIASES := $(patsubst %,$(BUILD)/share/man/man1/%.1,mpirun mpicxx mpic++)

.PHONY: install uninstall dist
all: $(MANUALS) $(MANUAL_ALIASES)

$(BUILD)/share/man/man1/%.1: docs/man/%.1
	install -D -m 644 $< $@

$(BUILD)/share/man/man1/mpirun.1: $(BUILD)/share/man/man1/mpiexec.1
$(BUILD)/share/man/man1/mpicxx.1 $(BUILD)/share/man/man1/mpic++.1: $(BUILD)/share/man/man1/mpicc.1
$(MANUAL_ALIASES):
	ln -sf $(<F) $@

# Through the environment, so that the shell never reads the path as code. Not all shells expand ~.
install uninstall: export DESTINATION = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
install: all
	@$(PYTHON) -B -m tools.package.install install $(BUILD) "$${DESTINATION:-/}"

uninstall:
	@$(PYTHON) -B -m tools.package.install uninstall "$${DESTINATION:-/}"

dist:
	git archive --prefix=mini_mpi-$(VERSION)/ -o mini_mpi-$(VERSION).tar.gz HEAD
