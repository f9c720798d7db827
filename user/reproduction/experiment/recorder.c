/* Runs workloads under a capture and its instruments, into one recording. */
#include "reproduction/experiment/recorder.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "model/list.h"
#include "recording/capture/capture.h"
#include "recording/flight/flight.h"
#include "recording/host/host.h"
#include "recording/trace/writer.h"
#include "reproduction/experiment/child.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"
#include "util/kernel_log.h"
#include "util/process.h"
#include "util/progress.h"
#include "util/sysfs.h"

#define IDLE_INTERVAL (200 * NS_PER_MS)
#define VIEW_INTERVAL (100 * NS_PER_MS)
#define FLUSH_INTERVAL NS_PER_S
#define MAX_KILL_ROUNDS 100
#define ROUNDS_AFTER_OOPS 2
#define READER_PRIORITY 10

struct recorder {
	struct capture *capture;
	struct inheritance inheritance;
};

struct run {
	struct capture *capture;
	const struct workload *workload;
	struct instrument *const *instruments;
	struct run_result *result;
	struct trace_writer *writer;
	struct flight *flight;
	struct viewer *viewer;
	struct child child; /* its pid is 0 if the workload was already running */
	GArray *pidfds; /* the run lasts until all of these have exited; none when all are followed
			 */
	int signals;
	uint64_t oopses; /* at the start */
};

int recorder__open(struct recorder **result, enum hook_kind hooks)
{
	progress_auto *stage = progress__start("loading the BPF programs");
	struct recorder recorder = { 0 };
	int err;

	if (*result)
		return 0;
	/* libbpf and the probes raise these. */
	getrlimit(RLIMIT_MEMLOCK, &recorder.inheritance.memlock);
	getrlimit(RLIMIT_NOFILE, &recorder.inheritance.open_files);
	err = capture__open(&recorder.capture, hooks);
	if (!err)
		*result = g_memdup2(&recorder, sizeof(recorder));
	return err;
}

void recorder__close(struct recorder *recorder)
{
	progress_auto *stage = progress__start("unloading the BPF programs");

	if (!recorder)
		return;
	capture__close(recorder->capture);
	g_free(recorder);
}

static void store(void *context, const struct record *record)
{
	struct run *run = context;

	if (run->writer)
		trace_writer__add(run->writer, record);
	if (run->flight)
		flight__keep_bound(run->flight, &run->writer);
	if (run->viewer)
		run->viewer->take(run->viewer, record);
}

/* The usual case, which every call of a busy program passes. */
static void store_only_in_file(void *context, const struct record *record)
{
	trace_writer__add(((struct run *)context)->writer, record);
}

static bool keeps_records(const struct run *run)
{
	return run->writer || run->viewer;
}

static void store_host_facts(struct run *run)
{
	int64_t start_us = g_get_real_time() -
			   (int64_t)(clock__now() - capture__start_time(run->capture)) / 1000;
	g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(start_us / G_USEC_PER_SEC);
	g_autofree char *start_time = g_date_time_format_iso8601(second);
	json_t *facts = host__snapshot();
	json_t *command = json_array();

	for (char **word = run->workload->argv; word && *word; word++)
		json_array_append_new(command, json__string(*word));
	json__put(facts, "command", command);
	json__put(facts, "start_time", json_string(start_time));
	json__put(facts, "start_realtime_ns", json_integer(start_us * 1000));
	json__put(facts, "origin_mode", json__string(run->workload->origin_mode));
	json_object_update_new(facts, hooks__facts(capture__hooks(run->capture)));
	capture__add_host_facts(run->capture, facts);
}

static bool is_ignored(int signal)
{
	struct sigaction action;

	return !sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN;
}

static int catch_signals(struct run *run)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGQUIT);
	sigaddset(&set, SIGTERM);
	if (!is_ignored(SIGHUP))
		sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	run->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return run->signals < 0 ? fail_errno(-errno, "cannot wait for signals") : 0;
}

/*
 * A terminal signals the whole process group, so only what was sent with kill() is passed on. A
 * shell starts a background job with SIGINT ignored, and the child inherits that.
 */
