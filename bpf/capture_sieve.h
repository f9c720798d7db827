/* Drops the successful calls that the filter of `trace` would hide. */
#pragma once

#include "live_records.h"
#include "shared.h"

#define SECOND_BITS 30

static __always_inline const struct sieve_rule *rule_of(const struct sieve *sieve,
							const struct call_state *call)
{
	__u32 place = call->write_command == RING_NO_COMMAND ?
			      sieve__place_of_method(call->record.command) :
			      sieve__place_of_write(call->write_command);

	if (call->record.route == RING_ROUTE_MMAP)
		place = SIEVE_PLACE_OF_MMAP;
	barrier_var(place);
	return &sieve->rules[place & (SIEVE_RULES - 1)];
}

static __always_inline bool is_muted(const struct sieve *sieve, __u32 file)
{
	__u64 cgroup;

	if (sieve->muted_files[file % SIEVE_MUTES] == file)
		return true;
	if (!sieve->mutes_cgroups)
		return false;
	cgroup = bpf_get_current_cgroup_id();
	return sieve->muted_cgroups[cgroup % SIEVE_MUTES] == cgroup;
}

/* Only an object that takes another's place counts: setting up and tearing down are no churn. */
static __always_inline bool churns(struct sieve_file *file, const struct sieve_rule *rule,
				   __u32 kind, __u32 second)
{
	__u8 *replaced = &file->replaced[kind];

	if (file->second != second) {
		file->second = second;
		__builtin_memset((__u32 *)file->replaced, 0, sizeof(file->replaced));
	}
	if (*replaced >= SIEVE_CHURN)
		return true;
	if (rule->effect == SIEVE_DESTROYS) {
		file->destroyed |= 1 << kind;
	} else if (rule->effect == SIEVE_CREATES && file->destroyed & 1 << kind) {
		file->destroyed &= ~(1 << kind);
		++*replaced;
	}
	return false;
}

/* Whether the call that @thread has just ended is dropped. It needs only the call's command. */
static __always_inline bool sift(struct thread_state *thread)
{
	const struct call_state *call = &thread->call;
	__u32 number = thread->last_file.number, kind;
	const struct sieve_rule *rule;
	struct sieve_file *file;
	struct sieve *sieve;
	bool drop;

	if (!control.sieve.on || call->record.err)
		return false;
	sieve = &control.sieve;
	rule = rule_of(sieve, call);
	if (rule->effect == SIEVE_KEEP)
		return false;
	/* A thread's first call on a file tells the reader of both. */
	if (thread->last_file.address != call->kernel_file ||
	    thread->last_file.closes != control.closes)
		return false;
	file = &sieve->files[number % SIEVE_FILES];
	if (file->number != number)
		*file = (struct sieve_file){ .number = number };
	kind = rule->kind % SIEVE_KINDS;

	drop = rule->unwanted &&
	       (rule->effect == SIEVE_NO_EFFECT ||
		churns(file, rule, kind, call->record.header.time >> SECOND_BITS)) &&
	       (!sieve->slower_ns ||
		bpf_ktime_get_ns() - call->record.header.time < sieve->slower_ns);
	drop = (drop || is_muted(sieve, number)) && !thread->unsheddable;
	if (rule->effect == SIEVE_NO_EFFECT)
		return drop;
	if (!drop) {
		file->told &= ~(1 << kind);
	} else if (!(file->told & 1 << kind)) {
		struct ring_unseen record = { .file = number, .kind = kind };

		file->told |= ring_send(&record, RING_UNSEEN, sizeof(record), false) << kind;
	}
	return drop;
}
