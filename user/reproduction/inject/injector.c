/*
 * Turns rules into an instrument that faults a workload's calls and labels them in its recording.
 */
#include "reproduction/inject/injector.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "drivers/driver.h"
#include "recording/host/features.h"
#include "recording/host/host.h"
#include "reproduction/inject/compile.h"
#include "reproduction/inject/programs.h"
#include "util/error.h"
#include "util/json.h"

struct injector {
	struct instrument instrument;
	size_t total;
	struct rule **rules;
	enum backend *backends;
	struct inject_rule *compiled;

	/* The rules in force are @count from @first. BPF numbers them from 0. */
	size_t first, count;
	bool isolated;
	bool has_run;
	struct inject_counts counts[INJECT_MAX_RULES];
	struct undone {
		const char *device, *field; /* of the latest change that a provider overwrote */
		uint64_t calls; /* in which the rule did nothing else */
	} undone[INJECT_MAX_RULES];
	struct network *local; /* this host's devices */

	struct steps *steps; /* NULL unless it acts inside verbs */
	struct programs *programs;
	struct capture *capture;
	GHashTable *faults; /* a kernel tid -> the struct ring_fault for its next call */
	GArray *effects; /* each struct ring_effect waits for the call that had it */
};

static int arm(struct instrument *self, struct capture *capture)
{
	struct injector *injector = (struct injector *)self;
	unsigned groups = injector->steps ? programs__needed_for_steps() : 0;
	int err = 0;

	if (injector->count > INJECT_MAX_RULES)
		return fail(-E2BIG, "at most %d rules can be in force", INJECT_MAX_RULES);
	for (size_t i = 0; i < injector->total; i++)
		groups |= programs__needed(&injector->compiled[i]);
	injector->capture = capture;
	injector->local = injector->local ?: host__read_devices();
	memset(injector->undone, 0, sizeof(injector->undone));
	g_hash_table_remove_all(injector->faults);
	if (injector->steps)
		steps__begin_run(injector->steps, !injector->count);
	if (!injector->programs)
		err = programs__open(&injector->programs, capture, groups);
	if (!err)
		programs__start(injector->programs, &injector->compiled[injector->first],
				injector->count);
	injector->has_run = !err;
	return err;
}

static void disarm(struct instrument *self)
{
	struct injector *injector = (struct injector *)self;

	if (injector->programs)
		programs__stop(injector->programs, injector->counts);
	if (!injector->isolated)
		g_clear_pointer(&injector->programs, programs__close);
}

static void label(const struct injector *injector, size_t index, json_t *notes)
{
	json__put(notes, "injected", json_true());
	json__put(notes, "backend", json_string(backend__name(injector->backends[index])));
	json__put(notes, "rule", json__string(injector->rules[index]->text));
}

static json_t *new_event(const struct injector *injector, const struct ring_effect *effect,
			 const char *kind)
{
	json_t *event = json_pack("{ss}", "kind", kind);
	uint32_t pid, tid;

	label(injector, injector->first + effect->rule, event);
	json__put(event, "failed", json_true());
	json__put(event, "device",
		  json__string(capture__file_device(injector->capture, effect->file)));
	if (capture__find_thread(injector->capture, effect->header.tid, &pid, &tid)) {
		json__put(event, "pid", json_integer(pid));
		json__put(event, "tid", json_integer(tid));
	}
	if (effect->qp_num) {
		json__put(event, "object_kind", json_string("qp"));
		json__put(event, "qp_num", json_integer(effect->qp_num));
	}
	return event;
}

