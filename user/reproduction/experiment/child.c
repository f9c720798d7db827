/* Starts a workload's first process, held back until the capture follows it. */
#include "reproduction/experiment/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/error.h"
#include "util/process.h"
#include "util/sysfs.h"
#include "util/text.h"

#define EXIT_NOT_STARTED 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define MAX_ANCESTORS 16
#define MILLISECONDS_TO_DIE 3000

/* The ancestor that ran sudo as the user @uid, or 0. */
static pid_t find_session(uid_t uid)
{
	pid_t pid = getpid();

	for (int i = 0; i < MAX_ANCESTORS; i++) {
		g_autofree char *path = process__path(pid, "status");
		g_autofree char *status = path ? sysfs__read("%s", path) : NULL;
		const char *parent = status ? strstr(status, "\nPPid:") : NULL;
		const char *uids = status ? strstr(status, "\nUid:") : NULL;
		char *end;

		if (!parent || !uids)
			break;
		/* sudo itself has the user's real uid, but no longer the user's limits. */
		if (strtoul(uids + strlen("\nUid:"), &end, 10) == uid &&
		    strtoul(end, NULL, 10) == uid)
			return pid;
		pid = (pid_t)strtol(parent + strlen("\nPPid:"), NULL, 10);
	}
	return 0;
}

static const struct passwd *find_user(const char *name)
{
	const struct passwd *entry = getpwnam(name);
	uint64_t number;

	if (!entry && text__parse_number(name, &number) && number < UINT32_MAX)
		return getpwuid(number);
	return entry;
}

static char **through_runuser(const char *name, char **argv)
{
	/* Debian has it in a directory that a user's PATH lacks. */
	const char *runuser = access("/sbin/runuser", X_OK) ? "runuser" : "/sbin/runuser";
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	text__add_words(builder, (char *[]){ (char *)runuser, "-u", (char *)name, "--", NULL });
	text__add_words(builder, argv);
	return g_strv_builder_end(builder);
}

/*
 * Gives this process the user's identity and groups, and the limits of the user's session. Without
 * a session it sets *@wrapped to a command line by which runuser(1) takes the limits from PAM.
 */
static int become_user(const struct passwd *entry, char **argv, char ***wrapped)
{
	pid_t session = find_session(entry->pw_uid);
	struct rlimit limit;

	if (!session) {
		*wrapped = through_runuser(entry->pw_name, argv);
		return 0;
	}
	for (int resource = 0; resource < RLIMIT_NLIMITS; resource++)
		if (prlimit(session, resource, NULL, &limit) || setrlimit(resource, &limit))
			return fail_errno(-errno, "cannot take the limits of %s", entry->pw_name);
	setenv("HOME", entry->pw_dir, 1);
	setenv("USER", entry->pw_name, 1);
	setenv("LOGNAME", entry->pw_name, 1);
	if (initgroups(entry->pw_name, entry->pw_gid) || setgid(entry->pw_gid) ||
	    setuid(entry->pw_uid))
		return fail_errno(-errno, "cannot become %s", entry->pw_name);
	return 0;
}

/* A full disk or a closed pipe must not end the recorder, and the child must be its to reap. */
void inheritance__guard(struct inheritance *inheritance)
{
	sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = SIG_IGN },
		  &inheritance->on_file_size);
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, &inheritance->on_pipe);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inheritance->on_child);
	sigprocmask(SIG_SETMASK, NULL, &inheritance->mask);
}

void inheritance__unguard(const struct inheritance *inheritance)
{
	sigaction(SIGXFSZ, &inheritance->on_file_size, NULL);
	sigaction(SIGPIPE, &inheritance->on_pipe, NULL);
	sigaction(SIGCHLD, &inheritance->on_child, NULL);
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

static int run(const struct workload *workload, const struct passwd *user)
{
	g_auto(GStrv) wrapped = NULL;
	char **argv = workload->argv;
	int status;

	if (workload->function) {
		status = workload->function(workload->context);
		fflush(NULL);
		return status;
	}
	if (user && become_user(user, argv, &wrapped)) {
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
	const struct passwd *user = workload->user ? find_user(workload->user) : NULL;
	int gate[2], err = 0;
	char go;

	if (workload->user && !user)
		return fail(-ENOENT, "there is no user '%s' on this host", workload->user);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate))
		return fail_errno(-errno, "cannot start the workload");
	fflush(NULL);
	child->pid = fork();
	if (!child->pid) {
		close(gate[1]);
		if (TEMP_FAILURE_RETRY(read(gate[0], &go, 1)) != 1)
			_exit(EXIT_NOT_STARTED);
		close(gate[0]);
		setrlimit(RLIMIT_MEMLOCK, &inheritance->memlock);
		setrlimit(RLIMIT_NOFILE, &inheritance->open_files);
		inheritance__unguard(inheritance);
		redirect(workload);
		_exit(run(workload, user));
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

/* A process that a kernel bug holds never ends, not even after SIGKILL. */
static bool dies_soon(pid_t pid)
{
	struct pollfd process = { process__open(pid), POLLIN, 0 };
	bool dies = process.fd < 0 || TEMP_FAILURE_RETRY(poll(&process, 1, MILLISECONDS_TO_DIE));

	if (process.fd >= 0)
		close(process.fd);
	return dies;
}

void child__wait(struct child *child, struct run_result *result)
{
	int status = SIGKILL;

	shutdown(child->gate, SHUT_WR);
	close(child->gate);
	if (result->timed_out && !dies_soon(child->pid))
		result->unkillable = child->pid;
	else
		TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
	result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	result->status = result->signal ? 128 + result->signal : WEXITSTATUS(status);
}
