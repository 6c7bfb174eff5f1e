/* Pack kernels that use AVX-512 masked loads and stores, which access no byte in a gap. */
#pragma once

#include "libmini_mpi/layout/allocator.h"
#include "libmini_mpi/layout/layout.h"

/* Replaces layout->kernels if the processor supports AVX-512 and the layout would benefit. */
void select_avx512_kernels(struct layout_allocator *allocator, struct layout *layout);