static void add_effects(const struct injector *injector, struct ring_effect effect)
{
	const struct rule *rule = injector->rules[injector->first + effect.rule];
	json_t *event;

	if (effect.effects & EFFECT_BREAK_QP) {
		event = new_event(injector, &effect, "qp_error");
		json__put(event, "text", json_string("the QP was forced into the error state"));
		capture__add_event(injector->capture, effect.header.time, event);
	}
	if (!(effect.effects & (EFFECT_DEVICE_EVENT | EFFECT_OBJECT_EVENT)))
		return;
	if (effect.effects & EFFECT_DEVICE_EVENT)
		effect.qp_num = 0;
	event = new_event(injector, &effect, "async_event");
	json__put(event, "event", json_string(constant_set__name(&async_event_types, rule->event)));
	if (effect.effects & EFFECT_DEVICE_EVENT) {
		json__put(event, "port", json_integer(rule->port));
	} else if (!effect.qp_num) {
		json__put(event, "object_kind",
			  json_string(object_kind__prefix(rule->verb->args->object)));
		json__put(event, "file", json_integer(effect.file));
		json__put(event, "handle", json_integer(effect.handle));
	}
	capture__add_event(injector->capture, effect.header.time, event);
}

static void on_record(struct instrument *self, const void *record, size_t size)
{
	struct injector *injector = (struct injector *)self;
	const struct ring_header *header = record;
	const struct ring_effect *effect = record;

	if (header->type == RING_FAULT && size >= sizeof(struct ring_fault))
		g_hash_table_insert(injector->faults, GUINT_TO_POINTER(header->tid),
				    g_memdup2(record, size));
	if (header->type == RING_STEP && size >= sizeof(struct ring_step) && injector->steps)
		steps__on_record(injector->steps, record);
	if (header->type == RING_EFFECT && size >= sizeof(*effect) &&
	    effect->rule < injector->count)
		g_array_append_val(injector->effects, *effect);
}

static void after_call(struct instrument *self, uint32_t kernel_tid)
{
	struct injector *injector = (struct injector *)self;

	for (guint i = 0; i < injector->effects->len;) {
		struct ring_effect effect = g_array_index(injector->effects, struct ring_effect, i);

		if (effect.header.tid != kernel_tid) {
			i++;
			continue;
		}
		g_array_remove_index(injector->effects, i);
		add_effects(injector, effect);
	}
}

/* A send doorbell that succeeds is not stored as a call. */
static void on_idle(struct instrument *self)
{
	GArray *effects = ((struct injector *)self)->effects;

	while (effects->len)
		after_call(self, g_array_index(effects, struct ring_effect, 0).header.tid);
}

static json_t *rule_texts(const struct injector *injector, uint32_t rules)
{
	json_t *texts = json_array();

	for (size_t i = 0; i < injector->count; i++)
		if (rules >> i & 1)
			json_array_append_new(
				texts, json__string(injector->rules[injector->first + i]->text));
	return texts;
}

/* Whether all that rule @index did to a call on @device was to set what the provider then replaced.
 */
static bool is_undone(struct injector *injector, size_t index, const char *device)
{
	const struct driver *driver = driver__of(network__device(injector->local, device));
	const struct rule *rule = injector->rules[injector->first + index];
	bool acted = rule->err || rule->delay_ns || rule->event_kind || rule->breaks_qp ||
		     rule__acts_inside(rule);
	struct undone *undone = &injector->undone[index];

	for (size_t i = 0; i < rule->change_count; i++) {
		if (driver__overwrites(driver, rule->verb, rule->changes[i].field))
			*undone = (struct undone){ device, rule->changes[i].field->name,
						   undone->calls };
		else
			acted = true;
	}
	undone->calls += !acted;
	return !acted;
}

static void on_call(struct instrument *self, struct record *call, uint32_t kernel_tid)
{
	static const char *const natural_notes[] = { "origin", "stack",	  "frames",
						     "memory", "network", "port_holder" };
	struct injector *injector = (struct injector *)self;
	g_autofree struct ring_fault *fault = NULL;
	uint32_t undone = 0;
	json_t *notes;

	if (injector->steps)
		steps__on_call(injector->steps, call, kernel_tid);
	if (!g_hash_table_steal_extended(injector->faults, GUINT_TO_POINTER(kernel_tid), NULL,
					 (gpointer *)&fault))
		return;
	notes = call__notes(call);
	for (size_t i = 0; i < injector->count; i++)
		if (fault->rules >> i & 1 &&
		    is_undone(injector, i,
			      capture__file_device(injector->capture, call->call.file)))
			undone |= 1u << i;
	if (undone)
		json__put(notes, "overwritten", rule_texts(injector, undone));
	fault->rules &= ~undone;
	if (!fault->rules)
		return;
	/* A call that was only delayed, and then failed by itself, keeps its natural cause. */
	if (call->call.err && !fault->refusers) {
		json__put(notes, "delayed_by", rule_texts(injector, fault->rules));
		return;
	}
	label(injector, injector->first + __builtin_ctz(fault->refusers ?: fault->rules), notes);
	if (__builtin_popcount(fault->rules) > 1)
		json__put(notes, "rules", rule_texts(injector, fault->rules));
	for (size_t i = 0; i < G_N_ELEMENTS(natural_notes); i++)
		json_object_del(notes, natural_notes[i]);
}

