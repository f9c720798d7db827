/* Adds steps to a draft, and the directives that set the scene for them. */
#include "scenario/draft.h"

#include <linux/capability.h>
#include <stdlib.h>

#include "scenario/directive.h"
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

struct step *draft__add(struct draft *draft, struct step *step)
{
	g_ptr_array_add(draft->scenario->steps, step);
	if (*step->name)
		g_hash_table_insert(draft->makers, step->name, step);
	return step;
}

struct step *draft__add_line(struct draft *draft, const char *format, ...)
{
	struct step *step;
	va_list args;

	va_start(args, format);
	step = step__format(format, args);
	va_end(args);
	return draft__add(draft, step);
}

static void add_directive(struct draft *draft, const char *name, uint64_t value)
{
	struct step *step = step__new(directive__named(name));

	step__set_number(step, step->verb->args->name, value);
	draft__add(draft, step);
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
static void state_user(struct draft *draft, const struct event *event, uint32_t uid)
{
	struct credentials *now = &draft->credentials;
	bool matters =
		(now->pid == event->pid && now->uid != uid) || event__is(event, "open_device");
	uint32_t stated = matters || uid == now->stated_uid ? uid : 0;

	now->pid = event->pid;
	now->uid = uid;
	if (stated == now->stated_uid)
		return;
	add_directive(draft, "user", stated);
	now->stated_uid = stated;
	now->capabilities = stated ? 0 : UINT64_MAX;
	draft->epoch += !!draft->device;
}

static void state_credentials(struct draft *draft, const struct event *event)
{
	struct credentials *now = &draft->credentials;
	uint64_t capabilities = recorded_capabilities(event->process);
	int64_t memlock = json__number(event->process, "memlock", -1);

	if (!(capabilities & 1 << CAP_IPC_LOCK) &&
	    (!now->memlock_stated || memlock != now->memlock)) {
		add_directive(draft, "memlock", memlock);
		now->memlock = memlock;
		now->memlock_stated = true;
	}
	state_user(draft, event, json__number(event->process, "euid", 0));
	if (capabilities != (now->capabilities & all_capabilities())) {
		add_directive(draft, "capabilities", capabilities);
		now->capabilities = capabilities;
		draft->epoch += !!draft->device;
	}
}

/* The kernel refuses write() to a device that was opened under other credentials. */
static unsigned context_of(struct draft *draft, const struct event *event)
{
	void *file = GUINT_TO_POINTER(event->call.file);

	if (!event->verb || (event->verb->flags & VERB_CM))
		return draft->context;
	if (!g_hash_table_contains(draft->contexts, file))
		g_hash_table_insert(draft->contexts, file, GUINT_TO_POINTER(draft->epoch));
	return GPOINTER_TO_UINT(g_hash_table_lookup(draft->contexts, file));
}

static void state_device(struct draft *draft, const struct event *event)
{
	unsigned context = context_of(draft, event);
	struct step *step;

	if (!event->device || !*event->device || event__is(event, "open_device") ||
	    (event->device == draft->device && context == draft->context))
		return;
	step = step__new(directive__named("device"));
	step->text = g_strcanon(g_strndup(event->device, 64),
				G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.:", '_');
	if (context)
		step__set_number(step, "context", context);
	draft__add(draft, step);
	draft->device = event->device;
	draft->context = context;
}

void draft__set_scene(struct draft *draft, const struct event *event)
{
	if (event->process && event->kind == EVENT_CALL)
		state_credentials(draft, event);
	state_device(draft, event);
}