static void take_signals(struct run *run, bool forward)
{
	struct signalfd_siginfo info;

	while (read(run->signals, &info, sizeof(info)) == sizeof(info)) {
		int signal = (int)info.ssi_signo;

		run->result->interrupted = true;
		if (forward && info.ssi_code != SI_KERNEL)
			kill(run->child.pid, is_ignored(signal) ? SIGTERM : signal);
	}
}

/*
 * Calls @act with the pid and a pidfd of each followed process that still runs, and returns whether
 * it ever returned true. The capture knows the descendants even after they have changed their
 * group, session or parent.
 */
static bool visit_followed(struct run *run, bool (*act)(struct run *run, pid_t pid, int pidfd))
{
	g_auto(GStrv) names = sysfs__list("/proc");
	bool acted = false;

	for (char **name = names; *name; name++) {
		pid_t pid = (pid_t)strtol(*name, NULL, 10);
		struct pollfd process = { pid ? process__open(pid) : -1, POLLIN, 0 };

		if (process.fd < 0)
			continue;
		if (capture__follows(run->capture, pid, process.fd) && !poll(&process, 1, 0))
			acted |= act(run, pid, process.fd);
		close(process.fd);
	}
	return acted;
}

static bool kill_process(struct run *run G_GNUC_UNUSED, pid_t pid G_GNUC_UNUSED, int pidfd)
{
	return !syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
}

/* An oops can leave a lock held, and the workload waiting for it for ever. */
static bool has_oopsed(const struct run *run)
{
	return run->workload->ends_at_oops && kernel_log__oopses() > run->oopses;
}

static void kill_descendants(struct run *run)
{
	int rounds = has_oopsed(run) ? ROUNDS_AFTER_OOPS : MAX_KILL_ROUNDS;

	kill(run->child.pid, SIGKILL);
	for (int round = 0; round < rounds && visit_followed(run, kill_process); round++)
		g_usleep(10000);
}

static bool holds_device(pid_t pid)
{
	g_autofree char *directory = process__path(pid, "fd");
	g_auto(GStrv) fds = directory ? sysfs__list("%s", directory) : NULL;

	for (char **fd = fds; fd && *fd; fd++) {
		g_autofree char *link = g_build_filename(directory, *fd, NULL);
		g_autofree char *target = g_file_read_link(link, NULL);

		if (target && g_str_has_prefix(target, "/dev/infiniband/"))
			return true;
	}
	return false;
}

static bool report_survivor(struct run *run, pid_t pid, int pidfd G_GNUC_UNUSED)
{
	g_autofree char *comm = holds_device(pid) ? sysfs__read("/proc/%d/comm", pid) : NULL;

	if (comm)
		capture__add_event(
			run->capture, clock__now(),
			json_pack(
				"{ss si ss si so}", "kind", "lost", "count", 0, "reason",
				"outlived", "pid", pid, "text",
				json__format(
					"%s (pid %d) still has a device open, but the recording ends with its first process (wait for it, or use 'record -p %d')",
					comm, pid, pid)));
	return comm;
}

static int first_pidfd(const struct run *run)
{
	return g_array_index(run->pidfds, int, 0);
}

/* The pidfd of a process of the run that has not exited, or -1. */
static int next_to_exit(const struct run *run)
{
	for_each_element(const int, pidfd, run->pidfds)
		if (!poll(&(struct pollfd){ *pidfd, POLLIN, 0 }, 1, 0))
			return *pidfd;
	return -1;
}

