/* Checks what no single line shows: that names fit their uses, and that the limits are kept. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "util/text.h"

struct checker {
	GHashTable *makers; /* name -> step */
	GHashTable *destroyers; /* name -> step */
	uint64_t memory;
};

static int require_object(const struct step *step, const char *name)
{
	if (step__reference(step, name))
		return 0;
	return fail(-EINVAL, "%s needs an object in '%s' (add '%s=%s1')", step->verb->name, name,
		    name, object_kind__prefix(fields__named(step->verb->args, name)->object));
}

static int check_qp_objects(const struct step *step)
{
	uint64_t type = step__number(step, "qp_type");
	bool known_type = type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD ||
			  type == IBV_QPT_RAW_PACKET || type == IBV_QPT_DRIVER;

	if (!step__reference(step, "pd"))
		return step__reference(step, "xrcd") ? 0 : require_object(step, "pd");
	if (type == IBV_QPT_XRC_SEND)
		return require_object(step, "send_cq");
	/* The library refuses a type that it does not know before it looks at the CQs. */
	if (type == IBV_QPT_XRC_RECV || step__reference(step, "rwq_ind_tbl") ||
	    (!known_type && step->err))
		return 0;
	return require_object(step, "send_cq") ?: require_object(step, "recv_cq");
}

int step__check_objects(const struct step *step)
{
	const struct field *first = step->verb->args;

	if (step__is(step, "create_qp"))
		return check_qp_objects(step);
	if (step__is(step, "rereg_mr") && step__number(step, "flags") & IBV_REREG_MR_CHANGE_PD &&
	    require_object(step, "pd"))
		return -EINVAL;
	return first && first->type == FIELD_OBJECT ? require_object(step, first->name) : 0;
}

static int refuse_unknown(const struct checker *checker, const char *name)
{
	struct suggestion suggestion = { .word = name };
	g_autofree char *hint = NULL;
	GHashTableIter iter;
	void *known;

	g_hash_table_iter_init(&iter, checker->makers);
	while (g_hash_table_iter_next(&iter, &known, NULL))
		suggestion__offer(&suggestion, known);
	hint = suggestion__hint(&suggestion);
	return fail(-EINVAL, "no earlier line makes '%s'%s", name, hint);
}

static int check_reference(const struct checker *checker, const struct operand *operand)
{
	const struct step *maker = g_hash_table_lookup(checker->makers, operand->name);
	const struct step *destroyer = g_hash_table_lookup(checker->destroyers, operand->name);

	if (!maker)
		return refuse_unknown(checker, operand->name);
	if (!operand__accepts(operand, step__creates(maker)))
		return fail(-EINVAL, "'%s' comes from %s on line %u, which does not suit '%s'",
			    operand->name, maker->verb->name, maker->line, operand->field->name);
	/* A number outlives its object: that is how a peer that is gone is written. */
	if (destroyer && operand->field->type == FIELD_OBJECT)
		return fail(-EINVAL, "'%s' was destroyed on line %u", operand->name,
			    destroyer->line);
	return 0;
}

static int check_references(const struct checker *checker, const GArray *operands)
{
	for_each_operand(operand, operands)
		if (operand->kind == OPERAND_REFERENCE && check_reference(checker, operand))
			return -EINVAL;
	return 0;
}

static int define(struct checker *checker, struct step *step)
{
	const struct step *earlier = g_hash_table_lookup(checker->makers, step->name);

	if (earlier)
		return fail(-EINVAL, "'%s' is already made on line %u (choose another name)",
			    step->name, earlier->line);
	if (g_hash_table_size(checker->makers) == SCENARIO_MAX_OBJECTS)
		return fail(-E2BIG, "more than %d objects, which is the limit",
			    SCENARIO_MAX_OBJECTS);
	g_hash_table_insert(checker->makers, step->name, step);
	return 0;
}

static int check_step(struct checker *checker, struct step *step)
{
	if (check_references(checker, step->args) || check_references(checker, step->reply))
		return -EINVAL;
	for_each_field(field, step->verb->args)
		if (field->unscriptable && step__arg(step, field->name))
			return fail(
				-EINVAL,
				"'%s' cannot be given: scenarios have no dma-bufs, DMA handles or buffers for queues",
				field->name);
	if (step__is(step, "memory")) {
		uint64_t size = step__number(step, "size");

		if (size > SCENARIO_MAX_MEMORY - checker->memory)
			return fail(-E2BIG, "more than %llu GiB of memory, which is the limit",
				    SCENARIO_MAX_MEMORY >> 30);
		if (step__number(step, "from") > size)
			return fail(-EINVAL, "'from' is past the size of %" PRIu64, size);
		checker->memory += size;
	}
	if ((step->verb->flags & VERB_DESTROYS) && !step->err) {
		const char *name = step__reference(step, step->verb->args->name);

		if (name)
			g_hash_table_insert(checker->destroyers, (char *)name, step);
	}
	return *step->name ? define(checker, step) : 0;
}

int scenario__check(const struct scenario *scenario)
{
	g_autoptr(GHashTable) makers = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) destroyers = g_hash_table_new(g_str_hash, g_str_equal);
	struct checker checker = { .makers = makers, .destroyers = destroyers };

	for_each_pointer(struct step, step, scenario->steps) {
		int err = check_step(&checker, step);

		if (err)
			return fail_context(err, "%s:%u", scenario->source, step->line);
	}
	return 0;
}
