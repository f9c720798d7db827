/* Reads a recording and builds the scenario for its failure, or for all of it. */
#include "reproduction/extract/extract.h"

#include <errno.h>
#include <infiniband/ib.h>
#include <string.h>

#include "recording/decode/decoder.h"
#include "recording/trace/reader.h"
#include "reproduction/extract/scenario_builder.h"
#include "reproduction/extract/slice.h"
#include "reproduction/rule/rule.h"
#include "util/error.h"
#include "util/json.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

struct extraction {
	struct scenario_builder builder;
	const struct event *failure; /* NULL for a whole recording */
	GHashTable *ids; /* the objects of the ids that live */
	uint64_t lost;
};

static const char *describe(const struct event *event)
{
	return event->kind == EVENT_CALL ? event__verb(event) : event__kind_name(event);
}

static void add_unreplayable(struct scenario_builder *builder, const struct event *event)
{
	struct step *step = ADD_STEP(builder, "unreplayable");

	step->text =
		g_strdup_printf("%.64s (call %" G_GUINT64_FORMAT "%s%s): %.200s", describe(event),
				event->seq, event->call.err ? ", " : "",
				event->call.err ? errno__name(event->call.err) : "", error__text());
	g_strdelimit(step->text, "#", '_');
}

/* A client connects to the port that the kernel chose for a listener, so that must be the same. */
static void follow_port(struct extraction *extraction, const struct event *call, struct step *step)
{
	struct built_object *id =
		scenario_builder__object(&extraction->builder, call->object->name);
	struct operand *address = id->bind ? step__arg(id->bind, "addr") : NULL;
	struct value bound;

	if (step && step__is(step, "rdma_bind_addr"))
		id->bind = step;
	if (address && event__reply_named(call, "src_addr", &bound))
		id->port = sockaddr__port(&bound);
	if (!address || !id->port || !event__is(call, "rdma_listen"))
		return;
	if (address->kind == OPERAND_LOCAL)
		address->value.number = id->port;
	else if (sockaddr__port(&address->value) == 0 && sockaddr__family(&address->value) != AF_IB)
		((struct sockaddr_in *)(void *)address->value.bytes)->sin_port = htons(id->port);
}

static int by_age(const void *left, const void *right)
{
	const struct object *a = left, *b = right;

	return (a->created_seq > b->created_seq) - (a->created_seq < b->created_seq);
}

/* A process that exits gives up its ports without a call. */
static void release_ids(struct extraction *extraction)
{
	g_autoptr(GList) ids = g_list_sort(g_hash_table_get_keys(extraction->ids), by_age);

	for (const GList *link = ids; link; link = link->next) {
		const struct object *id = link->data;

		if (!id->destroyed_seq)
			continue;
		ADD_STEP(&extraction->builder, "rdma_destroy_id", { { "id", .name = id->name } },
			 .comment = "The program left this to its exit.");
		g_hash_table_remove(extraction->ids, id);
	}
}

/*
 * The library issues these by itself when a scenario runs, or they serve traffic that is left out.
 */
static bool is_folded(const struct event *call)
{
	return call->verb && !event__is_failure(call) &&
	       (call->verb->flags & (VERB_INTERNAL | VERB_DATA_PATH) ||
		call->verb->flags == (VERB_VENDOR | VERB_QUERY) ||
		event__is(call, "rdma_migrate_id"));
}

static int add_call(struct extraction *extraction, const struct event *call)
{
	struct object *id =
		call->object && call->object->kind == OBJECT_CM_ID ? call->object : NULL;
	struct step *step = NULL;

	if (!is_folded(call)) {
		int err = scenario_builder__add_call(&extraction->builder, call);

		if (err)
			return err;
		step = scenario__last(extraction->builder.scenario);
	}
	if (call->call.route == ROUTE_CLOSE)
		release_ids(extraction);
	if (!id || call->failed)
		return 0;
	follow_port(extraction, call, step);
	if (step && *step->name)
		g_hash_table_add(extraction->ids, object__ref(id));
	else if (step && step__is(step, "rdma_destroy_id"))
		g_hash_table_remove(extraction->ids, id);
	return 0;
}

