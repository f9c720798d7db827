/* Starts a workload's first process, held back until the capture follows it. */
#include "reproduction/experiment/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/error.h"
#include "util/process.h"
#include "util/text.h"

#define EXIT_NOT_STARTED 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define MAX_ANCESTORS 16

/* A workload may run as another user, since root's rights and limits would hide that user's
 * failure. */
struct child_user {
	uid_t uid;
	pid_t session; /* the ancestor that ran sudo as this user, or 0 */
};

static bool read_status(pid_t pid, pid_t *parent, bool *is_user, uid_t uid)
{
	g_autofree char *path = process__path(pid, "status");
	g_autofree char *status = NULL;
	const char *parent_line, *uid_line;
	char *end;

	if (!path || !g_file_get_contents(path, &status, NULL, NULL))
		return false;
	parent_line = strstr(status, "\nPPid:");
	uid_line = strstr(status, "\nUid:");
	if (!parent_line || !uid_line)
		return false;
	*parent = (pid_t)strtol(parent_line + strlen("\nPPid:"), NULL, 10);
	/* sudo itself has the user's real uid, but no longer the user's limits. */
	*is_user = strtoul(uid_line + strlen("\nUid:"), &end, 10) == uid &&
		   strtoul(end, NULL, 10) == uid;
	return true;
}

static pid_t find_session(uid_t uid)
{
	pid_t pid = getpid();
	pid_t parent;
	bool is_user;

	for (int i = 0; i < MAX_ANCESTORS && read_status(pid, &parent, &is_user, uid); i++) {
		if (is_user)
			return pid;
		pid = parent;
	}
	return 0;
}

static int find_user(struct child_user *user, const char *name)
{
	const struct passwd *entry = getpwnam(name);
	uint64_t number;

	if (!entry && text__parse_number(name, &number) && number < UINT32_MAX)
		entry = getpwuid(number);
	if (!entry)
		return fail(-ENOENT, "there is no user '%s' on this host", name);
	user->uid = entry->pw_uid;
	user->session = find_session(user->uid);
	return 0;
}

static char **through_runuser(const char *name, char **argv)
{
	/* Debian has it in a directory that a user's PATH lacks. */
	const char *runuser = access("/sbin/runuser", X_OK) ? "runuser" : "/sbin/runuser";
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	g_strv_builder_add_many(builder, runuser, "-u", name, "--", NULL);
	g_strv_builder_addv(builder, (const char **)argv);
	return g_strv_builder_end(builder);
}

/*
 * Gives this process the user's identity and groups, and the limits of the user's session. Without
 * a session it sets *@wrapped to a command line by which runuser(1) takes the limits from PAM.
 */
static int become_user(const struct child_user *user, char **argv, char ***wrapped)
{
	const struct passwd *entry = getpwuid(user->uid);
	struct rlimit limit;

	if (!entry)
		return fail(-ENOENT, "there is no user %u on this host", user->uid);
	if (!user->session) {
		*wrapped = through_runuser(entry->pw_name, argv);
		return 0;
	}
	for (int resource = 0; resource < RLIMIT_NLIMITS; resource++)
		if (prlimit(user->session, resource, NULL, &limit) || setrlimit(resource, &limit))
			return fail_errno(-errno, "cannot take the limits of %s", entry->pw_name);
	setenv("HOME", entry->pw_dir, 1);
	setenv("USER", entry->pw_name, 1);
	setenv("LOGNAME", entry->pw_name, 1);
	if (initgroups(entry->pw_name, entry->pw_gid) || setgid(entry->pw_gid) || setuid(user->uid))
		return fail_errno(-errno, "cannot become %s", entry->pw_name);
	return 0;
}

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
	struct child_user user;
	int gate[2];
	char go;
	int err = workload->user ? find_user(&user, workload->user) : 0;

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
