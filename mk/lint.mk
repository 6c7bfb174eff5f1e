# `make lint` checks formatting, layers, warnings under gcc and clang, clang-tidy, flake8 and mypy.
# `make lint FILES="a.c b.h"` checks only those C files.

SOURCE_DIRECTORIES := $(wildcard shm colls libmini_mpi tools include tests bench examples)
FILES ?= $(shell find $(SOURCE_DIRECTORIES) -name '*.[ch]')
PYTHON_FILES = $(shell find $(SOURCE_DIRECTORIES) -name '*.py')
LINT_FLAGS = $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(CPPFLAGS) -fopenmp -Werror

.PHONY: lint run-lint lint-format lint-layers lint-python lint-generated

lint: packages
	@$(MAKE) -s -k run-lint

run-lint: lint-format lint-layers lint-python lint-generated \
	$(patsubst %.c,$(BUILD)/obj/lint/%.ok,$(filter %.c,$(FILES)))

lint-format:
	clang-format-22 --dry-run -Werror $(FILES)

lint-layers:
	$(PYTHON) tools/check_layers.py .

lint-python:
	flake8 $(PYTHON_FILES)
	mypy --strict --no-error-summary --explicit-package-bases --cache-dir $(BUILD)/mypy $(PYTHON_FILES)

lint-generated: $(GENERATED_SOURCES) | headers
	gcc $(LINT_FLAGS) -fsyntax-only $^
	clang-22 $(LINT_FLAGS) -fsyntax-only $^

# clang-tidy reports clang's own warnings too. With its default budget the analyser alone would take
# several minutes. Warnings that gcc finds only when it optimises are errors in .ci/run's build.
ANALYSIS := -Xclang -analyzer-config -Xclang max-nodes=10000
$(BUILD)/obj/lint/%.ok: %.c .clang-tidy | headers
	@mkdir -p $(@D)
	gcc $(LINT_FLAGS) -fsyntax-only -MMD -MP -MT $@ -MF $(@:.ok=.d) $<
	clang-tidy-22 --quiet $< -- $(LINT_FLAGS) $(ANALYSIS) -fno-caret-diagnostics
	touch $@