static int expect_short_grant(struct scenario_builder *builder, const struct event *finding)
{
	struct step *step;

	if (!finding->shortfalls || builder->last_call != finding->seq)
		return fail(-EOPNOTSUPP, "it is not the outcome of a call");
	step = scenario__last(builder->scenario);
	for_each_element(struct shortfall, shortfall, finding->shortfalls)
		operands__put(step->reply, &(struct operand){ shortfall->granted_in,
							      .value.number = shortfall->granted });
	return 0;
}

static int expect_async_event(struct scenario_builder *builder, const struct event *event)
{
	const struct notification *raised = event__notification(event);

	if (!g_hash_table_size(builder->rules) || !raised || raised->type == UNSET)
		return fail(-EOPNOTSUPP, "what raised it is not a call of the recording");
	ADD_STEP(builder, "get_async_event", { { "event_type", raised->type } });
	return 0;
}

static int expect_broken_qp(struct scenario_builder *builder, const struct event *event)
{
	if (!event__is_injected(event) || !event->object ||
	    !scenario_builder__object(builder, event->object->name)->maker)
		return fail(-EOPNOTSUPP, "it is not a call");
	if (!g_hash_table_contains(builder->rules, scenario__last(builder->scenario)))
		return fail(-EOPNOTSUPP, "the send that its rule acted on was not recorded");
	ADD_STEP(builder, "query_qp",
		 { { "qp", .name = event->object->name },
		   { "attr_mask", IBV_QP_STATE },
		   { "qp_state", IBV_QPS_ERR } });
	return 0;
}

static int add_event(struct extraction *extraction, const struct event *event)
{
	const struct notification *work = event__notification(event);

	if (event->kind == EVENT_OTHER && event != extraction->failure && event->object && work &&
	    work->request.receive) {
		scenario_builder__object(&extraction->builder, event->object->name)
			->failed_receive = &work->request;
		return 0;
	}
	switch (event->kind) {
	case EVENT_CALL:
		return add_call(extraction, event);
	case EVENT_COMPLETION:
		return scenario_builder__add_completion(&extraction->builder, event);
	case EVENT_FINDING:
		return expect_short_grant(&extraction->builder, event);
	case EVENT_ASYNC:
		return expect_async_event(&extraction->builder, event);
	case EVENT_CM:
		return 0; /* its call has said it all */
	default:
		return expect_broken_qp(&extraction->builder, event);
	}
}

static bool is_kept(const struct extraction *extraction, const struct event *event)
{
	if (extraction->failure)
		return event->kind != EVENT_LOST || event == extraction->failure;
	if (event->kind == EVENT_CALL)
		return !event->harmless;
	return event->failed && event->kind != EVENT_LOST && event->kind != EVENT_OTHER;
}

static void write_heading(struct scenario *scenario, const struct event *event, bool whole)
{
	const struct device *device = network__device(event__host_network(event), event->device);
	g_autofree char *subject = whole ? g_strdup("Every call") :
					   g_strdup_printf("Call %" G_GUINT64_FORMAT, event->seq);
	g_autofree char *caller =
		event->consumer ?
			g_strdup_printf("%s, as a program would make it", event->consumer) :
			g_strdup(event->process->comm ?: "a program");

	scenario->comment = g_strdup_printf(
		"%s of %s, recorded on Linux %s%s%s.", subject, caller,
		json__text(event->host->facts, "kernel.release", "(unknown)"),
		device ? " with " : "", device ? device->module ?: "an unknown driver" : "");
	g_strdelimit(scenario->comment, "\n", ' ');
}

