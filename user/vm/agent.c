/* Process 1 of the guest: runs CMD, and carries its streams, signals and status to the host. */
#include "vm/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/random.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/error.h"
#include "vm/channel.h"

#define PORT "/dev/verbtrace-vm/agent"
#define PIPE_MAX_BYTES (1024 * 1024)

enum {
	WATCH_STDIN,
	WATCH_STDOUT,
	WATCH_STDERR,
	WATCH_PORT,
	WATCH_CHILDREN,
	WATCH_COUNT
};

struct agent {
	struct pollfd watch[WATCH_COUNT];
	int port;
	pid_t command;
	struct message input; /* what CMD has yet to read, from input_done on */
	size_t input_done;
};

/* Reads a file of NUL-terminated strings. The list lasts as long as the guest. */
static char **read_strings(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	g_autoptr(GStrvBuilder) strings = g_strv_builder_new();
	g_autofree char *text = NULL;
	gsize size;

	if (!g_file_get_contents(path, &text, &size, NULL))
		return NULL;
	for (gsize at = 0; at < size; at += strlen(text + at) + 1)
		g_strv_builder_add(strings, text + at);
	return g_strv_builder_end(strings);
}

/* Every guest restored from one snapshot would otherwise draw the same random numbers. */
static void reseed_random(void)
{
	int fd = open("/dev/urandom", O_RDONLY);

	ioctl(fd, RNDRESEEDCRNG);
	close(fd);
}

/* After an oops, locks may be held for ever: better a clear verdict than a hang. */
static void panic_on_oops(void)
{
	int fd = open("/proc/sys/kernel/panic_on_oops", O_WRONLY);

	dprintf(fd, "1\n");
	close(fd);
}

static G_GNUC_NORETURN void exec_command(char **command, char **environment, const int *streams)
{
	sigset_t none;
	int err;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	ioctl(streams[STDIN_FILENO], TIOCSCTTY, 0);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(streams[fd], fd);
	environ = environment;
	execvp(command[0], command);
	err = errno;
	cli__say("cannot run %s: %s", command[0], strerror(err));
	_exit(err == ENOENT ? 127 : 126);
}

static int open_pipes(struct agent *agent, int *theirs)
{
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
		bool input = stream == STDIN_FILENO;
		int ends[2];

		if (pipe2(ends, O_CLOEXEC))
			return fail_errno(-errno, "cannot make a pipe");
		theirs[stream] = ends[!input];
		agent->watch[stream] = (struct pollfd){ ends[input], input ? 0 : POLLIN, 0 };
		fcntl(ends[input], F_SETFL, O_NONBLOCK);
		/* A CMD that drops its privileges may still open /dev/stdout. */
		fchmod(ends[input], 0666);
	}
	return 0;
}

static int open_terminal(struct agent *agent, int *theirs, const void *size)
{
	int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

	if (master < 0 || unlockpt(master) || ioctl(master, TIOCSWINSZ, size))
		return fail_errno(-errno, "cannot make a terminal");
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		theirs[stream] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	agent->watch[WATCH_STDIN] = (struct pollfd){ fcntl(master, F_DUPFD_CLOEXEC, 0), 0, 0 };
	agent->watch[WATCH_STDOUT] = (struct pollfd){ master, POLLIN, 0 };
	agent->watch[WATCH_STDERR].fd = -1;
	return 0;
}

static int start_command(struct agent *agent, char **command, char **environment)
{
	int theirs[STDERR_FILENO + 1];
	struct message start;
	int err;

	if (channel__send(agent->port, MESSAGE_READY, NULL, 0) ||
	    channel__receive(agent->port, &start))
		return fail(-EPIPE, "lost the host");
	err = start.size ? open_terminal(agent, theirs, start.data) : open_pipes(agent, theirs);
	if (err)
		return err;
	agent->command = fork();
	if (agent->command < 0)
		return fail_errno(-errno, "cannot fork");
	if (!agent->command)
		exec_command(command, environment, theirs);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		close(theirs[stream]);
	return 0;
}

static void close_watch(struct pollfd *watch)
{
	close(watch->fd);
	watch->fd = -1;
}

