/* The instrument that puts together the watchers of failures with no failing system call. */
#include "recording/watch/async_failures.h"

#include "live_records.h"
#include "recording/probes/library.h"
#include "recording/watch/process_watch.h"
#include "util/error.h"
#include "util/json.h"
#include "verbs/verb.h"

struct async_failures {
	struct instrument instrument;
	struct async_failure_options options;
	struct qp_tracker *tracker;
	struct completion_hooks *hooks;
	struct qp_poller *poller;
	struct library_probes *library;
	struct process_watch *watch;
};

static enum hooked_drivers hooked_drivers(const struct async_failures *failures)
{
	if (failures->options.no_driver_hooks)
		return DRIVERS_NONE;
	return failures->options.spare_software ? DRIVERS_OF_CARDS : DRIVERS_ALL;
}

static int arm_library(struct async_failures *failures, struct capture *capture)
{
	const struct library_context context = { capture, failures->tracker, failures->poller,
						 failures->hooks };
	const struct site_choice choice = {
		.status_str = hooked_drivers(failures) != DRIVERS_ALL ||
			      qp_tracker__has_hardware(failures->tracker),
		.refusals = failures->options.library,
		.data_path = failures->options.data_path,
	};
	bool asked = choice.refusals || choice.data_path;
	int err;

	if (!asked && !choice.status_str)
		return 0;
	if (choice.data_path)
		notice("--data-path traps into the kernel at every post and poll, in every process "
		       "that uses the provider: expect microseconds more for each, and changed timing");
	err = library_probes__arm(&failures->library, &choice, &context);
	if (err && !asked)
		library_probes__report_missing(
			capture, "refusals and error completions inside the libraries");
	return asked ? err : 0;
}

static void disarm(struct instrument *instrument)
{
	struct async_failures *failures = (struct async_failures *)instrument;

	g_clear_pointer(&failures->watch, process_watch__finish);
	g_clear_pointer(&failures->library, library_probes__disarm);
	g_clear_pointer(&failures->poller, qp_poller__finish);
	g_clear_pointer(&failures->hooks, completion_hooks__disarm);
	g_clear_pointer(&failures->tracker, qp_tracker__free);
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct async_failures *failures = (struct async_failures *)instrument;
	int err;

	failures->tracker = qp_tracker__new(capture);
	failures->hooks =
		completion_hooks__arm(capture, failures->tracker, hooked_drivers(failures));
	failures->poller = qp_poller__new(capture, failures->tracker, failures->hooks);
	failures->watch = process_watch__new(capture, failures->tracker, failures->hooks);
	capture__add_host_facts(
		capture,
		json_pack("{s{sb sb sb sb}}", "watched", "library", failures->options.library,
			  "providers", !failures->options.hands_off, "data_path",
			  failures->options.data_path, "driver_hooks",
			  failures->hooks && hooked_drivers(failures) == DRIVERS_ALL));
	err = failures->options.hands_off ? 0 : arm_library(failures, capture);
	if (err)
		disarm(instrument);
	return err;
}

static void on_start(struct instrument *instrument, pid_t pid)
{
	struct async_failures *failures = (struct async_failures *)instrument;

	if (failures->options.running)
		qp_tracker__adopt(failures->tracker);
	process_watch__start(failures->watch, pid, failures->options.running,
			     failures->options.several);
}

static void on_record(struct instrument *instrument, const void *record, size_t size G_GNUC_UNUSED)
{
	struct async_failures *failures = (struct async_failures *)instrument;
	const struct ring_unseen *unseen = record;

	if (unseen->header.type == RING_UNSEEN && unseen->kind == OBJECT_QP)
		qp_tracker__lose_sight(failures->tracker, unseen->file);
	process_watch__on_record(failures->watch, record);
	if (failures->hooks)
		completion_hooks__on_record(failures->hooks, record);
	if (failures->library)
		library_probes__on_record(failures->library, record);
}

static void on_call(struct instrument *instrument, struct record *call, uint32_t kernel_tid)
{
	struct async_failures *failures = (struct async_failures *)instrument;

	qp_tracker__on_call(failures->tracker, call);
	process_watch__on_call(failures->watch, &call->call);
	if (failures->library)
		library_probes__on_call(failures->library, call, kernel_tid);
}

/* The library's probes note the sizes that a creation asked for. */
static bool can_skip(const struct verb *verb)
{
	return !verb__creates(verb) &&
	       (!verb->args || verb->args->object != OBJECT_QP || verb->flags & VERB_QUERY);
}

/* An injector records the QPs that it breaks. */
static void on_event(struct instrument *instrument, const json_t *event)
{
	struct owned_qp *qp = NULL;

	if (json__flag(event, "injected") && json__is_text(event, "kind", "qp_error"))
		qp = qp_tracker__qp(((struct async_failures *)instrument)->tracker,
				    json__text(event, "device", NULL),
				    json__number(event, "qp_num", 0));
	if (qp)
		qp->reported = true;
}

static void on_idle(struct instrument *instrument)
{
	struct async_failures *failures = (struct async_failures *)instrument;

	qp_poller__poll(failures->poller);
	process_watch__on_idle(failures->watch);
	if (failures->hooks)
		completion_hooks__on_idle(failures->hooks);
}

static void on_module(struct instrument *instrument, const char *name)
{
	struct async_failures *failures = (struct async_failures *)instrument;

	if (failures->hooks)
		completion_hooks__on_module(failures->hooks, name);
}

struct instrument *async_failures__new(const struct async_failure_options *options)
{
	struct async_failures failures = {
		.instrument = { .arm = arm,
				.on_start = on_start,
				.on_record = on_record,
				.on_call = on_call,
				.can_skip = can_skip,
				.on_event = on_event,
				.on_idle = on_idle,
				.on_module = on_module,
				.disarm = disarm },
		.options = *options,
	};

	return g_memdup2(&failures, sizeof(failures));
}