static int check_length(const struct extraction *extraction)
{
	const struct scenario *scenario = extraction->builder.scenario;

	if (scenario->steps->len <= SCENARIO_MAX_STEPS)
		return 0;
	return fail(-E2BIG, "%s needs more than %d steps, which is the limit%s", scenario->source,
		    SCENARIO_MAX_STEPS, extraction->failure ? "" : " (name one call with --call)");
}

static int take(struct extraction *extraction, const struct event *event)
{
	struct scenario_builder *builder = &extraction->builder;
	bool ends = extraction->failure && event->seq == extraction->failure->seq;
	int err;

	extraction->lost += event->kind == EVENT_LOST;
	if (!is_kept(extraction, event))
		return 0;
	if (!builder->scenario->comment && (ends || !extraction->failure))
		write_heading(builder->scenario, event, !ends);
	err = add_event(extraction, event);
	if (err && ends)
		return fail_context(err, "%s (call %" G_GUINT64_FORMAT ") cannot be replayed",
				    describe(event), event->seq);
	if (err)
		add_unreplayable(builder, event);
	return check_length(extraction);
}

/* librdmacm starts by making, binding and destroying an id, to learn whether AF_IB works. */
static unsigned calls_by_library(const struct step *step)
{
	return step__is(step, "rdma_create_id") || step__is(step, "rdma_bind_addr") ||
	       step__is(step, "rdma_destroy_id");
}

/* Each injected call gets a rule of its own, which finds it by its place among its verb's calls. */
static void add_faults(struct scenario_builder *builder)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
	const struct scenario *scenario = builder->scenario;

	for_each_pointer(struct step, step, scenario->steps) {
		unsigned nth = GPOINTER_TO_UINT(g_hash_table_lookup(counts, step->verb)) + 1;
		const char *text = g_hash_table_lookup(builder->rules, step);
		g_autofree struct rule *rule = NULL;

		g_hash_table_insert(counts, (void *)step->verb, GUINT_TO_POINTER(nth));
		if (!text || rule__parse(&rule, text))
			continue;
		/* The label is also on the call that fetched an injected event. */
		if (step__is(step, rule->verb->name))
			ADD_STEP(builder, "fault", .before = scenario__step(scenario, 0))->text =
				rule__for_call(rule, nth + calls_by_library(step));
	}
	scenario_builder__place_waiting(builder);
}

static void name_failure(struct scenario_builder *builder)
{
	struct step *step = scenario__last(builder->scenario);

	for (unsigned i = 1; step->err && step__creates(step) && !*step->name; i++) {
		g_autofree char *name =
			g_strdup_printf("%s%u", object_kind__prefix(step__creates(step)), i);

		if (!scenario_builder__object(builder, name)->maker)
			g_strlcpy(step->name, name, sizeof(step->name));
	}
}

static int finish(struct extraction *extraction)
{
	struct scenario_builder *builder = &extraction->builder;

	if (!builder->scenario->steps->len)
		return fail(
			-EOPNOTSUPP,
			"there is nothing to replay in %s: the library makes such calls by itself",
			builder->scenario->source);
	if (extraction->lost)
		notice("%s lost events, so the scenario may lack calls", builder->scenario->source);
	if (extraction->failure)
		name_failure(builder);
	if (!builder->real_peer)
		scenario_builder__add_stand_ins(builder);
	scenario_builder__place_waiting(builder);
	add_faults(builder);
	return check_length(extraction) ?: scenario__check(builder->scenario);
}

static struct extraction begin(const char *recording, const struct event *failure, bool real_peer)
{
	struct extraction extraction = { .failure = failure };

	extraction.ids = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)object__unref, NULL);
	scenario_builder__init(&extraction.builder, recording, real_peer);
	return extraction;
}