static int parse_rule(struct injector *injector, size_t index, const char *text,
		      enum backend wanted)
{
	g_autofree char *device = NULL;
	int err = rule__parse(&injector->rules[index], text);
	const struct rule *rule = injector->rules[index];

	if (err)
		return err;
	err = backend__check(wanted, rule);
	if (!err && rule__acts_inside(rule))
		err = inside__check_consent();
	if (!err && *rule->device) {
		device = g_build_filename("/sys/class/infiniband", rule->device, NULL);
		if (access(device, F_OK))
			err = fail(-ENODEV, "there is no device %s (see 'rdma link')",
				   rule->device);
	}
	return err ? fail_context(err, "rule '%s'", text) : 0;
}

static int prepare(struct injector *injector, const char *const *texts, enum backend wanted)
{
	int err = 0;

	for (size_t i = 0; !err && i < injector->total; i++)
		err = parse_rule(injector, i, texts[i], wanted);
	err = err ?: feature__require(FEATURE_PRIVILEGES);
	for (size_t i = 0; !err && i < injector->total; i++) {
		err = backend__choose(wanted, injector->rules[i], &injector->backends[i]);
		if (!err && rule__acts_inside(injector->rules[i]) && !injector->steps)
			err = steps__open(&injector->steps);
		if (err)
			return fail_context(err, "rule '%s'", texts[i]);
		rule__compile(injector->rules[i], injector->backends[i] == BACKEND_MODULE,
			      &injector->compiled[i]);
	}
	return err;
}

static struct injector *allocate(size_t total)
{
	struct injector *injector = g_new(struct injector, 1);

	*injector = (struct injector){
		.instrument = { .after_capture = true,
				.arm = arm,
				.on_record = on_record,
				.on_call = on_call,
				.after_call = after_call,
				.on_idle = on_idle,
				.disarm = disarm },
		.total = total,
		.count = total,
		.rules = g_new0(struct rule *, total),
		.backends = g_new0(enum backend, total),
		.compiled = g_new0(struct inject_rule, total),
		.faults = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.effects = g_array_new(FALSE, FALSE, sizeof(struct ring_effect)),
	};
	return injector;
}

int injector__new(struct injector **injector, const char *const *rules, enum backend backend)
{
	int err;

	*injector = allocate(g_strv_length((char **)rules));
	err = prepare(*injector, rules, backend);
	if (err)
		injector__clear(injector);
	return err;
}

int injector__new_inside(struct injector **injector)
{
	int err = inside__check_consent() ?: feature__require(FEATURE_PRIVILEGES);

	*injector = allocate(1);
	(*injector)->count = 0;
	(*injector)->isolated = true;
	(*injector)->backends[0] = BACKEND_MODULE;
	err = err ?: steps__open(&(*injector)->steps);
	if (err)
		injector__clear(injector);
	return err;
}

int injector__replace(struct injector *injector, const char *rule)
{
	int err;

	g_free(injector->rules[0]);
	err = rule__parse(&injector->rules[0], rule);
	injector->count = !err;
	if (!err)
		rule__compile(injector->rules[0], true, injector->compiled);
	return err;
}

struct steps *injector__steps(const struct injector *injector)
{
	return injector->steps;
}

