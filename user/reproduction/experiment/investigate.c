/* Makes a failed call happen again, and asks for its check, its cause and a fix. */
#include "reproduction/experiment/investigate.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "diagnosis/causes/firmware.h"
#include "locate/debuginfo/debuginfo.h"
#include "recording/decode/remarks.h"
#include "recording/host/host.h"
#include "reproduction/experiment/check.h"
#include "reproduction/experiment/fix.h"
#include "reproduction/experiment/grant.h"
#include "reproduction/experiment/replay.h"
#include "reproduction/experiment/status.h"
#include "reproduction/extract/extract.h"
#include "reproduction/extract/slice.h"
#include "util/error.h"
#include "util/json.h"
#include "util/progress.h"

/* Each costs a look at every live object. */
#define MOST_COMPLETIONS_CUT 64

struct cutter {
	struct slicer *slicer;
	const struct event *latest;
	GHashTable *completions; /* event -> its slice, which holds it */
};

static void start_slicer(void *context, const struct host *host G_GNUC_UNUSED)
{
	struct cutter *cutter = context;

	slicer__clear(&cutter->slicer);
	cutter->slicer = slicer__new();
}

/* A completion gets its group only at the end of the reading, when its objects are gone. */
static void feed_slicer(void *context, const struct event *event)
{
	struct cutter *cutter = context;

	cutter->latest = event;
	slicer__feed(cutter->slicer, (struct event *)event);
	if (completion__has_setter(event) &&
	    g_hash_table_size(cutter->completions) < MOST_COMPLETIONS_CUT)
		g_hash_table_insert(cutter->completions, (void *)event,
				    slicer__cut(cutter->slicer, (struct event *)event));
}

static void cut_slice(void *context, struct failure_group *group)
{
	struct cutter *cutter = context;
	struct event *event = group->first;
	GPtrArray *slice = g_hash_table_lookup(cutter->completions, event);

	if (event__is_injected(event))
		return;
	if (slice)
		group->slice = g_ptr_array_ref(slice);
	else if (event->kind == EVENT_CALL || event->call.err || event->shortfalls ||
		 (event == cutter->latest && completion__has_setter(event)))
		group->slice = slicer__cut(cutter->slicer, event);
}

int investigation__read(struct summary **summary, const char *const *paths, uint64_t seq)
{
	g_autoptr(GHashTable) completions =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
	struct cutter cutter = { .completions = completions };
	int err = summary__read_to_explain(
		summary, paths, seq,
		&(struct visitor){ start_slicer, feed_slicer, &cutter, cut_slice });

	slicer__clear(&cutter.slicer);
	return err;
}

int investigation__require_driver(const struct event *call)
{
	const struct device *recorded = host__device(call->host, call->device);
	network_autoptr *local = host__read_devices();

	if (!local->devices.count)
		return fail(-ENODEV, "this host has no RDMA device to replay it on");
	for_each_item(device, local->devices)
		if (!recorded || !recorded->module || !g_strcmp0(device->module, recorded->module))
			return 0;
	return fail(-ENODEV, "it was made on a device of %s, and this host has none",
		    recorded->module);
}

/* Gives a scenario whose last step fails here with the recorded errno. */
static int reproduce(const struct failure_group *group, struct scenario **result)
{
	scenario_autofree struct scenario *scenario = NULL;
	int err = investigation__require_driver(group->first);
	enum replay_result outcome;

	if (err)
		return err;
	err = scenario__from_slice(&scenario, group->slice, false);
	if (err)
		return fail_context(err, "it cannot be replayed");
	outcome = scenario__try(scenario, NULL);
	/* Some providers refuse without setting errno: the program then sees an earlier call's. */
	if (outcome == REPLAY_NEITHER && group->first->call.route == ROUTE_LIBRARY) {
		scenario__last(scenario)->err = EIO;
		outcome = scenario__try(scenario, NULL);
	}
	if (outcome == REPLAY_SUCCEEDS)
		return fail(-ENOENT, "the failure did not recur: in a replay, the call succeeds");
	if (outcome == REPLAY_NEITHER)
		return fail_context(-ENOENT, "the failure did not recur in a replay");
	*result = g_steal_pointer(&scenario);
	return 0;
}

/* A recorded origin saves a run, if its offsets still hold: no module changes within a boot unseen.
 */
static bool is_same_boot(const struct event *call, const json_t *here)
{
	return json_equal(json__at(here, "kernel.boot_id"),
			  json__at(call->host->facts, "kernel.boot_id")) &&
	       json_equal(json__at(here, "kernel.build_id"),
			  json__at(call->host->facts, "kernel.build_id"));
}

