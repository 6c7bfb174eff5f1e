# The mini-mpi tool. `make figures` redraws the figures of the docs with it.

all: $(BUILD)/bin/mini-mpi

$(BUILD)/bin/mini-mpi: $(call find_objects,tools/mini-mpi/* tools/mini-mpi/*/* tools/common/*) \
		$(INTERNAL_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lm $(LIBS) -o $@

FIGURES := docs/figures
.PHONY: figures
figures: $(BUILD)/bin/mini-mpi
	$< explain scatter linear -n 6 -o $(FIGURES)/scatter-linear.svg
	$< explain scatter binomial -n 8 -o $(FIGURES)/scatter-binomial.svg
	$< explain allreduce recursive_doubling -n 8 -o $(FIGURES)/allreduce-recursive-doubling.svg
	$< explain reduce_scatter ring -n 4 -o $(FIGURES)/reduce-scatter-ring.svg
	$< explain allreduce rab1 -n 4 -o $(FIGURES)/allreduce-rab1.svg
	$< compare allreduce --model -o $(FIGURES)/allreduce-model.svg >/dev/null
