/* The measurements of `mini-mpi compare`. */
#pragma once

#include "tools/mini-mpi/render/comparison.h"

/* Runs a job that sets each series' `measured` and the negative fields of comparison->cost_model.
 */
void measure_comparison(struct comparison *comparison);
