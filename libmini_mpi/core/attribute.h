/* Attributes of communicators, datatypes and windows. A key is its keyval's handle. */
#pragma once

#include "libmini_mpi/core/object.h"

int keyval_free(enum object_kind kind, int *key);

int attribute_set(struct object *object, int key, void *value);
int attribute_get(struct object *object, int key, void **value, int *found);
int attribute_delete(struct object *object, int key);

/* Adds a read-only attribute, such as MPI_WIN_SIZE. attribute_get returns `value` as it is. */
void attribute_add_predefined(struct object *object, int key, void *value);

/* Runs the copy callbacks of `from`. If a callback fails, `to` is left with no attributes. */
int attributes_copy(struct object *from, struct object *to);

/* Runs the delete callbacks, newest first. If one fails, its attribute and older ones remain. */
int attributes_delete_all(struct object *object);

/* Frees the attributes without running their delete callbacks, when `object` is destroyed. */
void attributes_discard(struct object *object);