/* Returns the number of bytes passed on. */
static size_t pass_output(struct agent *agent, int stream)
{
	char data[MESSAGE_MAX];
	ssize_t count = read(agent->watch[stream].fd, data, sizeof(data));

	if (!count || (count < 0 && errno != EAGAIN))
		close_watch(&agent->watch[stream]);
	if (count <= 0)
		return 0;
	channel__send(agent->port, stream == WATCH_STDOUT ? MESSAGE_STDOUT : MESSAGE_STDERR, data,
		      count);
	return count;
}

static void pass_input(struct agent *agent)
{
	struct pollfd *watch = &agent->watch[WATCH_STDIN];
	ssize_t count = -1;

	if (!(watch->revents & (POLLERR | POLLHUP)))
		count = write(watch->fd, agent->input.data + agent->input_done,
			      agent->input.size - agent->input_done);
	if (count < 0) {
		close_watch(watch);
		return;
	}
	agent->input_done += count;
	if (agent->input_done == agent->input.size) {
		watch->events = 0;
		channel__send(agent->port, MESSAGE_WANT_STDIN, NULL, 0);
	}
}

static int obey_host(struct agent *agent)
{
	struct message message;

	if (channel__receive(agent->port, &message))
		return fail(-EPIPE, "lost the host");
	if (message.type == MESSAGE_SIGNAL) {
		kill(-agent->command, message.data[0]);
	} else if (!message.size) {
		close_watch(&agent->watch[WATCH_STDIN]);
	} else {
		agent->input = message;
		agent->input_done = 0;
		agent->watch[WATCH_STDIN].events = POLLOUT;
	}
	return 0;
}

/* A daemon that CMD left may hold its pipes and write for ever, so take no more than one holds. */
static void report_exit(struct agent *agent, int wait_status)
{
	unsigned char status =
		WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);

	for (int stream = WATCH_STDOUT; stream <= WATCH_STDERR; stream++) {
		size_t taken = 0, count;

		while (taken < PIPE_MAX_BYTES && (count = pass_output(agent, stream)))
			taken += count;
		close_watch(&agent->watch[stream]);
	}
	channel__send(agent->port, MESSAGE_EXIT, &status, 1);
}

static void reap_children(struct agent *agent)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(agent->watch[WATCH_CHILDREN].fd, &info, sizeof(info)) < 0)
		return;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == agent->command)
			report_exit(agent, status);
}

static int serve(struct agent *agent)
{
	int err = channel__send(agent->port, MESSAGE_WANT_STDIN, NULL, 0);

	while (!err) {
		if (poll(agent->watch, WATCH_COUNT, -1) < 0)
			continue;
		if (agent->watch[WATCH_STDIN].revents)
			pass_input(agent);
		for (int stream = WATCH_STDOUT; stream <= WATCH_STDERR; stream++)
			if (agent->watch[stream].revents)
				pass_output(agent, stream);
		if (agent->watch[WATCH_CHILDREN].revents)
			reap_children(agent);
		if (agent->watch[WATCH_PORT].revents)
			err = obey_host(agent);
	}
	return err;
}

int agent__run(const char *run_directory, const char *share)
{
	g_auto(GStrv) command = read_strings(run_directory, "command");
	g_auto(GStrv) environment = read_strings(run_directory, "environment");
	struct agent agent = { .port = open(PORT, O_RDWR | O_CLOEXEC) };
	sigset_t signals;
	int err;

	if (!command || !environment || agent.port < 0)
		return fail(-ENOENT, AGENT_ARGUMENT " works only as a guest's first process");
	if (chdir(share))
		return fail_errno(-errno, "cannot enter %s", share);
	/* guest/init says which of a pair this guest is. */
	for (char **variable = environ; *variable; variable++) {
		g_auto(GStrv) parts = g_strsplit(*variable, "=", 2);

		if (g_str_has_prefix(parts[0], "VERBTRACE_VM"))
			environment = g_environ_setenv(environment, parts[0], parts[1], TRUE);
	}
	reseed_random();
	panic_on_oops();
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	agent.watch[WATCH_PORT] = (struct pollfd){ agent.port, POLLIN, 0 };
	agent.watch[WATCH_CHILDREN] =
		(struct pollfd){ signalfd(-1, &signals, SFD_CLOEXEC), POLLIN, 0 };

	err = start_command(&agent, command, environment);
	return err ? err : serve(&agent);
}
