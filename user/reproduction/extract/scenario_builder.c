/* Adds steps to a draft, and the directives that set the scene for them. */
#include "reproduction/extract/scenario_builder.h"

#include <linux/capability.h>
#include <stdlib.h>

#include "drivers/driver.h"
#include "reproduction/scenario/directive.h"
#include "util/error.h"
#include "util/json.h"

struct step *step__format(const char *format, va_list args)
{
	g_autofree char *line = g_strdup_vprintf(format, args);
	struct step *step;

	if (step__parse(&step, line))
		g_error("cannot parse '%s': %s", line, error__text());
	return step;
}

struct step *scenario_builder__add(struct scenario_builder *builder, struct step *step)
{
	g_ptr_array_add(builder->scenario->steps, step);
	if (*step->name)
		g_hash_table_insert(builder->makers, step->name, step);
	return step;
}

struct step *scenario_builder__add_line(struct scenario_builder *builder, const char *format, ...)
{
	struct step *step;
	va_list args;

	va_start(args, format);
	step = step__format(format, args);
	va_end(args);
	return scenario_builder__add(builder, step);
}

static void add_directive(struct scenario_builder *builder, const char *name, uint64_t value)
{
	struct step *step = step__new(directive__named(name));

	step__set_number(step, step->verb->args->name, value);
	scenario_builder__add(builder, step);
}

static uint64_t all_capabilities(void)
{
	uint64_t all = 0;

	for (const struct constant *bit = rdma_capabilities.constants; bit->name; bit++)
		all |= bit->value;
	return all;
}

static uint64_t recorded_capabilities(const json_t *process)
{
	if (process__has_own_users(process))
		return 0;
	return strtoull(json__text(process, "caps_effective", "-1"), NULL, 16) & all_capabilities();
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
	add_directive(builder, "user", stated);
	now->stated_uid = stated;
	now->capabilities = stated ? 0 : UINT64_MAX;
	builder->epoch += !!builder->device;
}

static void state_credentials(struct scenario_builder *builder, const struct event *event)
{
	struct credentials *now = &builder->credentials;
	uint64_t capabilities = recorded_capabilities(event->process);
	int64_t memlock = json__number(event->process, "memlock", -1);

	if (!(capabilities & 1 << CAP_IPC_LOCK) &&
	    (!now->memlock_stated || memlock != now->memlock)) {
		add_directive(builder, "memlock", memlock);
		now->memlock = memlock;
		now->memlock_stated = true;
	}
	state_user(builder, event, json__number(event->process, "euid", 0));
	if (capabilities != (now->capabilities & all_capabilities())) {
		add_directive(builder, "capabilities", capabilities);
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
	const struct device *device = host__device(event->host, event->device);
	unsigned context = context_of(builder, event);
	struct step *step;

	if (!event->device || !*event->device || event__is(event, "open_device") ||
	    (event->device == builder->device && context == builder->context))
		return;
	step = step__new(directive__named("device"));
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
	scenario_builder__add(builder, step);
	builder->device = event->device;
	builder->context = context;
}

void scenario_builder__set_scene(struct scenario_builder *builder, const struct event *event)
{
	if (event->process && event->kind == EVENT_CALL)
		state_credentials(builder, event);
	state_device(builder, event);
}
