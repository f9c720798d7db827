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
