/* The nonzero exit statuses of mini-mpi. */
#pragma once

enum { STATUS_FAILURE = 1, STATUS_USAGE = 2 };
