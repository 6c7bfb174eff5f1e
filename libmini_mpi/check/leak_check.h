/* --check at MPI_Finalize: reports unfinished requests, unreceived messages and leaked handles. */
#pragma once

struct object;

void record_allocation_site(const struct object *object);

void report_finalize_leaks(void);
