/* Closes files whose release is slow, such as probes, without making the user wait. */
#pragma once

#include <stddef.h>

/*
 * Leaves copies of @fds, and no other file, with a detached process. It exits, which releases them,
 * once the caller has closed its own and then the returned descriptor. Returns -1 if there is no
 * such process; closing then merely takes its usual time.
 */
int background__hold(const int *fds, size_t count);

/* The same, but the process calls @finish, which may only make system calls, before it exits. */
int background__finish(const int *fds, size_t count, void (*finish)(const void *context),
		       const void *context);
