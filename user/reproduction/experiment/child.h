/* Starts a workload's first process, held back until the capture follows it. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "reproduction/experiment/recorder.h"

/* What the recorder changes in itself, and a child must find as it was. */
struct inheritance {
	sigset_t mask;
	struct sigaction on_child;
	struct sigaction on_file_size;
	struct sigaction on_pipe;
	struct rlimit memlock;
	struct rlimit open_files;
};

/* Changes how this process takes signals for a run, and changes that back. */
void inheritance__guard(struct inheritance *inheritance);
void inheritance__unguard(const struct inheritance *inheritance);

struct child {
	pid_t pid;
	int gate;
};

/* Forks. The child waits for child__release(), and exits if the recorder dies first. */
int child__start(struct child *child, const struct workload *workload,
		 const struct inheritance *inheritance);
void child__release(struct child *child);

/* Reaps the child, and sets @result's status and signal. One that was not released just exits. */
void child__wait(struct child *child, struct run_result *result);