/* Gives the scenario unless there has been an error @err, and frees the rest. */
static int end(struct extraction *extraction, int err, struct scenario **scenario)
{
	err = err ?: finish(extraction);
	if (!err)
		*scenario = g_steal_pointer(&extraction->builder.scenario);
	scenario_builder__clear(&extraction->builder);
	g_hash_table_unref(extraction->ids);
	return err;
}

int scenario__from_slice(struct scenario **scenario, const GPtrArray *slice, bool real_peer)
{
	const struct event *failure = slice->pdata[slice->len - 1];
	struct extraction extraction = begin(failure->host->path, failure, real_peer);
	int err = 0;

	for (guint i = 0; !err && i < slice->len; i++)
		err = take(&extraction, slice->pdata[i]);
	return end(&extraction, err, scenario);
}

static int extract_whole(struct scenario **scenario, const char *recording, bool real_peer)
{
	struct extraction extraction = begin(recording, NULL, real_peer);
	decoder_autoptr *decoder = NULL;
	struct event *event;
	int status = decoder__open(&decoder, recording);

	while (!status && (status = decoder__next(decoder, &event)) > 0) {
		status = take(&extraction, event);
		event__unref(event);
	}
	return end(&extraction, status, scenario);
}

static bool is_wanted(const struct event *event, uint64_t seq)
{
	return seq ? event->seq == seq : event__is_failure(event) && event->kind != EVENT_LOST;
}

/* A call that succeeded is the answer only if no error event or finding shares its seq. */
static int read_slice(GPtrArray **slice, const char *recording, uint64_t seq)
{
	slicer_autoptr *slicer = slicer__new();
	decoder_autoptr *decoder = NULL;
	int status = decoder__open(&decoder, recording);

	while (status >= 0) {
		event_autoptr *event = NULL;

		status = decoder__next(decoder, &event);
		if (status <= 0 || (*slice && event->seq != seq))
			break;
		slicer__feed(slicer, event);
		if (!is_wanted(event, seq) || (*slice && !event->failed))
			continue;
		g_clear_pointer(slice, g_ptr_array_unref);
		*slice = slicer__cut(slicer, event);
		if (event->failed)
			break;
	}
	while (status > 0 && slicer__is_unfinished(slicer)) {
		event_autoptr *event = NULL;

		status = decoder__next(decoder, &event);
		if (status > 0)
			slicer__feed(slicer, event);
	}
	if (status < 0 || *slice)
		return MIN(status, 0);
	if (seq)
		return fail(-ENOENT,
			    "%s has no call %" G_GUINT64_FORMAT " (see 'verbtrace report')",
			    recording, seq);
	return fail(-ENOENT,
		    "%s holds no failure that a scenario can repeat (name a call with --call)",
		    recording);
}

int scenario__extract(struct scenario **scenario, const char *recording,
		      const struct extract_options *options)
{
	g_autoptr(GPtrArray) slice = NULL;
	const struct notification *event;
	int err;

	if (options->whole)
		return extract_whole(scenario, recording, options->real_peer);
	err = read_slice(&slice, recording, options->seq);
	/* An error event that librdmacm made up comes from a call that failed. */
	event = err ? NULL : event__notification(slice->pdata[slice->len - 1]);
	if (event && event->failed_call) {
		uint64_t cause = event->failed_call;

		g_clear_pointer(&slice, g_ptr_array_unref);
		err = read_slice(&slice, recording, cause);
	}
	return err ?: scenario__from_slice(scenario, slice, options->real_peer);
}

int scenario__open(struct scenario **scenario, const char *input,
		   const struct extract_options *options)
{
	bool regular = g_file_test(input, G_FILE_TEST_IS_REGULAR);
	int err;

	if (trace__is_recording(input) || (!regular && g_str_has_suffix(input, ".data")))
		return scenario__extract(scenario, input, options);
	err = scenario__load(scenario, input);
	if (err || !options->seq)
		return err;
	g_clear_pointer(scenario, scenario__free);
	return fail(-EINVAL, "%s is not a recording, so --call does not apply to it", input);
}
