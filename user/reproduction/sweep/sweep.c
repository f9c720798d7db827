/* Runs a command once to list its fault points, then once for each with that one call failing. */
#include "reproduction/sweep/sweep.h"

#include <errno.h>
#include <glib/gstdio.h>

#include "recording/decode/decoder.h"
#include "reproduction/inject/injector.h"
#include "reproduction/sweep/orphans.h"
#include "reproduction/sweep/points.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/kernel_log.h"
#include "util/progress.h"
#include "util/scratch.h"

/* What one run showed. */
struct evidence {
	struct run_result run;
	uint64_t duration_ns;
	GHashTable *successes; /* a verb -> how many of its calls succeeded */
	GHashTable *pids;
	char *warning; /* the kernel's first, or NULL */
	char *leak; /* or NULL */
};

struct sweep {
	struct sweep_options options;
	const char *recording;
	struct recorder *recorder;
	struct kernel_log *log; /* NULL where it cannot be read */
	struct evidence baseline;
	GPtrArray *points;
	struct injector *injector;
};

static void evidence__clear(struct evidence *evidence)
{
	g_clear_pointer(&evidence->successes, g_hash_table_unref);
	g_clear_pointer(&evidence->pids, g_hash_table_unref);
	g_free(evidence->warning);
	g_free(evidence->leak);
}

static unsigned successes(const struct evidence *evidence, const struct verb *verb)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(evidence->successes, verb));
}

static int read_recording(const char *path, struct evidence *evidence, struct point_finder *finder)
{
	decoder_autoptr *decoder = NULL;
	int status = decoder__open(&decoder, path);

	for (struct event *event; status >= 0 && (status = decoder__next(decoder, &event)) > 0;
	     event__unref(event)) {
		if (event->kind != EVENT_CALL)
			continue;
		g_hash_table_add(evidence->pids, GUINT_TO_POINTER(event->pid));
		g_hash_table_insert(
			evidence->successes, (gpointer)event->verb,
			GUINT_TO_POINTER(successes(evidence, event->verb) + !event->failed));
		if (finder)
			point_finder__add(finder, event);
	}
	return status;
}

static char *next_warning(const struct sweep *sweep)
{
	return sweep->log ? kernel_log__trouble(sweep->log) : NULL;
}

/* Runs the command, under the injector if there is one yet. @finder may be NULL. */
static int gather(struct sweep *sweep, const struct workload *workload, struct evidence *evidence,
		  struct point_finder *finder)
{
	struct instrument *instruments[] = { injector__instrument(sweep->injector), NULL };
	json_auto_t *orphans = orphans__count(NULL);
	uint64_t start = clock__now();
	int err;

	g_free(next_warning(sweep));
	err = recorder__run(sweep->recorder, workload, instruments, sweep->recording,
			    &evidence->run);
	evidence->duration_ns = clock__now() - start;
	evidence->successes = g_hash_table_new(NULL, NULL);
	evidence->pids = g_hash_table_new(NULL, NULL);
	if (!err && evidence->run.interrupted)
		err = fail(-EINTR, "the sweep was interrupted");
	err = err ?: read_recording(sweep->recording, evidence, finder);
	if (!err)
		evidence->leak = orphans__describe_new(orphans, evidence->pids);
	evidence->warning = next_warning(sweep);
	g_unlink(sweep->recording);
	return err;
}

static int find_points(struct sweep *sweep)
{
	struct point_finder *finder = point_finder__new(&sweep->options);
	struct workload workload = sweep->options.workload;
	int err;

	workload.all_call_sites = true;
	err = gather(sweep, &workload, &sweep->baseline, finder);
	sweep->points = point_finder__finish(finder);
	err = err ?: run_result__check_clean(&sweep->baseline.run, workload.argv[0]);
	if (!err && sweep->baseline.leak)
		notice("leaks are not reported: even without a fault, %s", sweep->baseline.leak);
	return err;
}

static int check_usable(const struct sweep *sweep, const struct fault_point *point)
{
	g_autofree struct rule *rule = NULL;
	enum backend chosen;
	int err = rule__parse(&rule, point->rule) ?: backend__check(sweep->options.backend, rule);

	return err ?: backend__choose(sweep->options.backend, rule, &chosen);
}

