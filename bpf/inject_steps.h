/* Counts the allocations and firmware commands inside a call, and chooses the one that fails. */
#pragma once

#include "inject_match.h"

/* Without it, this injector leaves the module's questions on steps to the one that asked for them.
 */
const volatile bool watches_steps;

/* Whether the rule fails the step of this kind that has just been counted. */
__noinline int fails_step(__u32 index, __u32 kind)
{
	struct decision *decision = current_decision();
	__u32 bit = 1u << index;

	kind = below(kind, STEP_KINDS);
	if (!decision || !(decision->hit & bit) ||
	    rule_at(index)->nth_step[kind] != decision->steps[kind])
		return false;
	decision->acted |= bit;
	if (!decision->refusers)
		decision->refusers = bit;
	return true;
}

static __always_inline void count_step(struct decision *decision, struct inject_question *question,
				       enum step_kind kind)
{
	struct ring_step record = { .kind = kind, .site = question->site };
	int fails = false;

	decision->steps[kind]++;
	for_each_rule(index)
		fails |= fails_step(index, kind);
	if (fails)
		question->err = true;
	if (fails || !rule_count)
		ring_send(&record, RING_STEP, sizeof(record), false);
}

/* The capture allocates its own state for a thread before that thread has a current call. */
static __always_inline bool is_watched(const struct decision *decision)
{
	const struct call_state *call = current_call();

	return decision->active && !decision->in_allocator && call &&
	       (!call->doorbell || decision->hit);
}

static __always_inline void answer_step(struct decision *decision, struct inject_question *question)
{
	if (question->stage == STAGE_ALLOCATION) {
		count_step(decision, question, STEP_ALLOCATION);
	} else if (question->stage == STAGE_FIRMWARE) {
		count_step(decision, question, STEP_FIRMWARE);
	} else if (question->stage == STAGE_ALLOCATED) {
		decision->in_allocator = false;
	} else if (is_watched(decision)) {
		question->claimed = true;
		decision->in_allocator = question->stage == STAGE_ALLOCATOR;
	}
}
