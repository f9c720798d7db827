/* Adds steps to a scenario, and the lines that give them their credentials and device. */
#include "reproduction/extract/scenario_builder.h"

#include <linux/capability.h>

#include "drivers/driver.h"
#include "reproduction/scenario/directive.h"

void scenario_builder__init(struct scenario_builder *builder, const char *source, bool real_peer)
{
	*builder = (struct scenario_builder){
		.scenario = scenario__new(source),
		.real_peer = real_peer,
		.objects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.queue_pairs = g_hash_table_new(NULL, NULL),
		.regions = { g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL) },
		.waiting = g_hash_table_new(NULL, NULL),
		.rules = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.contexts = g_hash_table_new(NULL, NULL),
		.credentials.capabilities = UINT64_MAX,
	};
}

void scenario_builder__clear(struct scenario_builder *builder)
{
	GHashTable *tables[] = { builder->objects,    builder->queue_pairs, builder->regions[0],
				 builder->regions[1], builder->waiting,	    builder->rules,
				 builder->contexts };

	scenario_builder__place_waiting(builder);
	scenario__free(builder->scenario);
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		g_hash_table_unref(tables[i]);
}

struct built_object *scenario_builder__object(struct scenario_builder *builder, const char *name)
{
	if (!g_hash_table_contains(builder->objects, name))
		g_hash_table_insert(builder->objects, g_strdup(name),
				    g_new0(struct built_object, 1));
	return g_hash_table_lookup(builder->objects, name);
}

struct step *scenario_builder__maker(struct scenario_builder *builder, const struct object *object)
{
	return object ? scenario_builder__object(builder, object->name)->maker : NULL;
}

struct step *scenario_builder__add(struct scenario_builder *builder, struct step *step,
				   const struct step *before)
{
	if (before && !g_hash_table_contains(builder->waiting, before))
		g_hash_table_insert(builder->waiting, (void *)before, g_ptr_array_new());
	g_ptr_array_add(before ? g_hash_table_lookup(builder->waiting, before) :
				 builder->scenario->steps,
			step);
	if (*step->name)
		scenario_builder__object(builder, step->name)->maker = step;
	return step;
}

/* One pass for all, where an insertion for each would take quadratic time. */
void scenario_builder__place_waiting(struct scenario_builder *builder)
{
	g_autofree void **steps = NULL;
	size_t count;

	if (!g_hash_table_size(builder->waiting))
		return;
	steps = g_ptr_array_steal(builder->scenario->steps, &count);
	for (size_t i = 0; i < count; i++) {
		GPtrArray *waiting = g_hash_table_lookup(builder->waiting, steps[i]);

		if (waiting)
			g_ptr_array_extend_and_steal(builder->scenario->steps, waiting);
		g_ptr_array_add(builder->scenario->steps, steps[i]);
	}
	g_hash_table_remove_all(builder->waiting);
}

struct step *scenario_builder__imply(struct scenario_builder *builder,
				     const struct implied_step *implied)
{
	const struct verb *verb =
		directive__named(implied->verb) ?: scenario_call__named(implied->verb);
	struct step *step = step__new(verb);

	for (size_t i = 0; i < G_N_ELEMENTS(implied->values) && implied->values[i].field; i++) {
		const struct field_value *value = &implied->values[i];
		const struct field *argument = fields__named(verb->args, value->field);
		struct operand operand = { argument ?: fields__named(verb->reply, value->field),
					   value->kind,
					   { .number = value->number } };

		if (value->name)
			operand__refer(&operand, value->name, value->number);
		operands__put(argument ? step->args : step->reply, &operand);
	}
	if (implied->prefix)
		g_snprintf(step->name, sizeof(step->name), "%s%.0u", implied->prefix,
			   implied->number);
	step->comment = g_strdup(implied->comment);
	return scenario_builder__add(builder, step, implied->before);
}

struct step *scenario_builder__add_memory(struct scenario_builder *builder, uint64_t size)
{
	return ADD_STEP(builder, "memory", { { "size", size } }, "mem", ++builder->memory_count);
}

static uint64_t all_capabilities(void)
{
	uint64_t all = 0;

	for (const struct constant *bit = rdma_capabilities.constants; bit->name; bit++)
		all |= bit->value;
	return all;
}

/*
 * A user is stated only where it changed or kept a device from opening. Elsewhere capabilities say
 * all that the kernel asks, and the user might have no access to this host's devices.
 */
static void state_user(struct scenario_builder *builder, const struct event *event, uint32_t uid)
{
	struct credentials *now = &builder->credentials;
	bool matters =
		(now->pid == event->pid && now->uid != uid) || event__is(event, "open_device");
	uint32_t stated = matters || uid == now->stated_uid ? uid : 0;

	now->pid = event->pid;
	now->uid = uid;
	if (stated == now->stated_uid)
		return;
	ADD_STEP(builder, "user", { { "uid", stated } });
	now->stated_uid = stated;
	now->capabilities = stated ? 0 : UINT64_MAX;
	builder->epoch += !!builder->device;
}

static void state_credentials(struct scenario_builder *builder, const struct event *event)
{
	struct credentials *now = &builder->credentials;
	uint64_t capabilities = process__in_user_namespace(event->process) ?
					0 :
					(uint64_t)event->process->capabilities & all_capabilities();
	int64_t memlock = event->process->memlock;

	if (!(capabilities & 1 << CAP_IPC_LOCK) &&
	    (!now->memlock_stated || memlock != now->memlock)) {
		ADD_STEP(builder, "memlock", { { "bytes", memlock } });
		now->memlock = memlock;
		now->memlock_stated = true;
	}
	state_user(builder, event, MAX(event->process->euid, 0));
	if (capabilities != (now->capabilities & all_capabilities())) {
		ADD_STEP(builder, "capabilities", { { "set", capabilities } });
		now->capabilities = capabilities;
		builder->epoch += !!builder->device;
	}
}

/* The kernel refuses write() to a device that was opened under other credentials. */
static unsigned context_of(struct scenario_builder *builder, const struct event *event)
{
	void *file = GUINT_TO_POINTER(event->call.file);

	if (!event->verb || (event->verb->flags & VERB_CM))
		return builder->context;
	if (!g_hash_table_contains(builder->contexts, file))
		g_hash_table_insert(builder->contexts, file, GUINT_TO_POINTER(builder->epoch));
	return GPOINTER_TO_UINT(g_hash_table_lookup(builder->contexts, file));
}

static void state_device(struct scenario_builder *builder, const struct event *event)
{
	const struct device *device = network__device(event__host_network(event), event->device);
	unsigned context = context_of(builder, event);
	struct step *step;

	if (!event->device || !*event->device || event__is(event, "open_device") ||
	    (event->device == builder->device && context == builder->context))
		return;
	step = ADD_STEP(builder, "device");
	step->text = g_strcanon(g_strndup(event->device, 64),
				G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.:", '_');
	if (context)
		step__set_number(step, "context", context);
	step->same_driver = true;
	if (device && device->driver_id)
		step__set_number(step, "driver", device->driver_id);
	/* One driver may serve cards of several transports, which take other paths through it. */
	if (device && device->transport && !driver__of(device)->software)
		step__set_number(step, "transport", device->transport);
	builder->device = event->device;
	builder->context = context;
}

void scenario_builder__set_scene(struct scenario_builder *builder, const struct event *event)
{
	if (event->process->json && event->kind == EVENT_CALL)
		state_credentials(builder, event);
	state_device(builder, event);
}
