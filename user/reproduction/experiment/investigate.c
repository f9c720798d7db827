/* Makes a failed call happen again, and asks for its check, its cause and a fix. */
#include "reproduction/experiment/investigate.h"

#include <errno.h>
#include <string.h>

#include "locate/debuginfo/debuginfo.h"
#include "recording/decode/decoder.h"
#include "recording/host/host.h"
#include "reproduction/experiment/check.h"
#include "reproduction/experiment/fix.h"
#include "reproduction/experiment/replay.h"
#include "reproduction/extract/extract.h"
#include "util/error.h"
#include "util/json.h"

/* Reads up to @call, which leaves @decoder with the objects that lived then. */
static int revisit(struct decoder **decoder, const struct event *call, struct target *target)
{
	int status = decoder__open(decoder, call->host->path);
	struct event *event;

	*target = (struct target){ call->verb, call->call.err, 0 };
	while (status >= 0 && (status = decoder__next(*decoder, &event)) > 0) {
		bool reached = event->seq == call->seq;

		target->skip += !reached && event->verb == call->verb &&
				event->call.err == call->call.err &&
				event->call.route != ROUTE_LIBRARY;
		event__unref(event);
		if (reached)
			break;
	}
	return MIN(status, 0);
}

/* The same errno from another driver says nothing about the recorded failure. */
static int require_driver(const struct event *call, const json_t *here)
{
	const struct device *recorded = host__device(call->host, call->device);
	network_autoptr *local = network__new(here);

	if (!local->devices.count)
		return fail(-ENODEV, "this host has no RDMA device to replay it on");
	for_each_item(device, local->devices)
		if (!recorded || !recorded->module || !g_strcmp0(device->module, recorded->module))
			return 0;
	return fail(-ENODEV, "it failed on a device of %s, and this host has none",
		    recorded->module);
}

/* Gives a scenario whose last step fails here with the recorded errno. */
static int reproduce(const struct event *call, const json_t *here, struct scenario **result)
{
	scenario_autofree struct scenario *scenario = NULL;
	int err = require_driver(call, here);
	enum replay_result outcome;

	if (err)
		return err;
	err = scenario__extract(&scenario, call->host->path,
				&(struct extract_options){ .seq = call->seq });
	if (err)
		return fail_context(err, "it cannot be replayed");
	outcome = scenario__try(scenario, NULL, scenario->steps->len - 1);
	if (outcome == REPLAY_SUCCEEDS)
		return fail(-ENOENT, "the failure did not recur: in a replay, the call succeeds");
	if (outcome == REPLAY_NEITHER)
		return fail_context(-ENOENT, "the failure did not recur in a replay");
	*result = g_steal_pointer(&scenario);
	return 0;
}

/*
 * A recorded origin saves a run, if its offsets still hold: no module changes within a boot unseen.
 */
static struct origin *known_origin(const struct event *call, const json_t *here)
{
	static const char *const identity[] = { "kernel.boot_id", "kernel.build_id" };

	for (size_t i = 0; i < G_N_ELEMENTS(identity); i++)
		if (!json_equal(json__at(here, identity[i]),
				json__at(call->host->facts, identity[i])))
			return NULL;
	return origin__read(call->notes);
}

/* Returns -ENOENT if @workload did not fail as @call did, and where it did. */
static int probe(struct investigation *investigation, struct event *call, const json_t *here,
		 const struct workload *workload, const struct target *target)
{
	const char *recorded = json__text(call->notes, "origin.function", NULL);
	check_query_auto query = { workload, *target, known_origin(call, here) };
	int err = investigation->recorder ? 0 : recorder__open(&investigation->recorder);

	if (err)
		return -EPERM;
	err = experiment__find_check(investigation->recorder, &query, investigation->debug_dir);
	if (err)
		return err;
	if (recorded && !origin__is_in_function(query.origin, recorded))
		return fail(
			-ENOENT,
			"the failure did not recur: when run again, the call is refused by %s and not by %s",
			query.origin->frame.function, recorded);
	if (!recorded)
		origin__write(query.origin, call->notes);
	check__write(query.check, call->notes);
	json__put(call->notes, "check_unknown", json__string(query.why_unknown));
	return 0;
}

static int probe_replay(struct investigation *investigation, struct event *call, const json_t *here,
			const struct scenario *scenario)
{
	struct replay *replay = replay__new(scenario, NULL);
	struct workload workload = replay__workload(replay);
	struct target target;
	int err = replay__target(replay, scenario->steps->len - 1, &target);

	if (!err)
		err = probe(investigation, call, here, &workload, &target);
	replay__free(replay);
	return err;
}

static int point_to_program(int err)
{
	g_autofree char *why = g_strdup(error__text());

	return fail(err, "%s ('verbtrace explain -- CMD' probes the program itself)", why);
}

/*
 * Leaves *@scenario only if it stands for the recorded failure, so that fixes may be tested on it.
 */
static int find_check(struct investigation *investigation, struct event *call,
		      const struct target *target, struct scenario **scenario)
{
	json_auto_t *here = host__snapshot();
	int err = reproduce(call, here, scenario);

	if (call->call.route == ROUTE_LIBRARY)
		return 0;
	if (!err)
		err = probe_replay(investigation, call, here, *scenario);
	if (err == -ENOENT)
		scenario__clear(scenario);
	if (*scenario || !call->verb)
		return err;
	if (!investigation->program)
		return err == -ENODEV ? err : point_to_program(err);
	notice("%s; running %s again under the probes", error__text(),
	       investigation->program->argv[0]);
	return probe(investigation, call, here, investigation->program, target);
}

int investigation__explain(struct investigation *investigation, struct event *call)
{
	scenario_autofree struct scenario *scenario = NULL;
	decoder_autoptr *decoder = NULL;
	g_autoptr(GPtrArray) live = NULL;
	check_auto *saved = check__read(call->notes);
	struct target target;
	int err;

	if (!call->notes)
		call->notes = json_object();
	/* An answer that was saved may only lack its lines. */
	if (saved) {
		if (!saved->line && debuginfo__add_lines(saved, investigation->debug_dir) &&
		    investigation->debug_dir)
			notice("%s", error__text());
		check__write(saved, call->notes);
		return 0;
	}
	err = revisit(&decoder, call, &target);
	if (err)
		return err;
	live = decoder__live_objects(decoder);
	json_object_del(call->notes, "check_unknown");
	if (!event__is_injected(call) && find_check(investigation, call, &target, &scenario))
		json__put(call->notes, "check_unknown", json__string(error__text()));
	if (scenario || !json__at(call->notes, "cause"))
		experiment__find_fix(&(struct evidence){ call, live }, scenario, call->notes);
	return 0;
}

void investigation__end(struct investigation *investigation)
{
	if (investigation->recorder)
		recorder__close(g_steal_pointer(&investigation->recorder));
}
