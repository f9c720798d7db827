/* Reads a recording and builds the scenario for its failure, or for all of it. */
#include "reproduction/extract/extract.h"

#include <errno.h>
#include <infiniband/ib.h>
#include <string.h>

#include "recording/decode/decoder.h"
#include "recording/trace/reader.h"
#include "reproduction/extract/scenario_builder.h"
#include "reproduction/extract/slice.h"
#include "reproduction/inject/rule.h"
#include "util/error.h"
#include "util/json.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

struct extraction {
	struct scenario_builder builder;
	struct slice *slice; /* NULL for a whole recording */
	GHashTable *binds; /* an id's name -> its rdma_bind_addr step */
	GHashTable *ports; /* such a step -> the port that it got */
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

	step->seq = event->seq;
	step->text =
		g_strdup_printf("%.64s (call %" G_GUINT64_FORMAT "%s%s): %.200s", describe(event),
				event->seq, event->call.err ? ", " : "",
				event->call.err ? errno__name(event->call.err) : "", error__text());
	g_strdelimit(step->text, "#", '_');
}

/* A client connects to the port that the kernel chose for a listener, so that must be the same. */
static void follow_port(struct extraction *extraction, const struct event *call, struct step *step)
{
	struct step *bind = g_hash_table_lookup(extraction->binds, call->object->name);
	struct operand *address = bind ? step__arg(bind, "addr") : NULL;
	struct value bound;
	uint16_t port;

	if (step && step__is(step, "rdma_bind_addr"))
		g_hash_table_insert(extraction->binds, g_strdup(call->object->name), step);
	if (!address)
		return;
	if (event__reply(call, fields__named(call->verb->reply, "src_addr"), &bound))
		g_hash_table_insert(extraction->ports, bind,
				    GUINT_TO_POINTER(sockaddr__port(&bound)));
	port = GPOINTER_TO_UINT(g_hash_table_lookup(extraction->ports, bind));
	if (!port || !event__is(call, "rdma_listen"))
		return;
	if (address->kind == OPERAND_LOCAL)
		address->value.number = port;
	else if (sockaddr__port(&address->value) == 0 && sockaddr__family(&address->value) != AF_IB)
		((struct sockaddr_in *)(void *)address->value.bytes)->sin_port = htons(port);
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

static struct step *last_step(const struct scenario_builder *builder)
{
	return scenario__step(builder->scenario, builder->scenario->steps->len - 1);
}

/*
 * The library issues these by itself when a scenario runs, or they serve traffic that is left out.
 */
static bool is_folded(const struct event *call)
{
	return call->verb && !event__is_failure(call) &&
	       (call->verb->flags & (VERB_INTERNAL | VERB_DATA_PATH) ||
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
		step = last_step(&extraction->builder);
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
	struct step *step = builder->scenario->steps->len ? last_step(builder) : NULL;
	const json_t *shortfall;
	size_t i;

	if (!step || step->seq != finding->seq || !json__at(finding->notes, "shortfalls"))
		return fail(-EOPNOTSUPP, "it is not the outcome of a call");
	json_array_foreach(json__at(finding->notes, "shortfalls"), i, shortfall) {
		const char *name = json__text(shortfall, "field", "");
		struct operand operand = { .value.number = json__number(shortfall, "granted", 0) };

		/* query_srq answers in the struct that create_srq nests under "attr". */
		operand.field = fields__named(step->verb->reply, name);
		if (!operand.field && strchr(name, '.'))
			operand.field = fields__named(step->verb->reply, strchr(name, '.') + 1);
		if (operand.field && operand.field->type != FIELD_OBJECT)
			operands__put(step->reply, &operand);
	}
	return 0;
}

static int expect_async_event(struct scenario_builder *builder, const struct event *event)
{
	const struct notification *raised = event__notification(event);

	if (!g_hash_table_size(builder->rules) || !raised || raised->type == UNSET)
		return fail(-EOPNOTSUPP, "what raised it is not a call of the recording");
	ADD_STEP(builder, "get_async_event", { { "event_type", raised->type } })->seq = event->seq;
	return 0;
}

static int expect_broken_qp(struct scenario_builder *builder, const struct event *event)
{
	if (!event__is_injected(event) || !event->object ||
	    !scenario_builder__object(builder, event->object->name)->maker)
		return fail(-EOPNOTSUPP, "it is not a call");
	if (!g_hash_table_contains(builder->rules, last_step(builder)))
		return fail(-EOPNOTSUPP, "the send that its rule acted on was not recorded");
	ADD_STEP(builder, "query_qp",
		 { { "qp", .name = event->object->name },
		   { "attr_mask", IBV_QP_STATE },
		   { "qp_state", IBV_QPS_ERR } })
		->seq = event->seq;
	return 0;
}

static int add_event(struct extraction *extraction, const struct event *event)
{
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

static bool is_failure_itself(const struct slice *slice, const struct event *event)
{
	const struct event *failure = slice__failure(slice);

	return event->seq == failure->seq &&
	       (event->kind == EVENT_CALL || event->kind == failure->kind);
}

static bool is_kept(const struct extraction *extraction, const struct event *event)
{
	if (extraction->slice)
		return is_failure_itself(extraction->slice, event) ||
		       (event->kind == EVENT_CALL && slice__keeps(extraction->slice, event));
	if (event->kind == EVENT_CALL)
		return !event->harmless;
	return event->failed && event->kind != EVENT_LOST && event->kind != EVENT_OTHER;
}

static void write_heading(struct scenario *scenario, const struct event *event, bool whole)
{
	const json_t *facts = event->host->facts;
	const struct device *device = host__device(event->host, event->device);
	g_autofree char *subject = whole ? g_strdup("Every call") :
					   g_strdup_printf("Call %" G_GUINT64_FORMAT, event->seq);

	scenario->comment = g_strdup_printf(
		"%s of %s, recorded on Linux %s%s%s.", subject, event->process->comm ?: "a program",
		json__text(facts, "kernel.release", "(unknown)"), device ? " with " : "",
		device ? device->module ?: "an unknown driver" : "");
	g_strdelimit(scenario->comment, "\n", ' ');
}

static int check_length(const struct extraction *extraction)
{
	const struct scenario *scenario = extraction->builder.scenario;

	if (scenario->steps->len <= SCENARIO_MAX_STEPS)
		return 0;
	return fail(-E2BIG, "%s needs more than %d steps, which is the limit%s", scenario->source,
		    SCENARIO_MAX_STEPS, extraction->slice ? "" : " (name one call with --call)");
}

/* Returns 1 when the failure has been added. */
static int take(struct extraction *extraction, const struct event *event)
{
	const struct slice *slice = extraction->slice;
	struct scenario_builder *builder = &extraction->builder;
	bool ends = slice && is_failure_itself(slice, event);
	int err;

	extraction->lost += event->kind == EVENT_LOST;
	if (!is_kept(extraction, event))
		return 0;
	if (!builder->scenario->comment && (ends || !slice))
		write_heading(builder->scenario, event, !slice);
	err = add_event(extraction, event);
	if (err && ends)
		return fail_context(err, "%s (call %" G_GUINT64_FORMAT ") cannot be replayed",
				    describe(event), event->seq);
	if (err)
		add_unreplayable(builder, event);
	return check_length(extraction) ?: ends && event->kind == slice__failure(slice)->kind;
}

static int read_recording(struct extraction *extraction, const char *recording)
{
	decoder_autoptr *decoder = NULL;
	int status = decoder__open(&decoder, recording);

	while (!status) {
		event_autoptr *event = NULL;

		status = decoder__next(decoder, &event);
		if (status <= 0)
			break;
		status = take(extraction, event);
	}
	if (status >= 0 && !extraction->builder.scenario->steps->len)
		return fail(
			-EOPNOTSUPP,
			"there is nothing to replay in %s: the library makes such calls by itself",
			recording);
	return MIN(status, 0);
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

	for (unsigned i = 0; i < scenario->steps->len; i++) {
		const struct step *step = scenario__step(scenario, i);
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
	struct step *step = last_step(builder);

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

	if (extraction->lost)
		notice("%s lost events, so the scenario may lack calls", builder->scenario->source);
	if (extraction->slice)
		name_failure(builder);
	if (!builder->real_peer)
		scenario_builder__add_stand_ins(builder);
	scenario_builder__place_waiting(builder);
	add_faults(builder);
	return check_length(extraction) ?: scenario__check(builder->scenario);
}

static int build_scenario(struct scenario **scenario, const char *recording, struct slice *slice,
			  bool real_peer)
{
	g_autoptr(GHashTable) binds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) ports = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) ids =
		g_hash_table_new_full(NULL, NULL, (GDestroyNotify)object__unref, NULL);
	struct extraction extraction = {
		.slice = slice, .binds = binds, .ports = ports, .ids = ids
	};
	int err;

	scenario_builder__init(&extraction.builder, recording, real_peer);
	err = read_recording(&extraction, recording) ?: finish(&extraction);
	if (!err)
		*scenario = g_steal_pointer(&extraction.builder.scenario);
	scenario_builder__clear(&extraction.builder);
	return err;
}

/* An error event that librdmacm made up comes from a call that failed. */
static int find_slice(struct slice **slice, const char *recording, uint64_t seq)
{
	int err = slice__find(slice, recording, seq);
	uint64_t cause = err ? 0 : json__number(slice__failure(*slice)->notes, "failed_call", 0);

	if (!cause)
		return err;
	g_clear_pointer(slice, slice__free);
	return slice__find(slice, recording, cause);
}

int scenario__extract(struct scenario **scenario, const char *recording,
		      const struct extract_options *options)
{
	struct slice *slice = NULL;
	int err = options->whole ? 0 : find_slice(&slice, recording, options->seq);

	if (!err)
		err = build_scenario(scenario, recording, slice, options->real_peer);
	slice__free(slice);
	return err;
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