/* Returns -ENOENT if @workload did not fail as @call did, and where it did. */
static int probe(struct investigation *investigation, struct event *call, const json_t *here,
		 const struct workload *workload, const struct target *target)
{
	struct diagnosis *diagnosis = event__diagnosis(call);
	const char *recorded = diagnosis->origin ? diagnosis->origin->frame.function : NULL;
	check_query_auto query = { workload, *target,
				   is_same_boot(call, here) ? origin__read(call->notes) : NULL };
	int err;

	if (recorder__open(&investigation->recorder, HOOKS_AUTO))
		return -EPERM;
	if (call->kind == EVENT_COMPLETION)
		return experiment__explain_status(investigation->recorder, workload, call,
						  investigation->debug_dir);
	if (call->shortfalls)
		return experiment__explain_grant(investigation->recorder, workload, target, call,
						 investigation->debug_dir);
	err = experiment__find_check(investigation->recorder, &query, investigation->debug_dir);
	if (err)
		return err;
	if (recorded && !origin__is_in_function(query.origin, recorded))
		return fail(
			-ENOENT,
			"the failure did not recur: when run again, the call is refused by %s and not by %s",
			query.origin->frame.function, recorded);
	if (!recorded)
		diagnosis->origin = g_steal_pointer(&query.origin);
	diagnosis->check = g_steal_pointer(&query.check);
	diagnosis->why_unknown = g_steal_pointer(&query.why_unknown);
	return 0;
}

static int probe_replay(struct investigation *investigation, struct event *call, const json_t *here,
			const struct scenario *scenario)
{
	replay_autoptr *replay = replay__new(scenario, NULL);
	struct target target = { 0 };
	int err = call->kind == EVENT_COMPLETION ? 0 : replay__target(replay, &target);

	return err ?: probe(investigation, call, here, &replay->workload, &target);
}

/* A driver treats the kernel's verbs and a program's apart, so the same errno proves nothing. */
static int require_origin(const struct event *call)
{
	if (!call->consumer || !call->verb || call->verb->flags & VERB_CM ||
	    event__diagnosis(call)->origin)
		return 0;
	return fail(
		-ENOENT,
		"no origin was recorded by which to tell that a replay fails alike (use --kernel-users)");
}

/*
 * Leaves *@scenario only if it stands for the recorded failure, so that fixes may be tested on it.
 */
static int find_check(struct investigation *investigation, const struct failure_group *group,
		      struct scenario **scenario)
{
	struct event *call = group->first;
	struct target target = { call->verb, call->call.err, group->alike_before };
	json_auto_t *here = host__snapshot();
	int err = require_origin(call) ?: reproduce(group, scenario);

	/* No check of the kernel refused these. */
	if (call->call.route == ROUTE_LIBRARY || event__refused_by_firmware(call))
		return 0;
	if (!err)
		err = probe_replay(investigation, call, here, *scenario);
	if (err == -ENOENT)
		scenario__clear(scenario);
	if (!*scenario && call->consumer)
		return fail_context(err, "%s made the call, and only a program's can be probed",
				    call->consumer);
	if (*scenario || (!call->verb && call->kind != EVENT_COMPLETION))
		return err;
	if (!investigation->program && err == -ENODEV)
		return err;
	if (!investigation->program)
		return fail(err, "%s ('verbtrace explain -- CMD' probes the program itself)",
			    error__text());
	notice("%s; running %s again under the probes", error__text(),
	       investigation->program->argv[0]);
	investigation->ran_program = true;
	return probe(investigation, call, here, investigation->program, &target);
}

static bool plays_back(void)
{
	network_autoptr *local = host__read_devices();

	for_each_item(device, local->devices)
		if (!g_strcmp0(device->board_id, FIRMWARE_PLAYBACK_BOARD))
			return true;
	return false;
}

void investigation__explain(struct investigation *investigation, const struct failure_group *group)
{
	struct event *call = group->first;
	struct diagnosis *diagnosis = event__diagnosis(call);
	scenario_autofree struct scenario *scenario = NULL;
	progress_auto *stage = progress__start("explaining call %" PRIu64, call->seq);

	/* An answer that was saved may only lack its lines. */
	if (diagnosis->check) {
		if (!diagnosis->check->line &&
		    debuginfo__add_lines(diagnosis->check, investigation->debug_dir) &&
		    investigation->debug_dir)
			notice("%s", error__text());
		return;
	}
	g_clear_pointer(&diagnosis->why_unknown, g_free);
	if (group->slice && find_check(investigation, group, &scenario))
		diagnosis->why_unknown = g_strdup(error__text());
	if (call->kind == EVENT_COMPLETION && group->slice)
		return;
	if ((!scenario || call->shortfalls) && diagnosis->cause.text)
		return;
	experiment__find_fix(
		&(struct evidence){ call, diagnosis->origin, diagnosis->check, group->related },
		scenario, &diagnosis->cause);
	if (event__refused_by_firmware(call))
		cause__blame_firmware(&diagnosis->cause, call, plays_back());
}
