/* Hypotheses on a call that a library refused before the kernel saw it. */
#include <errno.h>
#include <inttypes.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "drivers/driver.h"

const char *evidence__refuser(const struct evidence *evidence)
{
	const struct event *call = evidence->call;

	if (call->call.route == ROUTE_LIBRARY)
		return evidence->origin ? evidence->origin->frame.module : "the library";
	return call->device && !(call->verb->flags & VERB_CM) ? call->device : "the kernel";
}

static bool is_from_libibverbs(const struct evidence *evidence)
{
	return origin__is_in_module(evidence->origin, "libibverbs");
}

/* libibverbs puts a function that gives EOPNOTSUPP in the place of each that a provider lacks. */
static void on_missing_operation(const struct evidence *evidence)
{
	const char *function = evidence->origin->frame.function;

	hypothesis__add(evidence, BY_FACTS, "provider_lacks",
			"the provider of %s does not implement %s(), so libibverbs refused it",
			evidence__device(evidence), function)
		->conclusive = true;
	if (g_str_has_suffix(function, "_ex"))
		evidence__advise(evidence, "fall back to %.*s()",
				 (int)(strlen(function) - strlen("_ex")), function);
	else
		evidence__advise(evidence,
				 "do without it on this device, unless a newer rdma-core has it");
}

