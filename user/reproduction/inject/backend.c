/* Chooses who carries out a rule. */
#include "reproduction/inject/backend.h"

#include <errno.h>
#include <string.h>

#include "recording/host/features.h"
#include "reproduction/inject/module.h"
#include "reproduction/rule/fault_support.h"
#include "util/error.h"

static const char *const names[] = {
	[BACKEND_AUTO] = "auto",
	[BACKEND_MODULE] = "module",
	[BACKEND_LSM] = "lsm",
};

const char *backend__name(enum backend backend)
{
	return names[backend];
}

int backend__parse(const char *name, enum backend *backend)
{
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (!strcmp(name, names[i])) {
			*backend = i;
			return 0;
		}
	}
	return fail(-EINVAL, "unknown back end '%s' (there are auto, module and lsm)", name);
}

static bool acts_in_driver(const struct rule *rule)
{
	return rule->delay_ns || rule->breaks_qp || rule->event_kind == RULE_ASYNC_EVENT;
}

/* These two return why that back end cannot carry out @rule, or NULL if it can. */
static const char *module_obstacle(const struct rule *rule)
{
	enum inject_operation operation = verb__operation(rule->verb);

	if (rule__acts_inside(rule))
		return NULL;
	if (!operation)
		return "the verb has no driver operation that the module wraps";
	if (!rule->err)
		return acts_in_driver(rule) ? NULL : "the module does not change replies";
	if (inject_operation__subject(operation) == SUBJECT_DYING)
		return "the module never fails a driver's destroy operation";
	if (rule->err == EPROTONOSUPPORT)
		return "EPROTONOSUPPORT from a driver makes the kernel warn";
	return NULL;
}

static const char *lsm_obstacle(const struct rule *rule)
{
	if (rule__acts_inside(rule))
		return "only the module can fail an allocation or a firmware command";
	if (*rule->consumer)
		return "only the module can act on a kernel consumer's verb";
	if (acts_in_driver(rule))
		return "only the module can delay a call, raise an async event or break a QP";
	if (rule->verb->forms[FORM_PLAIN].route == ROUTE_MMAP)
		return "only the module can fail mmap";
	return NULL;
}

int backend__check(enum backend wanted, const struct rule *rule)
{
	const char *not_module = module_obstacle(rule);
	const char *not_lsm = lsm_obstacle(rule);

	if (not_module && not_lsm)
		return fail(-EINVAL, "%s, and %s", not_lsm, not_module);
	if (wanted == BACKEND_MODULE && not_module)
		return fail(-EINVAL, "%s (try --backend=auto)", not_module);
	if (wanted == BACKEND_LSM && not_lsm)
		return fail(-EINVAL, "%s (try --backend=auto)", not_lsm);
	return 0;
}

/* ib_uverbs answers ibv_query_device() from its cache: only the _ex form reaches the driver. */
static bool suits_lsm_better(const struct rule *rule)
{
	return verb__operation(rule->verb) == OPERATION_query_device && !lsm_obstacle(rule) &&
	       feature__present(FEATURE_BPF_LSM);
}

int backend__choose(enum backend wanted, const struct rule *rule, enum backend *chosen)
{
	static bool module_is_unavailable;

	if (wanted == BACKEND_AUTO && suits_lsm_better(rule))
		wanted = BACKEND_LSM;
	if (wanted != BACKEND_LSM && !module_obstacle(rule)) {
		bool has_fallback = wanted == BACKEND_AUTO && !lsm_obstacle(rule);

		*chosen = BACKEND_MODULE;
		if (!has_fallback)
			return module__load();
		if (!module_is_unavailable && !module__load())
			return 0;
		if (!module_is_unavailable)
			notice("%s; trying the LSM back end", error__text());
		module_is_unavailable = true;
	}
	*chosen = BACKEND_LSM;
	return rule->err ? feature__require(FEATURE_BPF_LSM) : 0;
}