struct instrument *injector__instrument(struct injector *injector)
{
	return injector ? &injector->instrument : NULL;
}

bool injector__names_consumer(const struct injector *injector)
{
	for (size_t i = 0; i < injector->total; i++)
		if (*injector->rules[i]->consumer)
			return true;
	return false;
}

void injector__isolate(struct injector *injector, size_t index)
{
	injector->first = index;
	injector->count = 1;
	injector->isolated = true;
}

bool injector__fired(const struct injector *injector)
{
	for (size_t i = 0; i < injector->count; i++)
		if (injector->counts[i].fired)
			return true;
	return false;
}

enum backend injector__backend(const struct injector *injector, size_t index)
{
	return injector->backends[index];
}

static char *why_never(const struct rule *rule, enum backend backend,
		       const struct inject_counts *counts)
{
	const char *verb = rule->verb->name;

	if (!counts->calls && *rule->consumer)
		return g_strdup_printf(
			"no %s of %s reached a driver ('verbtrace report' shows the consumers' names)",
			verb, rule->consumer);
	/* Rules see only system calls, and a library can refuse or serve any verb without one. */
	if (!counts->calls && rule->verb->flags & VERB_DATA_PATH)
		return g_strdup_printf(
			"no %s reached the kernel; providers do most posts and polls in the program's own memory, where no rule can act",
			verb);
	if (!counts->calls)
		return g_strdup_printf("%s was never called, or never left the library", verb);
	if (!counts->matched)
		return g_strdup_printf("device= or if= ruled out every call of %s (%llu)", verb,
				       counts->calls);
	if (!counts->chosen)
		return g_strdup_printf("when= or prob= passed over every matching call (%llu)",
				       counts->matched);
	if (rule->nth_step[STEP_ALLOCATION])
		return g_strdup("the chosen calls made fewer allocations that may fail");
	if (rule->nth_step[STEP_FIRMWARE])
		return g_strdup(
			"the chosen calls sent fewer commands to the firmware of an mlx5 card");
	if (rule->event_kind == RULE_CM_EVENT)
		return g_strdup("the program fetched no event of success that answers the call");
	if (backend == BACKEND_MODULE && rule->err)
		return g_strdup("the chosen calls did not reach the driver (try --backend=lsm)");
	if (rule->breaks_qp)
		return g_strdup(
			"the chosen calls failed by themselves, or their QP cannot be broken: its state forbids it, it is an XRC target, or its device takes no kernel verbs");
	return g_strdup("the chosen calls failed by themselves, or lacked what the rule acts on");
}

void injector__report(const struct injector *injector)
{
	if (!injector->has_run)
		return;
	for (size_t i = 0; i < injector->count; i++) {
		const struct rule *rule = injector->rules[injector->first + i];
		enum backend backend = injector->backends[injector->first + i];
		const struct undone *undone = &injector->undone[i];
		uint64_t fired = injector->counts[i].fired - undone->calls;
		g_autofree char *reason = NULL;

		if (undone->field)
			notice("rule '%s' has no effect on %s: the provider of %s overwrites it before the program sees it",
			       rule->text, undone->field, undone->device);
		if (!fired && undone->calls)
			continue;
		if (fired) {
			notice("rule '%s' fired %" PRIu64 " time%s (back end: %s)", rule->text,
			       fired, fired == 1 ? "" : "s", backend__name(backend));
			continue;
		}
		reason = why_never(rule, backend, &injector->counts[i]);
		notice("rule '%s' never fired: %s", rule->text, reason);
	}
	if (injector->steps)
		steps__report(injector->steps);
}

void injector__clear(struct injector **owner)
{
	struct injector *injector = g_steal_pointer(owner);

	if (!injector)
		return;
	programs__close(injector->programs);
	steps__close(injector->steps);
	for (size_t i = 0; i < injector->total; i++)
		g_free(injector->rules[i]);
	g_free(injector->rules);
	g_free(injector->backends);
	network__free(injector->local);
	g_free(injector->compiled);
	g_hash_table_unref(injector->faults);
	g_array_unref(injector->effects);
	g_free(injector);
}