static void pump(struct run *run)
{
	struct pollfd fds[] = { { run->pidfds->len ? first_pidfd(run) : -1, POLLIN, 0 },
				{ run->signals, POLLIN, 0 },
				{ capture__fd(run->capture), POLLIN, 0 } };
	uint64_t now = clock__now();
	uint64_t deadline =
		run->workload->timeout_ns ? now + run->workload->timeout_ns : UINT64_MAX;
	uint64_t next_idle = now + IDLE_INTERVAL, next_flush = now + FLUSH_INTERVAL;
	bool behind = false;

	while (!fds[0].revents && (run->child.pid || !run->result->interrupted)) {
		uint64_t wait = MAX(MIN(next_idle, deadline), now) - now;

		if (run->viewer)
			wait = MIN(wait, VIEW_INTERVAL);
		poll(fds, G_N_ELEMENTS(fds), behind ? 0 : (int)(wait / NS_PER_MS) + 1);
		if (fds[0].revents && (fds[0].fd = next_to_exit(run)) >= 0)
			fds[0].revents = 0;
		if (fds[1].revents)
			take_signals(run, run->child.pid);
		now = clock__now();
		behind = capture__drain(run->capture);
		if (run->viewer &&
		    !run->viewer->catch_up(run->viewer,
					   behind ? 0 : capture__time(run->capture, now)) &&
		    !run->child.pid)
			return;
		now = clock__now();
		if (now >= deadline && !fds[0].revents) {
			run->result->timed_out = true;
			if (run->child.pid)
				kill_descendants(run);
			return;
		}
		if (now < next_idle)
			continue;
		capture__idle(run->capture);
		next_idle = now + IDLE_INTERVAL;
		if (has_oopsed(run))
			deadline = MIN(deadline, now + NS_PER_S);
		if (run->writer && now >= next_flush) {
			trace_writer__flush(run->writer);
			next_flush = now + FLUSH_INTERVAL;
		}
	}
	if (fds[0].revents && keeps_records(run) && capture__has_open_files(run->capture))
		visit_followed(run, report_survivor);
	/* Removing the probes takes a while, and the last lines should not wait for that. */
	if (run->viewer && !behind)
		run->viewer->catch_up(run->viewer, UINT64_MAX);
}

/*
 * RDMA programs poll on every CPU that they have, and the reader must get to /proc while a process
 * lives and to the ring before it is full. The workload has been forked, and keeps its priority.
 */
static void pump_promptly(struct run *run)
{
	int niceness = getpriority(PRIO_PROCESS, 0);

	setpriority(PRIO_PROCESS, 0, niceness - READER_PRIORITY);
	pump(run);
	setpriority(PRIO_PROCESS, 0, niceness);
}

static int open_process(struct run *run, pid_t pid)
{
	int pidfd = process__open(pid);

	if (pidfd == -EINVAL || pidfd == -ENOENT)
		return fail(-EINVAL, "cannot follow %d: it is a thread; give its process's id",
			    pid);
	if (pidfd < 0)
		return fail_errno(pidfd, "cannot follow process %d", pid);
	g_array_append_val(run->pidfds, pidfd);
	return 0;
}

static int open_running(struct run *run)
{
	const struct workload *workload = run->workload;
	int err = 0;

	if (!workload->trees)
		return workload->pid ? open_process(run, workload->pid) : 0;
	for_each_element(const pid_t, pid, workload->trees)
		err = err ?: open_process(run, *pid);
	return err;
}

/* Whatever @pid forks once it is followed is followed too, so its children are listed after that.
 */
static int attach_to_tree(struct capture *capture, pid_t pid, int pidfd)
{
	int err = capture__attach(capture, pid, pidfd);
	g_autoptr(GArray) children = process__children(pid);

	for_each_element(const pid_t, child, children) {
		int fd = err || *child == getpid() ? -1 : process__open(*child);

		if (fd < 0)
			continue;
		err = attach_to_tree(capture, *child, fd);
		close(fd);
	}
	return err;
}

static int follow(struct run *run)
{
	const struct workload *workload = run->workload;
	int err = 0;

	if (run->child.pid)
		return open_process(run, run->child.pid) ?:
			       capture__follow(run->capture, run->child.pid, first_pidfd(run));
	if (!workload->pid)
		capture__follow_all(run->capture);
	else if (!workload->trees)
		return capture__attach(run->capture, workload->pid, first_pidfd(run));
	for (guint i = 0; !err && i < run->pidfds->len; i++)
		err = attach_to_tree(run->capture, g_array_index(workload->trees, pid_t, i),
				     g_array_index(run->pidfds, int, i));
	return err;
}

