/* Tries the usual mistakes in turn, the likeliest first. */
#include "reproduction/experiment/correction.h"

#include <errno.h>
#include <string.h>

#include "reproduction/experiment/replay.h"
#include "reproduction/scenario/step.h"
#include "verbs/abi.h"

/* Removing one of more objects than this is not how a person would correct it. */
#define MOST_REMOVALS 32

static int index_of(const struct scenario *scenario, unsigned line)
{
	for (unsigned i = 0; i < scenario->steps->len; i++)
		if (scenario__step(scenario, i)->line == line)
			return i;
	return -1;
}

bool correction__works(const struct correction *correction, const struct scenario *scenario,
		       const struct run_options *options)
{
	scenario_autofree struct scenario *changed = scenario__copy(scenario);
	unsigned failure = scenario__step(scenario, scenario->steps->len - 1)->line;
	int index = index_of(changed, correction->line);

	if (index < 0)
		return false;
	if (!correction->count)
		scenario__remove(changed, index);
	for (size_t i = 0; i < correction->count; i++)
		operands__put(scenario__step(changed, index)->args, &correction->operands[i]);
	index = index_of(changed, failure);
	return index >= 0 && scenario__try(changed, options, index) == REPLAY_SUCCEEDS;
}

bool correction__touches(const struct correction *correction, const struct step *step,
			 const char *field)
{
	for (size_t i = 0; step->line == correction->line && i < correction->count; i++)
		if (!strcmp(correction->operands[i].field->name, field))
			return true;
	return false;
}

static void propose(GArray *proposals, const struct step *step, const struct field *field,
		    uint64_t number)
{
	struct correction correction = { step->line,
					 1,
					 { { .field = field, .value.number = number } } };

	if (number != step__number(step, field->name))
		g_array_append_val(proposals, correction);
}

static bool counts(const struct step *step, const struct field *field)
{
	return !field->needs || step__number(step, step->verb->mask_field) & field->needs;
}

/* A path's source and destination must be of one family, so they change together. */
static void propose_gids(GArray *proposals, const struct step *step, const struct field *field)
{
	static const enum gid_family families[] = { GID_ANY, GID_IPV6, GID_LINK_LOCAL };
	const struct field *before = field == step->verb->args ? field : field - 1;

	for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
		struct operand operand = { .field = field,
					   .kind = OPERAND_GID,
					   .gid.family = families[i] };
		struct correction correction = { step->line,
						 1 + (before->type == FIELD_GID),
						 { operand, operand } };

		correction.operands[1].field = before;
		g_array_append_val(proposals, correction);
	}
}

static void propose_addresses(GArray *proposals, const struct step *step)
{
	for_each_field(field, step->verb->args) {
		struct operand local = { .field = field,
					 .kind = OPERAND_LOCAL,
					 .gid.family = GID_IPV4 };

		if (field->role == ROLE_GID_INDEX && counts(step, field))
			propose_gids(proposals, step, field);
		else if (field->type == FIELD_SOCKADDR && step__arg(step, field->name))
			g_array_append_vals(proposals,
					    &(struct correction){ step->line, 1, { local } }, 1);
	}
}

static void propose_conditions(GArray *proposals, const struct scenario *scenario, int err)
{
	for (unsigned i = scenario->steps->len; i--;) {
		const struct step *step = scenario__step(scenario, i);

		if (step__is(step, "memory")) {
			propose(proposals, step, fields__named(step->verb->args, "prot"), 0);
			propose(proposals, step, fields__named(step->verb->args, "backing"), 0);
		} else if (step__is(step, "memlock") && (err == ENOMEM || err == EPERM)) {
			propose(proposals, step, step->verb->args, UINT64_MAX);
		} else if (step__is(step, "user") || step__is(step, "capabilities")) {
			g_array_append_vals(proposals, &(struct correction){ .line = step->line },
					    1);
		}
	}
}

/*
 * Too large a number is likelier than a missing one. Zero comes last, since it often turns a check
 * off.
 */
static void propose_numbers(GArray *proposals, const struct step *step)
{
	for (int round = 0; round < 3; round++) {
		for_each_field(field, step->verb->args) {
			uint64_t given = step__number(step, field->name);

			if ((field->type != FIELD_UINT && field->type != FIELD_INT) ||
			    field->role != ROLE_PLAIN || !counts(step, field))
				continue;
			if (round == 0 ? given > 1 : round == 1 ? !given : given)
				propose(proposals, step, field, round < 2);
		}
	}
}

/* Asking for another state, or for none, is another call and not a correction of this one. */
static void propose_constants(GArray *proposals, const struct step *step, enum field_type type)
{
	for_each_field(field, step->verb->args) {
		uint64_t given = step__number(step, field->name);

		if (field->type != type || !counts(step, field) || !strcmp(field->name, "qp_state"))
			continue;
		for (const struct constant *constant = field->constants->constants; constant->name;
		     constant++)
			if (field->constants != &qp_attr_mask || constant->value != IBV_QP_STATE)
				propose(proposals, step, field,
					(type == FIELD_MASK ? given : 0) ^ constant->value);
	}
}

static void propose_removals(GArray *proposals, const struct scenario *scenario)
{
	unsigned count = 0;

	for (unsigned i = scenario->steps->len - 1; i-- && count < MOST_REMOVALS;) {
		const struct step *step = scenario__step(scenario, i);

		if (step__is_call(step) && ++count)
			g_array_append_vals(proposals, &(struct correction){ .line = step->line },
					    1);
	}
}

/* A completion or an event answers an earlier call, which holds the mistake. */
static const struct step *find_request(const struct scenario *scenario)
{
	unsigned index = scenario->steps->len - 1;

	while (index && (verb__outcome_field(scenario__step(scenario, index)->verb) ||
			 !step__is_call(scenario__step(scenario, index))))
		index--;
	return scenario__step(scenario, index);
}

bool correction__find(struct correction *correction, const struct scenario *scenario,
		      const struct run_options *options, int64_t deadline)
{
	g_autoptr(GArray) proposals = g_array_new(FALSE, FALSE, sizeof(struct correction));
	int err = scenario__step(scenario, scenario->steps->len - 1)->err;
	const struct step *request = find_request(scenario);

	propose_addresses(proposals, request);
	propose_conditions(proposals, scenario, err);
	if (err) {
		propose_numbers(proposals, request);
		propose_constants(proposals, request, FIELD_MASK);
		propose_constants(proposals, request, FIELD_ENUM);
		propose_removals(proposals, scenario);
	} else if (step__is(request, "post_send")) {
		propose(proposals, request, fields__named(request->verb->args, "sg_list.length"),
			1);
	}
	for (unsigned i = 0; i < proposals->len && g_get_monotonic_time() < deadline; i++) {
		*correction = g_array_index(proposals, struct correction, i);
		if (correction__works(correction, scenario, options))
			return true;
	}
	return false;
}
