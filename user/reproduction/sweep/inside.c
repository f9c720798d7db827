/* Fails each allocation and firmware command inside a command's verbs, and judges the kernel. */
#include "reproduction/sweep/inside.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "recording/decode/decoder.h"
#include "reproduction/inject/injector.h"
#include "reproduction/sweep/points.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/kernel_log.h"
#include "util/output.h"
#include "util/scratch.h"
#include "util/sysfs.h"

/*
 * A leak is a site from which each of this many runs has left a block. A cache or a first use
 * leaves blocks too, but not more with every run.
 */
#define RUNS_OF_A_LEAK 3

/*
 * How long the blocks of the first of those runs get to be freed, by a timer or a worker. A trial
 * also gets twice as long as the slowest free took without a fault.
 */
#define CLEAN_GRACE_NS (5 * NS_PER_S)
#define TRIAL_GRACE_NS (1500 * NS_PER_MS)
#define FIRST_PAUSE_US 20000

#define MOST_KERNEL_LINES 16
#define PANIC_ON_OOPS "/proc/sys/kernel/panic_on_oops"
#define CLEAR_WARN_ONCE "/sys/kernel/debug/clear_warn_once"

struct sweep {
	struct sweep_options options;
	trial_reporter *report;
	struct recorder *recorder;
	struct injector *injector;
	struct steps *steps;
	struct kernel_log *log; /* NULL where it cannot be read */
	GPtrArray *points;

	/* What happens even without a fault is reported once, and not for each trial. */
	GHashTable *usual_leaks; /* of sites */
	GHashTable *usual_warnings;

	uint64_t grace_ns;
	uint64_t last_free; /* when a site that seemed to leak last turned out not to */

	uint64_t oopses; /* before the sweep */
	bool is_damaged; /* the kernel has had one since, or holds a process that cannot be killed
			  */
};

static void write_setting(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	output__write(fd, text, strlen(text));
	close(fd);
}

static void add_kernel_line(struct trial *trial, const char *text)
{
	if (!trial->kernel_lines)
		trial->kernel_lines = g_ptr_array_new_with_free_func(g_free);
	if (trial->kernel_lines->len < MOST_KERNEL_LINES)
		g_ptr_array_add(trial->kernel_lines, g_strdup(text));
}

/* A headline without the CPU and the process, which differ from run to run. */
static char *warning_key(const char *headline)
{
	g_autoptr(GRegex) varying =
		g_regex_new("CPU: \\d+ PID: \\d+|CPU#\\d+.*", G_REGEX_RAW, 0, NULL);

	return g_regex_replace_literal(varying, headline, -1, 0, "", 0, NULL);
}

/* Takes the first unusual trouble in the log, with its stack. */
static void judge_kernel(struct sweep *sweep, struct trial *trial)
{
	bool died = !sweep->is_damaged && kernel_log__oopses() > sweep->oopses;
	g_autofree char *headline = NULL;
	struct kernel_line line;
	bool in_stack = false;

	while (sweep->log && kernel_log__next(sweep->log, &line)) {
		g_autofree char *key =
			line.kind == KERNEL_LINE_TROUBLE ? warning_key(line.text) : NULL;

		if (line.kind == KERNEL_LINE_FRAME && in_stack)
			add_kernel_line(trial, line.text);
		if (!key)
			continue;
		if (!trial->number)
			g_hash_table_add(sweep->usual_warnings, g_strdup(key));
		else if (g_hash_table_contains(sweep->usual_warnings, key))
			continue;
		/* One trouble may have two headlines before its stack. */
		if (trial->kernel_lines) {
			in_stack = false;
		} else if (!headline) {
			headline = g_strdup(line.text);
			in_stack = true;
		}
	}
	sweep->is_damaged |= died;
	if (died)
		trial__add_finding(trial, OUTCOME_KERNEL_CRASH, "the kernel crashed: %s",
				   headline ?: "see its log");
	else if (headline && !(trial->findings & 1u << OUTCOME_KERNEL_WARNING))
		trial__add_finding(trial, OUTCOME_KERNEL_WARNING, "the kernel warned: %s",
				   headline);
}