/* Drops the points that no back end here can fail, and fails if that is all of them. */
static int make_injector(struct sweep *sweep)
{
	g_autoptr(GPtrArray) rules = g_ptr_array_new();
	int err = 0;

	while (rules->len < sweep->points->len) {
		struct fault_point *point = sweep->points->pdata[rules->len];

		err = check_usable(sweep, point);
		if (!err) {
			g_ptr_array_add(rules, point->rule);
			continue;
		}
		notice("passing over %s: %s", point->rule, error__text());
		g_ptr_array_remove_index(sweep->points, rules->len);
	}
	if (!rules->len)
		return err ? fail(err, "none of the calls can be made to fail here") : 0;
	g_ptr_array_add(rules, NULL);
	return injector__new(&sweep->injector, (const char *const *)rules->pdata,
			     sweep->options.backend);
}

static int prepare(struct sweep *sweep)
{
	struct workload *workload = &sweep->options.workload;
	int err = recorder__open(&sweep->recorder, HOOKS_AUTO);

	if (err)
		return err;
	if (kernel_log__open(&sweep->log))
		notice("kernel warnings are not reported: %s", error__text());
	err = find_points(sweep) ?: make_injector(sweep);
	if (!workload->timeout_ns)
		workload->timeout_ns = trial__timeout(sweep->baseline.duration_ns);
	workload->quiet = sweep->options.quiet_trials;
	return err;
}

static enum outcome judge_exit(const struct sweep *sweep, const struct fault_point *point,
			       const struct evidence *evidence)
{
	if (!injector__fired(sweep->injector))
		return OUTCOME_NOT_REACHED;
	if (evidence->run.status)
		return OUTCOME_HANDLED;
	if (successes(evidence, point->verb) >= successes(&sweep->baseline, point->verb))
		return OUTCOME_RECOVERED;
	return point->may_be_ignored ? OUTCOME_TOLERATED : OUTCOME_IGNORED;
}

static void judge(const struct sweep *sweep, const struct fault_point *point,
		  const struct evidence *evidence, struct trial *trial)
{
	enum outcome ending = judge_exit(sweep, point, evidence);

	trial->outcome = ending;
	if (ending == OUTCOME_NOT_REACHED)
		return;
	if (evidence->warning && !sweep->baseline.warning)
		trial__add_finding(trial, OUTCOME_KERNEL_WARNING, "the kernel warned: %s",
				   evidence->warning);
	trial__judge_ending(trial, sweep->options.workload.timeout_ns);
	if (ending == OUTCOME_IGNORED && !run_result__crash_signal(&trial->run))
		trial__add_finding(trial, ending,
				   "it exited with 0 and did not make up for the failed %s",
				   point->verb->name);
	if (evidence->leak && !sweep->baseline.leak)
		trial__add_finding(trial, OUTCOME_LEAK, "%s", evidence->leak);
}

static int try_point(struct sweep *sweep, size_t index, trial_reporter *report)
{
	const struct fault_point *point = sweep->points->pdata[index];
	struct trial trial = { index + 1,	 sweep->points->len,
			       point->verb,	 point->rule,
			       point->call_site, injector__backend(sweep->injector, index) };
	progress_auto *stage =
		progress__start("[%zu/%zu] %s", trial.number, trial.count, trial.rule);
	struct evidence evidence = { 0 };
	int err;

	injector__isolate(sweep->injector, index);
	err = gather(sweep, &sweep->options.workload, &evidence, NULL);
	progress__end(&stage);
	if (!err) {
		trial.run = evidence.run;
		judge(sweep, point, &evidence, &trial);
		err = report(&trial);
	}
	trial__clear(&trial);
	evidence__clear(&evidence);
	return err;
}

int sweep__run(const struct sweep_options *options, trial_reporter *report)
{
	scratch_auto *directory = scratch__new();
	g_autofree char *recording = g_build_filename(directory ?: "", "trial.data", NULL);
	struct sweep sweep = { *options, recording };
	int err = directory ? prepare(&sweep) : -EIO;

	for (size_t i = 0; !err && i < sweep.points->len; i++)
		err = try_point(&sweep, i, report);
	injector__clear(&sweep.injector);
	g_clear_pointer(&sweep.points, g_ptr_array_unref);
	evidence__clear(&sweep.baseline);
	kernel_log__close(sweep.log);
	recorder__close(sweep.recorder);
	return err;
}
