/* Kills the processes that ranks started. As a subreaper, the supervisor adopts their orphans. */
#pragma once

#include "shm/base/base.h"

/* Call before the first fork. Children that exist already are excluded from the job. */
void children_adopt(void);

/* Kills the job's children; the next call kills their orphans. Returns whether there were any. */
bool children_kill(void);
