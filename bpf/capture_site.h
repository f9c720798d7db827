/* Numbers the call site of each creation by a few return addresses, and sends a new site's stack.
 */
#pragma once

#include "capture_failure.h"
#include "identity.h"
#include "site_records.h"

#define SITE_STACK_STEP 512
/* A failure's stack is sent until the ring is half full, so these leave it some room. */
#define SITE_STACKS_UP_TO (RING_BYTES / 16 * 7)

/* The places that user space has unwound. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, PLACE_SETS);
	__type(key, __u32);
	__type(value, struct place_set);
} place_sets SEC(".maps");

/* The sites whose stacks have been sent. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, __u64);
	__type(value, bool);
} sites SEC(".maps");

static __always_inline bool is_creation(const struct creating_commands *creating,
					const struct call_state *call)
{
	__u32 command = call->record.command;

	if (call->record.route == RING_ROUTE_CM)
		return creating->cm >> (command & 63) & 1;
	if (call->write_command != RING_NO_COMMAND)
		return creating->writes >> (call->write_command & 63) & 1;
	if (is_vendors(command))
		return creating->vendors;
	return creating->methods[command >> 16 & (CREATING_OBJECTS - 1)] >> (command & 15) & 1;
}

/* Where a uretprobe has replaced a return address, the stack is the same for every caller. */
static __always_inline __u64 mix_return_probes(__u64 site)
{
	struct task_struct___vt *task = (void *)bpf_get_current_task();
	struct return_instance___vt *probe;
	struct uprobe_task___vt *uprobes;

	if (!bpf_core_field_exists(task->utask) || !(uprobes = BPF_CORE_READ(task, utask)))
		return site;
	probe = BPF_CORE_READ(uprobes, return_instances);
	for (int i = 0; i < MAX_RETURN_PROBES && probe; i++) {
		site = site__mix(site, BPF_CORE_READ(probe, orig_ret_vaddr));
		probe = BPF_CORE_READ(probe, next);
	}
	return site;
}

__noinline int send_site(__u64 place, __u64 site)
{
	__u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
	struct ring_site *record;

	if (waiting > SITE_STACKS_UP_TO || !(record = ring_reserve(RING_SITE, sizeof(*record))))
		return false;
	record->place = place;
	record->site = site;
	COPY_STACK(record, SITE_STACK_STEP);
	record->sp = PT_REGS_SP((struct pt_regs *)record->registers);
	/* Until the reader has learnt the place, each of its calls sends a stack. */
	ring_submit(record, !site && waiting < RING_BYTES / 64);
	return true;
}

static __always_inline __u64 site_at(__u64 place, __u64 sp, const struct place_state *state)
{
	__u64 site = place, word;

	for (int i = 0; i < SITE_FRAMES && state->offsets[i]; i++) {
		bpf_probe_read_user(&word, sizeof(word), (void *)sp + state->offsets[i]);
		site = site__mix(site, word);
	}
	return site__mix(mix_return_probes(site), 0) | 1;
}

__noinline int note_site(struct thread_state *thread)
{
	const struct pt_regs *user = user_registers();
	__u64 sp = USER_REGISTER(PT_REGS_SP(user)), place, site = 0;
	struct place_state *state;
	struct place_set *set;
	struct call_state *call;

	if (!thread)
		return 0;
	call = &thread->call;
	place = site__mix(sp, (__u64)call->record.command << 32 | call->write_command);
	place = site__mix(place, (bpf_get_current_pid_tgid() & ~0xffffffffULL) |
					 (__u32)(thread->run << 16 ^ thread->identity.exec_id));
	set = bpf_map_lookup_elem(&place_sets, &(__u32){ place % PLACE_SETS });
	state = set ? place_set__find(set, place) : NULL;
	if (state) {
		call->record.site = site = site_at(place, sp, state);
		if (state->last_site == site)
			return 0;
		if (bpf_map_lookup_elem(&sites, &site)) {
			state->last_site = site;
			return 0;
		}
	}
	if (send_site(place, site) && site)
		bpf_map_update_elem(&sites, &site, &(bool){ true }, BPF_ANY);
	return 0;
}

/* For a call that has succeeded, just before finish_call(). */
static __always_inline void note_site_of_creation(struct thread_state *thread)
{
	if (is_creation(&control.creating, &thread->call))
		note_site(thread);
}