/* The kernel's stack of each thread that outlived SIGKILL. */
static void judge_stuck_process(struct sweep *sweep, struct trial *trial)
{
	pid_t pid = trial->run.unkillable;
	g_auto(GStrv) threads = sysfs__list("/proc/%d/task", pid);

	sweep->is_damaged = true;
	trial__add_finding(trial, OUTCOME_HANG, "the kernel does not let it die");
	if (trial->kernel_lines)
		return;
	for (char **thread = threads; *thread; thread++) {
		g_autofree char *stack = sysfs__read("/proc/%d/task/%s/stack", pid, *thread);
		g_auto(GStrv) lines = g_strsplit(stack ?: "", "\n", -1);

		/* Each line starts with "[<0>] ". */
		for (char **line = lines; *line; line++)
			add_kernel_line(trial, *line + strcspn(*line, " ") + !!strchr(*line, ' '));
	}
}

/* Runs the command into @result, and adds what the kernel said to @trial. */
static int run_once(struct sweep *sweep, struct trial *trial, const char *recording,
		    struct run_result *result)
{
	struct instrument *instruments[] = { injector__instrument(sweep->injector), NULL };
	int err = recorder__run(sweep->recorder, &sweep->options.workload, instruments, recording,
				result);

	if (!err && result->interrupted)
		return fail(-EINTR, "the sweep was interrupted");
	judge_kernel(sweep, trial);
	if (result->unkillable) {
		trial->run = *result;
		judge_stuck_process(sweep, trial);
	}
	return err;
}

static bool has_block_between(const struct leak *leak, uint64_t from, uint64_t to)
{
	for (guint i = 0; i < leak->times->len; i++) {
		uint64_t time = g_array_index(leak->times, uint64_t, i);

		if (time >= from && time < to)
			return true;
	}
	return false;
}

/* Sets trial->leaks to the unusual sites that have a block left from each of @runs runs. */
static int list_leaks(struct sweep *sweep, struct trial *trial, const uint64_t *starts, int runs)
{
	guint suspects = trial->leaks ? trial->leaks->len : 0;
	int err = inside__unfreed(sweep->steps->inside, starts[0], &trial->leaks);

	for (guint i = err ? 0 : trial->leaks->len; i-- > 0;) {
		const struct leak *leak = &g_array_index(trial->leaks, struct leak, i);
		bool repeats = !g_hash_table_contains(sweep->usual_leaks, leak->site);

		for (int run = 0; run < runs; run++)
			repeats &= has_block_between(leak, starts[run],
						     run + 1 < runs ? starts[run + 1] : UINT64_MAX);
		if (!repeats)
			g_array_remove_index(trial->leaks, i);
	}
	if (!err && trial->leaks->len < suspects)
		sweep->last_free = clock__now();
	return err;
}

/* The same, after giving the blocks until @deadline to go. */
static int await_frees(struct sweep *sweep, struct trial *trial, const uint64_t *starts, int runs,
		       uint64_t deadline)
{
	int err = list_leaks(sweep, trial, starts, runs);

	for (gulong pause = FIRST_PAUSE_US; !err && trial->leaks->len && clock__now() < deadline;
	     pause = MIN(2 * pause, 16 * FIRST_PAUSE_US)) {
		g_usleep(pause);
		err = list_leaks(sweep, trial, starts, runs);
	}
	return err;
}

static void add_leak_finding(struct trial *trial)
{
	g_autofree char *first = NULL;

	for (guint i = 0; i < trial->leaks->len; i++) {
		struct leak *leak = &g_array_index(trial->leaks, struct leak, i);

		leak->blocks /= RUNS_OF_A_LEAK;
		leak->bytes /= RUNS_OF_A_LEAK;
	}
	first = leak__describe(&g_array_index(trial->leaks, struct leak, 0));
	trial__add_finding(trial, OUTCOME_LEAK, "each run leaks %s%s", first,
			   trial->leaks->len > 1 ? ", and more" : "");
}

