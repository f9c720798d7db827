/* Starts a workload's first process, held back until the capture follows it. */
#include "reproduction/experiment/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "reproduction/experiment/child_user.h"
#include "util/error.h"

#define EXIT_NOT_STARTED 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static void restore(const struct inheritance *inheritance)
{
	setrlimit(RLIMIT_MEMLOCK, &inheritance->memlock);
	setrlimit(RLIMIT_NOFILE, &inheritance->open_files);
	sigaction(SIGCHLD, &inheritance->on_child, NULL);
	sigaction(SIGXFSZ, &inheritance->on_file_size, NULL);
	sigaction(SIGPIPE, &inheritance->on_pipe, NULL);
	sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
}

static void redirect(const struct workload *workload)
{
	int null = workload->quiet ? open("/dev/null", O_RDWR) : -1;

	if (workload->stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	for (int fd = STDIN_FILENO; null >= 0 && fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	if (null > STDERR_FILENO)
		close(null);
}

static int run(const struct workload *workload, const struct child_user *user)
{
	g_auto(GStrv) wrapped = NULL;
	char **argv = workload->argv;
	int status;

	if (workload->function) {
		status = workload->function(workload->context);
		fflush(NULL);
		return status;
	}
	if (user && child_user__become(user, argv, &wrapped)) {
		notice("%s", error__text());
		return EXIT_NOT_STARTED;
	}
	argv = wrapped ?: argv;
	execvp(argv[0], argv);
	status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	notice("cannot run '%s': %s", argv[0], strerror(errno));
	return status;
}

int child__start(struct child *child, const struct workload *workload,
		 const struct inheritance *inheritance)
{
	struct child_user user;
	int gate[2];
	char go;
	int err = workload->user ? child_user__find(&user, workload->user) : 0;

	if (err)
		return err;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate))
		return fail_errno(-errno, "cannot start the workload");
	fflush(NULL);
	child->pid = fork();
	if (!child->pid) {
		close(gate[1]);
		if (TEMP_FAILURE_RETRY(read(gate[0], &go, 1)) != 1)
			_exit(EXIT_NOT_STARTED);
		close(gate[0]);
		restore(inheritance);
		redirect(workload);
		_exit(run(workload, workload->user ? &user : NULL));
	}
	if (child->pid < 0) {
		err = fail_errno(-errno, "cannot start the workload");
		close(gate[1]);
	}
	close(gate[0]);
	child->gate = gate[1];
	return err;
}

void child__release(struct child *child)
{
	send(child->gate, "", 1, MSG_NOSIGNAL);
}

void child__wait(struct child *child, struct run_result *result)
{
	int status = 0;

	shutdown(child->gate, SHUT_WR);
	close(child->gate);
	TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
	result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	result->status = result->signal ? 128 + result->signal : WEXITSTATUS(status);
}
