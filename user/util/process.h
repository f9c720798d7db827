/* Small questions about running processes. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* "/proc/@pid/@name", or NULL if /proc shows another PID namespace. The caller frees it. */
char *process__path(pid_t pid, const char *name);

/* A pidfd, or a negative errno without a message. */
int process__open(pid_t pid);

/* A new array of the pid_t of the children of all threads of @pid. */
GArray *process__children(pid_t pid);

/* Raises the limit on open files as far as this process may. */
void process__allow_many_files(void);