static int follow_to_end(struct run *run)
{
	pid_t pid = run->child.pid ?: run->workload->pid;
	int err = follow(run);
	uint64_t began;

	if (err)
		return err;
	for (struct instrument *const *at = run->instruments; *at; at++)
		if ((*at)->on_start)
			(*at)->on_start(*at, pid);
	if (run->writer)
		trace_writer__flush(run->writer);
	if (run->child.pid)
		child__release(&run->child);
	began = clock__now();
	pump_promptly(run);
	run->result->duration_ns = clock__now() - began;
	return 0;
}

static int arm(struct run *run)
{
	progress_auto *stage = progress__start("arming the probes");

	return capture__arm(run->capture);
}

/* The terminal belongs to a command that may write to it, and to whoever watches without an end. */
static struct progress *start_stage(const struct workload *workload)
{
	if (workload->function)
		return progress__start("replaying");
	if (workload->argv)
		return workload->quiet ? progress__start("running %s", *workload->argv) :
					 progress__pause();
	return workload->timeout_ns ? progress__start("watching") : progress__pause();
}

/* Signals keep their effect while the instruments arm, which can take minutes. */
static int run_workload(struct run *run, const struct inheritance *inheritance)
{
	int err = arm(run) ?: catch_signals(run);
	progress_auto *stage = start_stage(run->workload);

	if (!err && (run->workload->argv || run->workload->function))
		err = child__start(&run->child, run->workload, inheritance);
	if (err)
		return err;
	err = follow_to_end(run);
	if (run->child.pid)
		child__wait(&run->child, run->result);
	return err;
}

static int capture_workload(struct run *run, const struct inheritance *inheritance)
{
	struct capture_run plan = { run->instruments, keeps_records(run) ? store : NULL, run,
				    run->workload->all_call_sites,
				    run->workload->creation_sites && run->writer };
	struct capture_totals totals;
	g_autofree char *message = NULL;
	progress_auto *stage = NULL;
	int err;

	if (run->writer && !run->flight && !run->viewer)
		plan.store = store_only_in_file;
	capture__begin(run->capture, &plan);
	if (run->viewer)
		run->viewer->start(run->viewer, capture__start_time(run->capture));
	if (keeps_records(run))
		store_host_facts(run);
	err = run_workload(run, inheritance);
	message = g_strdup(error__text());
	stage = progress__start("removing the probes");
	capture__end(run->capture, &totals);
	run->result->calls = totals.calls;
	run->result->doorbells = totals.doorbells;
	run->result->lost = totals.lost;
	run->result->descendant_signal = totals.crash_signal;
	return err ? fail(err, "%s", message) : 0;
}

int recorder__run(struct recorder *recorder, const struct workload *workload,
		  struct instrument *const *instruments, const char *output,
		  struct run_result *result)
{
	struct instrument *const none[] = { NULL };
	g_autoptr(GArray) pidfds = g_array_new(FALSE, FALSE, sizeof(int));
	struct run run = { .capture = recorder->capture,
			   .workload = workload,
			   .instruments = instruments ?: none,
			   .result = result,
			   .viewer = workload->viewer,
			   .pidfds = pidfds,
			   .signals = -1,
			   .oopses = workload->ends_at_oops ? kernel_log__oopses() : 0 };
	int err = open_running(&run);

	*result = (struct run_result){ 0 };
	inheritance__guard(&recorder->inheritance);
	if (!err && output && workload->flight_bytes)
		err = flight__new(&run.flight, output, workload->flight_bytes);
	if (!err && output)
		err = trace_writer__create(&run.writer, output);
	err = err ?: capture_workload(&run, &recorder->inheritance);
	if (run.writer) {
		int write_err = trace_writer__close(run.writer);

		err = err ?: write_err;
	}
	flight__free(run.flight);
	if (run.signals >= 0) {
		take_signals(&run, false);
		close(run.signals);
	}
	for_each_element(const int, pidfd, pidfds)
		close(*pidfd);
	inheritance__unguard(&recorder->inheritance);
	return err;
}
