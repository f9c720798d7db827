/* Traces the functions that the call enters, and then has their stores watched. */
#include "reproduction/experiment/grant.h"

#include "locate/code/built_in.h"
#include "locate/path/lowering.h"
#include "model/kernel_function.h"
#include "recording/ftrace/ftrace.h"
#include "reproduction/experiment/check.h"
#include "reproduction/experiment/trace.h"

static bool is_in_driver(uint64_t address)
{
	const char *module = kernel__module_at(address);
	const struct symbol *function;

	if (g_str_equal(module, "vmlinux") && built_in__has_rdma()) {
		function = kernel__symbol_at(address, &(uint64_t){ 0 });
		return function && !symbol__is_rest_of_kernel(function) &&
		       !built_in__module_of(function);
	}
	/* The fault injector stands between the core and the driver. */
	return !kernel_module__is_core(module) && strcmp(module, "vmlinux") &&
	       strcmp(module, "verbtrace");
}

static void add_once(GPtrArray *functions, uint64_t address)
{
	const struct symbol *function = kernel__symbol_at(address, &(uint64_t){ 0 });

	if (function && !g_ptr_array_find(functions, function, NULL))
		g_ptr_array_add(functions, (gpointer)function);
}

static void set_cause(const struct event *finding, const struct shortfall *shortfall)
{
	struct diagnosis *diagnosis = event__diagnosis(finding);
	const struct check *check = diagnosis->check;
	const struct check_value *stored = check__value(check, 0);
	struct cause *cause = &diagnosis->cause;

	cause__set(cause, "short_grant",
		   "%s in %s lowered %s from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT
		   " and gave no error: ",
		   check->frame.function, check->frame.module, shortfall->asked_in->name,
		   shortfall->asked, shortfall->granted);
	if (stored && stored->constant && !check->conditions->len)
		cause__append(cause,
			      "it stores a fixed value, without testing the size that was asked");
	else
		cause__append(cause, "%s", check->text);
	if (!shortfall->granted &&
	    g_str_equal(field__last_name(shortfall->asked_in), "max_inline_data"))
		cause__advise(
			cause,
			"ask for no inline data on this device, and send from registered memory without IBV_SEND_INLINE");
}

int experiment__explain_grant(struct recorder *recorder, const struct workload *workload,
			      const struct target *target, const struct event *finding,
			      const char *debug_dir)
{
	const struct shortfall *shortfall =
		&g_array_index(finding->shortfalls, struct shortfall, 0);
	g_autoptr(GPtrArray) functions = g_ptr_array_new(), entries = g_ptr_array_new();
	struct lowering lowering = { target->verb->name, field__last_name(shortfall->granted_in),
				     shortfall->asked,	 shortfall->granted,
				     functions,		 entries };
	check_query_auto query = { workload, *target, .lowering = &lowering };
	struct diagnosis *diagnosis = event__diagnosis(finding);
	g_autoptr(GArray) trace = NULL;
	struct frame start;
	int err = experiment__trace_call(recorder, workload, target, &trace);

	if (err)
		return err;
	for_each_element(struct ftrace_entry, entry, trace) {
		if (is_in_driver(entry->function))
			add_once(functions, entry->function);
		if (is_in_driver(entry->function) && !is_in_driver(entry->caller))
			add_once(entries, entry->function);
	}
	err = experiment__find_checks(recorder, &query, 1, debug_dir);
	diagnosis->check = g_steal_pointer(&query.check);
	diagnosis->why_unknown = g_steal_pointer(&query.why_unknown);
	if (!diagnosis->check)
		return err;
	start = symbol__frame(kernel__function(&diagnosis->check->frame), 0);
	diagnosis->origin = origin__new(ORIGIN_SEEN_IN_REPLAY, &start);
	origin__add_frame(diagnosis->origin, &start);
	set_cause(finding, shortfall);
	return err;
}
