/* Prevents the processes of one launch from silently becoming singletons (jobs of one rank). */
#pragma once

/* For a process without MINI_MPI_JOB. Fatal error if it was launched as one of several ranks. */
void singleton_validate(void);
