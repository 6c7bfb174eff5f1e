/* Loads algorithm plug-ins. Call these functions inside run_in_child_process. */
#pragma once

#include "colls/schedule/catalogue.h"
#include "shm/job/settings.h"

/* `path` is a shared library, or a .c file to compile. Returns null and sets error_message on
 * failure. */
const struct algorithm *load_plugin(const char *path, char error_message[ERROR_MESSAGE_BYTES]);

/* Returns a plug-in's path as typed on the command line, or a built-in algorithm's name. */
const char *get_algorithm_origin(const struct algorithm *algorithm);
