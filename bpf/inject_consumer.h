/* Finds the rules that name the kernel consumer whose verb the current thread is in. */
#pragma once

#include "inject_match.h"

/* Without it, no kernel consumer is ever faulted. */
const volatile bool faults_consumers;

/* Whether the rule is for this operation, and for the consumer of the decision's call. */
__noinline int names_consumer(__u32 index, __u32 operation)
{
	const struct decision *decision = current_decision();
	const struct inject_rule *rule = rule_at(index);
	struct consumer_identity consumer;
	__u64 difference = 0;

	if (!decision || rule->operation != operation)
		return false;
	consumer = PROBE_READ(((struct ring_consumer_call *)decision->consumer_call)->consumer);
#pragma unroll
	for (int i = 0; i < CONSUMER_NAME_WORDS; i++) {
		difference |= consumer.name[i] ^ rule->consumer[i];
		asm volatile("" : "+r"(difference));
	}
	return !difference;
}

/* An empty decision for the consumer's @call. It is never active, as no exit would end it. */
static __always_inline struct decision *new_consumer_decision(const struct ring_consumer_call *call)
{
	struct decision *decision = new_task_value(&decisions, current_task());
	__u32 entry = PROBE_READ(call->entry);

	if (!decision)
		return NULL;
	*decision = (struct decision){
		.run = control.run,
		.route = RING_ROUTE_KERNEL,
		.command = entry == CONSUMER_CREATE_CQ ? CONSUMER_ALLOC_CQ : entry,
		.request = { (__u64)call->request, PROBE_READ(call->request_size) },
		.consumer_call = (__u64)call,
	};
	return decision;
}