/* Follows the run that just ended, and repeats it for as long as it seems to leak. */
static int judge_leaks(struct sweep *sweep, struct trial *trial)
{
	uint64_t starts[RUNS_OF_A_LEAK] = { sweep->steps->start }, end = clock__now();
	const struct workload asked = sweep->options.workload;
	struct run_result again = trial->run;
	int runs = 1;
	int err = await_frees(sweep, trial, starts, runs, end + 100 * NS_PER_MS);

	sweep->options.workload.quiet = true;
	while (!err && trial->leaks->len && runs < RUNS_OF_A_LEAK && !sweep->is_damaged &&
	       !again.timed_out) {
		starts[runs++] = clock__now();
		err = run_once(sweep, trial, NULL, &again) ?:
							     list_leaks(sweep, trial, starts, runs);
	}
	sweep->options.workload = asked;
	if (!err && runs == RUNS_OF_A_LEAK && !sweep->is_damaged)
		err = await_frees(sweep, trial, starts, runs, end + sweep->grace_ns);
	else
		g_clear_pointer(&trial->leaks, g_array_unref);
	if (!err && trial->leaks && trial->leaks->len)
		add_leak_finding(trial);
	if (!trial->number)
		sweep->grace_ns = TRIAL_GRACE_NS + 2 * (MAX(sweep->last_free, end) - end);
	judge_kernel(sweep, trial);
	return err;
}

/* Sockets, files and mappings have errnos of their own for a lack of memory. */
static bool is_right_errno(const struct site *site, int err)
{
	return err == ENOMEM ||
	       (!site->is_direct && (err == ENOBUFS || err == ENFILE || err == EAGAIN));
}

static void judge_call(struct trial *trial, const struct failed_step *failed)
{
	enum outcome ending = !failed->site ? OUTCOME_NOT_REACHED :
			      failed->err   ? OUTCOME_HANDLED :
					      OUTCOME_TOLERATED;

	trial->site = failed->site ?: trial->site;
	trial->err = failed->err;
	trial->outcome = MIN(trial->outcome, ending);
	if (failed->err && !is_right_errno(failed->site, failed->err))
		trial__add_finding(trial, OUTCOME_WRONG_ERRNO, "%s gave %s instead of ENOMEM",
				   trial->verb->name, errno__name(failed->err));
}

static const struct site *site_of(const struct sweep *sweep, const struct fault_point *point)
{
	return inside__site(sweep->steps->inside, point->kind, point->site);
}

static int try_point(struct sweep *sweep, size_t index)
{
	const struct fault_point *point = sweep->points->pdata[index];
	struct trial trial = {
		.number = index + 1,
		.count = sweep->points->len,
		.verb = point->verb,
		.rule = point->rule,
		.backend = BACKEND_MODULE,
		.outcome = OUTCOME_UNFINISHED,
		.site = site_of(sweep, point),
	};
	int err = injector__replace(sweep->injector, point->rule) ?: sweep->report(&trial);

	write_setting(CLEAR_WARN_ONCE, "1");
	err = err ?: run_once(sweep, &trial, NULL, &trial.run);
	if (!err) {
		judge_call(&trial, &sweep->steps->failed);
		if (!sweep->is_damaged)
			trial__judge_ending(&trial, sweep->options.workload.timeout_ns);
		err = judge_leaks(sweep, &trial);
	}
	err = err ?: sweep->report(&trial);
	trial__clear(&trial);
	return err;
}

static int read_points(struct sweep *sweep, const char *recording)
{
	struct point_finder *finder = point_finder__new(&sweep->options);
	decoder_autoptr *decoder = NULL;
	int status = decoder__open(&decoder, recording);

	for (struct event *event; status >= 0 && (status = decoder__next(decoder, &event)) > 0;
	     event__unref(event))
		if (event->kind == EVENT_CALL)
			point_finder__add(finder, event);
	sweep->points = point_finder__finish(finder);
	return status;
}

/* Names the clean run's largest leak and its verb, and keeps all its leaks out of the trials. */
static void note_usual_leaks(struct sweep *sweep, struct trial *clean)
{
	for (guint i = 0; clean->leaks && i < clean->leaks->len; i++) {
		const struct site *site = g_array_index(clean->leaks, struct leak, i).site;

		g_hash_table_add(sweep->usual_leaks, (gpointer)site);
		clean->site = clean->site ?: site;
	}
	for (guint i = 0; !clean->verb && i < sweep->points->len; i++) {
		const struct fault_point *point = sweep->points->pdata[i];

		if (site_of(sweep, point) == clean->site)
			clean->verb = point->verb;
	}
}

