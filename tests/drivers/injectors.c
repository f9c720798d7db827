/*
 * Starts an injector for each rule on its standard input, and prints that process's id. They share
 * one capture, whose hooks take most of the time that `verbtrace inject` needs to start and to die.
 * Each loads the module and its own BPF programs, and holds them alone.
 *
 * usage: injectors CMD...
 */
#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "reproduction/experiment/recorder.h"
#include "reproduction/inject/injector.h"
#include "util/error.h"

static void need(int err)
{
	if (!err)
		return;
	fprintf(stderr, "injectors: %s\n", error__text());
	exit(1);
}

/* A child gets perf's buffers only on request. */
static void bequeath_perf_buffers(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], *dash;

	while (fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoull(line, &dash, 16), end = strtoull(dash + 1, NULL, 16);

		if (strstr(line, "[perf_event]") &&
		    madvise((void *)start, end - start, MADV_DOFORK))
			need(fail_errno(-errno, "cannot pass on perf's buffers"));
	}
	fclose(maps);
}

static void inject(struct recorder *recorder, const char *rule, char **argv)
{
	struct injector *injector;
	struct run_result result;

	need(injector__new(&injector, (const char *[]){ rule, NULL }, BACKEND_MODULE));
	need(recorder__run(recorder, &(struct workload){ .argv = argv },
			   (struct instrument *[]){ injector__instrument(injector), NULL }, NULL,
			   &result));
	exit(result.status);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
	struct recorder *recorder = NULL;
	struct run_result result;
	char rule[256];

	/* A first run waits for the thread that attaches the hooks, which no child would have. */
	need(recorder__open(&recorder, HOOKS_AUTO));
	need(recorder__run(recorder, &(struct workload){ .argv = (char *[]){ "true", NULL } }, NULL,
			   NULL, &result));
	bequeath_perf_buffers();
	signal(SIGCHLD, SIG_IGN);
	while (fgets(rule, sizeof(rule), stdin)) {
		pid_t pid = fork();

		if (!pid)
			inject(recorder, g_strchomp(rule), argv + 1);
		printf("%d\n", pid);
		fflush(stdout);
	}
	recorder__close(recorder);
	return 0;
}
