/* Closes files whose release is slow, such as probes, without making the user wait. */
#include "util/background.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (64 << 10)

static int compare_fds(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* Runs after a fork, so it allocates nothing. @kept is sorted. */
static void hold(const int *kept, size_t count, int gate)
{
	unsigned first = 0;
	char byte;

	setsid();
	for (size_t i = 0; i < count; i++) {
		if ((unsigned)kept[i] > first)
			close_range(first, kept[i] - 1, 0);
		first = kept[i] + 1;
	}
	close_range(first, ~0U, 0);
	if (chdir("/"))
		_exit(1);
	while (read(gate, &byte, 1) < 0 && errno == EINTR)
		;
}

struct job {
	const int *kept;
	size_t count;
	int gate;
	void (*finish)(const void *context);
	const void *context;
};

/* The process in between, whose end leaves its child to init. */
static int start_holder(void *context)
{
	const struct job *job = context;

	if (fork())
		return 0;
	hold(job->kept, job->count, job->gate);
	if (job->finish)
		job->finish(job->context);
	return 0;
}

int background__finish(const int *fds, size_t count, void (*finish)(const void *context),
		       const void *context)
{
	g_autofree int *kept = g_new(int, count + 1);
	g_autofree char *stack = g_malloc(STACK_BYTES);
	int gate[2];
	pid_t child;

	if (!count || pipe2(gate, O_CLOEXEC))
		return -1;
	memcpy(kept, fds, count * sizeof(*fds));
	kept[count] = gate[0];
	qsort(kept, count + 1, sizeof(*kept), compare_fds);

	/* It borrows our memory, so that only the holder needs a copy of it. */
	child = clone(start_holder, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD,
		      &(struct job){ kept, count + 1, gate[0], finish, context });
	close(gate[0]);
	if (child < 0) {
		close(gate[1]);
		return -1;
	}
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		;
	return gate[1];
}

int background__hold(const int *fds, size_t count)
{
	return background__finish(fds, count, NULL, NULL);
}