/* The first run gets what the kernel allocates only once out of the way. The second is listed. */
static int run_clean(struct sweep *sweep, struct trial *clean, const char *recording)
{
	struct workload *workload = &sweep->options.workload;
	uint64_t start = clock__now();
	int err = run_once(sweep, clean, NULL, &clean->run);

	if (err || sweep->is_damaged)
		return err;
	err = run_result__check_clean(&clean->run, workload->argv[0]);
	workload->timeout_ns = workload->timeout_ns ?: trial__timeout(clock__now() - start);
	workload->quiet = sweep->options.quiet_trials;
	err = err ?: run_once(sweep, clean, recording, &clean->run);
	err = err ?: judge_leaks(sweep, clean) ?: read_points(sweep, recording);
	if (!err)
		note_usual_leaks(sweep, clean);
	return err;
}

static int find_points(struct sweep *sweep)
{
	scratch_auto *directory = scratch__new();
	g_autofree char *recording = g_build_filename(directory ?: "", "clean.data", NULL);
	struct trial clean = { .rule = "",
			       .backend = BACKEND_MODULE,
			       .outcome = OUTCOME_UNFINISHED };
	int err = directory ? sweep->report(&clean) : -EIO;

	err = err ?: run_clean(sweep, &clean, recording);
	if (!err && clean.findings)
		err = sweep->report(&clean);
	trial__clear(&clean);
	return err;
}

static int keep_points_within(struct sweep *sweep, const char *name)
{
	for (guint i = sweep->points->len; i-- > 0;)
		if (!site__is_within(site_of(sweep, sweep->points->pdata[i]), name))
			g_ptr_array_remove_index(sweep->points, i);
	return sweep->points->len ? 0 : fail(-ENOENT, "no step of the command is in %s", name);
}

static int try_points(struct sweep *sweep)
{
	size_t next = sweep->options.first_trial - 1;
	int err = find_points(sweep);

	if (err || sweep->is_damaged)
		return err;
	if (sweep->options.within && keep_points_within(sweep, sweep->options.within))
		return -ENOENT;
	if (next && next >= sweep->points->len)
		return fail(-EINVAL, "there is no trial %zu: the command has %u fault points",
			    next + 1, sweep->points->len);
	while (!err && next < sweep->points->len && !sweep->is_damaged)
		err = try_point(sweep, next++);
	if (!err && next < sweep->points->len)
		notice("the kernel is damaged, so %zu trials are left: restart it, and go on with --from %zu",
		       sweep->points->len - next, next + 1);
	return err;
}

int sweep__run_inside(const struct sweep_options *options, trial_reporter *report)
{
	g_autoptr(GHashTable) leaks = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) warnings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree char *panics = inside__is_guest() ? sysfs__read(PANIC_ON_OOPS) : NULL;
	struct sweep sweep = { *options,
			       report,
			       .usual_leaks = leaks,
			       .usual_warnings = warnings,
			       .grace_ns = CLEAN_GRACE_NS,
			       .oopses = kernel_log__oopses() };
	int err = injector__new_inside(&sweep.injector) ?:
							  recorder__open(&sweep.recorder, HOOKS_AUTO);

	if (!err) {
		sweep.options.workload.ends_at_oops = true;
		sweep.steps = injector__steps(sweep.injector);
		if (kernel_log__open(&sweep.log))
			notice("kernel warnings are not reported: %s", error__text());
		/* A guest that outlives an oops can report it with its trial. */
		if (panics)
			write_setting(PANIC_ON_OOPS, "0");
		err = try_points(&sweep);
		if (panics)
			write_setting(PANIC_ON_OOPS, panics);
	}
	injector__clear(&sweep.injector);
	g_clear_pointer(&sweep.points, g_ptr_array_unref);
	kernel_log__close(sweep.log);
	recorder__close(sweep.recorder);
	return err;
}