/* ibv_reg_mr() does only one thing before it calls the provider: madvise(MADV_DONTFORK). */
static void on_fork_protection(const struct evidence *evidence)
{
	static const struct {
		int err;
		const char *why, *remedy;
	} reasons[] = {
		{ EAGAIN,
		  "each region splits a mapping, and the process has as many as vm.max_map_count allows",
		  "raise vm.max_map_count, or register fewer and larger regions" },
		{ EINVAL,
		  "the range lies in huge pages, and libibverbs rounded it only to ordinary ones",
		  "set RDMAV_HUGEPAGES_SAFE=1" },
		{ ENOMEM, "the range is not all mapped", "check the address and the length" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(reasons); i++) {
		if (reasons[i].err != evidence->call->call.err)
			continue;
		hypothesis__add(
			evidence, BY_FACTS, "fork_protection",
			"fork protection is on, and libibverbs' madvise(MADV_DONTFORK) failed: %s",
			reasons[i].why)
			->conclusive = true;
		evidence__advise(
			evidence, "%s%s", reasons[i].remedy,
			reasons[i].err == ENOMEM ?
				"" :
				"; or do without ibv_fork_init() and RDMAV_FORK_SAFE, which are needless since Linux 5.12");
	}
}

static void on_full_queue(const struct evidence *evidence, const char *queue, const char *depth)
{
	const struct event *call = evidence->call, *creation = call__creation(call);
	bool software = driver__of(host__device(call->host, call->device))->software;

	hypothesis__add(
		evidence, BY_FACTS, "queue_full",
		"the %s queue%s%s is full, so %s refused the request: more would be outstanding than %s",
		queue, call->object ? " of " : "", call->object ? call->object->name : "",
		evidence__refuser(evidence), depth);
	if (creation)
		evidence__append(evidence, " allows (%" PRIu64 " asked, %" PRIu64 " granted)",
				 event__arg_number(creation, depth, 0),
				 event__reply_number(creation, depth, 0));
	else
		evidence__append(evidence, " allows");
	if (!software)
		evidence__append(evidence, ". A request with too many entries or too much inline "
					   "data may give the same errno");
	evidence__advise(evidence, "poll for completions before posting more%s, or raise %s",
			 event__is(call, "post_send") ? " (and signal some sends)" : "", depth);
}

static void on_cm_queue_pair(const struct evidence *evidence)
{
	hypothesis__add(
		evidence, BY_FACTS, "cm_qp_mismatch",
		"rdma_create_qp() refuses a PD or a CQ that is not the id's, and an id that has a QP already. An id has no device, and so no PD fits it, until it is bound or its address is resolved");
	evidence__advise(
		evidence,
		"create one QP for each id, after RDMA_CM_EVENT_ADDR_RESOLVED, with a PD that was allocated on id->verbs");
}

/* Appends what @call asks of @field, and returns the limit, if it asks for more. Else gives 0. */
static uint64_t describe_excess(const struct event *call, const struct field *field, GString *text)
{
	uint64_t asked = event__arg_number(call, field->name, 0), limit;
	const char *name =
		device__limit_on(host__device(call->host, call->device), field->name, &limit);

	if (!name || asked <= limit || (int64_t)asked < 0 ||
	    (call->verb->flags & VERB_CM && asked == RDMA_MAX_RESP_RES) ||
	    (strstr(field->name, "recv") && event__arg_object(call, "srq")))
		return 0;
	g_string_append_printf(
		text, "%s%s is %" PRIu64 ", over the limit of %" PRIu64 " (%s) on %s",
		text->len ? "; " : "", field->name, asked, limit, name, call->device);
	return limit;
}

/*
 * Blames the size @only, or for NULL every size, if it is over the device's limit. librdmacm tests
 * just those limits. A provider may take more than they say, so there only a replay can tell.
 */
static void on_capacities(const struct evidence *evidence, const struct field *only)
{
	const struct event *call = evidence->call;
	g_autoptr(GString) text = g_string_new(NULL);
	struct hypothesis *hypothesis = NULL;

	for_each_field(field, call->verb->args) {
		uint64_t limit = !only || field == only ? describe_excess(call, field, text) : 0;

		if (!limit)
			continue;
		if (!hypothesis)
			hypothesis = hypothesis__add(
				evidence, call->verb->flags & VERB_CM ? BY_FACTS : BY_GUESS,
				"argument_limit", "%s refused it before the kernel saw it: ",
				evidence__refuser(evidence));
		evidence__edit(evidence, EDIT_ARGUMENT, field->name, "%" PRIu64, limit);
	}
	if (!hypothesis)
		return;
	evidence__append(evidence, "%s", text->str);
	hypothesis->lowers = true;
	hypothesis__advise_edits(hypothesis);
}

/* Each size alone, since the others may be innocent, and then all of them. */
static void on_sizes(const struct evidence *evidence)
{
	const struct verb *verb = evidence->call->verb;

	for_each_field(field, verb->flags & VERB_CM ? NULL : verb->args)
		on_capacities(evidence, field);
	on_capacities(evidence, NULL);
}

void evidence__describe_refusal(const struct evidence *evidence, struct cause *cause)
{
	const struct event *call = evidence->call;
	g_autoptr(GString) excess = g_string_new(NULL);

	cause__set(cause, "library_refusal", "%s refused it by itself, before the kernel saw it",
		   evidence__refuser(evidence));
	for_each_field(field, call->verb ? call->verb->args : NULL)
		describe_excess(call, field, excess);
	if (excess->len)
		cause__append(
			cause,
			". %s. That need not be the reason, since a provider may take more than its device advertises",
			excess->str);
}

/* The operations of ibv_wr_send() and its like: is one of them missing, or all? */
static void on_send_operations(const struct evidence *evidence, uint64_t asked)
{
	for (const struct constant *bit = qp_send_operations.constants; bit->name; bit++) {
		if (!(asked & (uint64_t)bit->value) || asked == (uint64_t)bit->value)
			continue;
		hypothesis__add(evidence, BY_GUESS, "provider_lacks",
				"send_ops_flags has %s, which %s does not offer for this QP",
				bit->name, evidence__refuser(evidence));
		evidence__advise(evidence, "drop %s from send_ops_flags", bit->name);
		evidence__edit(evidence, EDIT_ARGUMENT, "send_ops_flags", "%#" PRIx64,
			       asked & ~(uint64_t)bit->value);
	}
	hypothesis__add(evidence, BY_GUESS, "provider_lacks",
			"%s does not offer the operations in send_ops_flags for this QP",
			evidence__refuser(evidence));
	evidence__advise(evidence, "drop send_ops_flags, and post with ibv_post_send()");
	evidence__edit(evidence, EDIT_ARGUMENT, "send_ops_flags", "0");
}

void hypotheses__on_library(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	uint64_t operations = event__arg_number(call, "send_ops_flags", 0);
	int err = call->call.err;

	if (is_from_libibverbs(evidence) && err == EOPNOTSUPP)
		on_missing_operation(evidence);
	else if (is_from_libibverbs(evidence) && event__is(call, "reg_mr"))
		on_fork_protection(evidence);
	else if (err == ENOMEM && event__is(call, "post_send"))
		on_full_queue(evidence, "send", "cap.max_send_wr");
	else if (err == ENOMEM && event__is(call, "post_recv"))
		on_full_queue(evidence, "receive", "cap.max_recv_wr");
	else if (err == ENOMEM && event__is(call, "post_srq_recv"))
		on_full_queue(evidence, "shared receive", "attr.max_wr");
	else if (err == EINVAL && event__is(call, "create_qp") &&
		 origin__is_in_module(evidence->origin, "librdmacm"))
		on_cm_queue_pair(evidence);
	else if (call->verb && err != EOPNOTSUPP)
		on_sizes(evidence);
	if (operations)
		on_send_operations(evidence, operations);
}
