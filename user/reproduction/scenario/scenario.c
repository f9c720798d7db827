/* A scenario as a list of steps: finding, adding and removing them. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "reproduction/scenario/step.h"
#include "util/error.h"

struct scenario *scenario__new(const char *source)
{
	struct scenario *scenario = g_new0(struct scenario, 1);

	scenario->source = g_strdup(source);
	scenario->steps = g_ptr_array_new_with_free_func((GDestroyNotify)step__free);
	return scenario;
}

struct scenario *scenario__copy(const struct scenario *scenario)
{
	struct scenario *copy = scenario__new(scenario->source);

	copy->comment = g_strdup(scenario->comment);
	copy->built_in = scenario->built_in;
	for (unsigned i = 0; i < scenario->steps->len; i++)
		g_ptr_array_add(copy->steps, step__copy(scenario__step(scenario, i)));
	return copy;
}

void scenario__free(struct scenario *scenario)
{
	if (!scenario)
		return;
	g_ptr_array_unref(scenario->steps);
	g_free(scenario->source);
	g_free(scenario->comment);
	g_free(scenario);
}

void scenario__clear(struct scenario **scenario)
{
	scenario__free(g_steal_pointer(scenario));
}

/* A flush only follows from an error, or from a move to the error state. */
static bool expects_flush(const struct step *step)
{
	const struct operand *status = operands__find(step->reply, "status");

	return step__is(step, "poll_cq") && status && status->value.number == IBV_WC_WR_FLUSH_ERR;
}

int scenario__failure(const struct scenario *scenario)
{
	int last_with_values = -1, last_flush = -1;

	for (unsigned i = 0; i < scenario->steps->len; i++) {
		const struct step *step = scenario__step(scenario, i);

		if (step__should_fail(step) && !expects_flush(step))
			return i;
		if (step->reply->len && !verb__outcome_field(step->verb))
			last_with_values = i;
		if (expects_flush(step))
			last_flush = i;
	}
	return last_with_values < 0 ? last_flush : last_with_values;
}

const char **scenario__faults(const struct scenario *scenario)
{
	GPtrArray *rules = g_ptr_array_new();

	for_each_pointer(struct step, step, scenario->steps)
		if (step__is(step, "fault"))
			g_ptr_array_add(rules, step->text);
	g_ptr_array_add(rules, NULL);
	return (const char **)g_ptr_array_free(rules, FALSE);
}

int scenario__insert(struct scenario *scenario, unsigned index, const char *line)
{
	struct step *step;
	int err = step__parse(&step, line);

	if (err)
		return err;
	g_ptr_array_insert(scenario->steps, index, step);
	err = scenario__check(scenario);
	if (err)
		g_ptr_array_remove_index(scenario->steps, index);
	return err;
}

static bool names_any(const GArray *operands, GHashTable *names)
{
	for_each_operand(operand, operands)
		if (operand->kind == OPERAND_REFERENCE &&
		    g_hash_table_contains(names, operand->name))
			return true;
	return false;
}

void scenario__remove(struct scenario *scenario, unsigned index)
{
	g_autoptr(GHashTable) gone = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	bool first = true;

	while (index < scenario->steps->len) {
		struct step *step = scenario__step(scenario, index);

		if (!first && !names_any(step->args, gone) && !names_any(step->reply, gone)) {
			index++;
			continue;
		}
		g_hash_table_add(gone, g_strdup(step->name));
		g_ptr_array_remove_index(scenario->steps, index);
		first = false;
	}
}

static int insert_before(struct scenario *scenario, unsigned *index, const char *directive,
			 const char *value)
{
	g_autofree char *line = g_strjoin(" ", directive, value, NULL);
	int err = scenario__insert(scenario, *index, line);

	*index += !err;
	return err;
}

int scenario__set_memlock(struct scenario *scenario, unsigned *index, const char *limit)
{
	return insert_before(scenario, index, "memlock", limit);
}

/*
 * It is given where the credentials were last set, since the kernel refuses writes to a device that
 * was opened under other ones.
 */
int scenario__keep_capability(struct scenario *scenario, unsigned *index, const char *capability)
{
	uint64_t held = UINT64_MAX;
	unsigned at = 0;
	int err;

	for (unsigned i = 0; i < *index; i++) {
		const struct step *step = scenario__step(scenario, i);

		if (step__is(step, "user"))
			held = step__number(step, "uid") ? 0 : UINT64_MAX;
		else if (step__is(step, "capabilities"))
			held = step__number(step, "set");
		else
			continue;
		at = i + 1;
	}
	err = insert_before(scenario, &at, "capabilities", capability);
	if (err)
		return err;
	step__arg(scenario__step(scenario, at - 1), "set")->value.number |= held;
	++*index;
	return 0;
}

int scenario__set_protection(struct scenario *scenario, unsigned index, const char *prot)
{
	const struct step *step = scenario__step(scenario, index);
	const char *name = step__reference(step, "addr");

	for_each_pointer(struct step, memory, scenario->steps)
		if (!g_strcmp0(memory->name, name))
			return step__set(memory, "prot", prot);
	return fail(-ENOENT, "this %s names no memory of the scenario", step->verb->name);
}
