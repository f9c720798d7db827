/*
 * Carries out decisions: refuses a call in the LSM, answers verbtrace.ko's questions, and changes
 * replies and CM events on their way out.
 */
#include <rdma/rdma_user_cm.h>

#include "call.h"
#include "hooks.h"
#include "inject_consumer.h"
#include "inject_match.h"
#include "inject_steps.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define MAY_WRITE 2
#define FILE_TYPE_MASK 0170000
#define CHARACTER_DEVICE 0020000
#define CM_EVENT_MULTICAST_JOIN 12

/* Loading a program that can write to user memory leaves a line in the kernel's log. */
const volatile bool changes_replies;

/* With the LSM attached, calls are matched there, which comes before the entry points. */
const volatile bool lsm_matches;

struct awaited_event {
	__u32 run;
	__u32 rule;
	__u64 process;
	__u64 token;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct awaited_event);
	__type(value, __u32);
} awaited SEC(".maps");

static __always_inline struct awaited_event awaited_key(const struct decision *decision,
							__u32 index, __u64 token)
{
	return (struct awaited_event){ decision->run, index, bpf_get_current_pid_tgid() >> 32,
				       token };
}

/* Done on entry, since another thread may fetch the event before this call returns. */
__noinline int await_event(struct decision *decision, __u32 index, int wanted)
{
	struct awaited_event key;

	if (!decision ||
	    !read_argument(decision,
			   &rule_at(index)->cm_token[below(decision->form, INJECT_FORMS)]))
		return 0;
	key = awaited_key(decision, index, decision->number);
	if (wanted)
		bpf_map_update_elem(&awaited, &key, &index, BPF_ANY);
	else
		bpf_map_delete_elem(&awaited, &key);
	return 0;
}

__noinline int match_rule(__u32 index)
{
	struct decision *decision = current_decision();
	const struct inject_rule *rule = rule_at(index);
	bool chosen;

	if (!decision || !decision->route || !is_of_verb(decision, index))
		return 0;
	chosen = is_chosen(decision, index);
	if (rule->replaces)
		await_event(decision, index, chosen);
	if (!chosen)
		return 0;
	decision->hit |= 1u << index;
	if (rule->operation) {
		decision->before_operation |= 1u << index;
	} else if (rule->err && !decision->refusers) {
		decision->refusers = 1u << index;
		decision->acted = 1u << index;
		decision->refusal = rule->err;
	}
	return 0;
}

static __always_inline void match_rules(void)
{
	for_each_rule(index)
		match_rule(index);
}

__noinline int count_firing(__u32 index)
{
	const struct decision *decision = current_decision();

	/* A CM event's rule labels the call that asked as well, but fires with the event. */
	if (decision && (decision->acted >> index & 1) &&
	    !(rule_at(index)->replaces && (decision->hit >> index & 1) &&
	      !rule_at(index)->patch_count))
		__sync_fetch_and_add(&counts_at(index)->fired, 1);
	return 0;
}

static __always_inline void report(struct decision *decision, bool is_recorded)
{
	struct ring_fault record = { .rules = decision->acted, .refusers = decision->refusers };

	if (!decision->acted)
		return;
	for_each_rule(index)
		count_firing(index);
	if (is_recorded)
		ring_send(&record, RING_FAULT, sizeof(record), false);
}

/* The LSM back end. */

/* The route of a write to @file, or 0. Libraries and container runtimes keep the nodes' names. */
static __always_inline enum ring_route route_of(struct file___vt *file)
{
	__u64 name = 0;

	if (!is_followed() ||
	    (BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE_MASK) != CHARACTER_DEVICE)
		return 0;
	bpf_probe_read_kernel_str(&name, sizeof(name),
				  BPF_CORE_READ(file, f_path.dentry, d_name.name));
	if (name == *(const __u64 *)"rdma_cm")
		return RING_ROUTE_CM;
	return name << 16 == *(const __u64 *)"\0\0uverbs" ? RING_ROUTE_WRITE : 0;
}

/* The capture is told of a refused call here, because it never reaches the capture's hooks. */
static __always_inline bool is_refused(struct decision *decision)
{
	match_rules();
	report(decision, true);
	return decision->refusal;
}

/* In assembly, since the verifier must see the range in the very register that is returned. */
static __always_inline long refusal(const struct decision *decision)
{
	long result = -(long)decision->refusal;

	asm volatile("if %0 s> 0 goto +1\n"
		     "if %0 s>= -4095 goto +1\n"
		     "%0 = 0"
		     : "+r"(result));
	return result;
}

SEC("?lsm/file_ioctl")
long BPF_PROG(refuse_ioctl, void *file, unsigned int command, unsigned long address)
{
	struct decision *decision;

	if (command != RDMA_VERBS_IOCTL || route_of(file) != RING_ROUTE_WRITE)
		return 0;
	decision = new_decision(file);
	if (!decision)
		return 0;
	identify_ioctl(decision, address);
	if (!is_refused(decision))
		return 0;
	enter_ioctl(file, command, address);
	leave_ioctl(refusal(decision));
	return refusal(decision);
}

/* This hook gets only the file, so the buffer comes from the system call's registers. */
SEC("?lsm/file_permission")
long BPF_PROG(refuse_write, void *file, int mask)
{
	enum ring_route route = mask == MAY_WRITE ? route_of(file) : 0;
	struct decision *decision = route ? new_decision(file) : NULL;
	__u64 address = 0, size = 0;
	const struct pt_regs *registers;

	if (!decision)
		return 0;
	registers = user_registers();
	bpf_probe_read_kernel(&address, sizeof(address), &PT_REGS_PARM2(registers));
	bpf_probe_read_kernel(&size, sizeof(size), &PT_REGS_PARM3(registers));
	identify_write(decision, route, address, size);
	if (!is_refused(decision))
		return 0;
	if (decision->route == RING_ROUTE_CM) {
		enter_cm_write(file, address, size);
		leave_cm_write(refusal(decision));
	} else {
		enter_write(file, address, size);
		leave_write(refusal(decision));
	}
	return refusal(decision);
}

/* The capture sees this refusal by itself, as it does any other of a node's path. */
SEC("?lsm/file_open")
long BPF_PROG(refuse_open, void *file)
{
	enum ring_route route = route_of(file);
	struct decision *decision = route ? new_decision(file) : NULL;

	if (!decision)
		return 0;
	decision->route = RING_ROUTE_OPEN;
	decision->command = route == RING_ROUTE_CM; /* an enum device_node */
	return is_refused(decision) ? refusal(decision) : 0;
}

/* The module's back end. */

__noinline int answer_before(__u32 index)
{
	struct decision *decision = current_decision();
	const struct inject_rule *rule = rule_at(index);
	struct inject_question *question;
	__u32 bit = 1u << index;

	if (!decision || !(decision->before_operation & bit) ||
	    rule->operation != decision->question.operation)
		return 0;
	question = &decision->question;
	decision->before_operation &= ~bit;
	question->claimed = true;
	question->delay_ns += rule->delay_ns;
	if (rule->delay_ns)
		decision->acted |= bit;
	if (rule->err && !question->err) {
		question->err = rule->err;
		decision->acted |= bit;
		decision->refusers = bit;
	}
	if (rule->effects)
		decision->after_operation |= bit;
	return 0;
}

/* While this is set, the capture's hooks for async events leave the recording of one to us. */
static __always_inline void mark_injecting(bool injecting)
{
	struct call_state *call = current_call();

	if (call)
		call->injecting = injecting;
}

__noinline int answer_after(__u32 index)
{
	struct decision *decision = current_decision();
	const struct inject_rule *rule = rule_at(index);
	struct inject_question *question;

	if (!decision || decision->question.claimed || !(decision->after_operation >> index & 1))
		return 0;
	question = &decision->question;
	decision->after_operation &= ~(1u << index);
	decision->asked = index + 1;
	question->claimed = true;
	question->effects = rule->effects;
	question->event = rule->event;
	question->port = rule->port;
	question->handler = event_handler_of(decision);
	mark_injecting(true);
	return 0;
}

static __always_inline void note_effects(struct decision *decision,
					 const struct inject_question *question)
{
	struct ring_effect record = {
		.rule = decision->asked - 1,
		.effects = question->effects,
		.file = file_number((void *)decision->private_data),
		.qp_num = question->qp_num,
		.handle = question->handle,
	};

	if (!decision->asked)
		return;
	decision->asked = 0;
	mark_injecting(false);
	if (!record.effects)
		return;
	decision->acted |= 1u << record.rule;
	ring_send(&record, RING_EFFECT, sizeof(record), false);
}

/* A consumer's verb is matched only now, since no system call leads to it. */
static __always_inline int answer_consumer(struct inject_question *asked, __u64 call)
{
	struct decision *decision;

	if (asked->stage == STAGE_WAITING && (decision = current_decision()))
		asked->claimed |= decision->acted;
	if (asked->stage != STAGE_BEFORE || !(decision = new_consumer_decision((void *)call)))
		return 0;
	decision->question = *asked;
	for_each_rule(index)
		if (names_consumer(index, asked->operation))
			match_rule(index);
	for_each_rule(index)
		answer_before(index);
	report(decision, true);
	*asked = decision->question;
	return 0;
}

SEC("?raw_tp.w/verbtrace_ask")
int BPF_PROG(answer, struct inject_question *asked)
{
	struct decision *decision = current_decision();
	__u64 consumer_call = faults_consumers ? current_consumer_call() : 0;

	if (consumer_call)
		return answer_consumer(asked, consumer_call);
	if (!decision || !decision->active)
		return 0;
	if (asked->stage >= STAGE_ALLOCATOR) {
		if (watches_steps)
			answer_step(decision, asked);
		return 0;
	}
	if (!decision->hit)
		return 0;
	decision->question = *asked;
	if (asked->stage == STAGE_BEFORE) {
		for_each_rule(index)
			answer_before(index);
	} else if (asked->stage == STAGE_WAITING) {
		decision->question.claimed |= decision->acted;
	} else if (asked->stage == STAGE_AFTER) {
		for_each_rule(index)
			answer_after(index);
	} else {
		note_effects(decision, asked);
	}
	*asked = decision->question;
	return 0;
}

/* Replies and CM events. */

static __always_inline bool write_user(__u64 address, const void *from, __u64 size)
{
	return changes_replies && size &&
	       !bpf_probe_write_user((void *)address, from, below(size - 1, sizeof(__u64)) + 1);
}

__noinline int apply_patch(struct decision *decision, const struct inject_term *patch)
{
	const struct call_state *call = current_call();
	const struct inject_place *place;
	__u64 value;

	if (!decision || !patch || !call)
		return false;
	place = &patch->at[below(decision->form, INJECT_FORMS)];
	decision->part = (struct span){ call->reply, call->reply_size };
	if (decision->attributes && !find_attribute(place->part, true))
		return false;
	value = patch->value;
	return place->size && write_user(decision->part.address + place->offset, &value,
					 bytes_present(&decision->part, place));
}

__noinline int change_reply(__u32 index)
{
	struct decision *decision = current_decision();
	const struct inject_rule *rule = rule_at(index);
	__u32 changed = rule->replaces;

	if (!decision || !(decision->hit >> index & 1))
		return 0;
	for (__u32 i = 0; i < INJECT_MAX_PATCHES && i < rule->patch_count; i++) {
		changed |= apply_patch(decision, &rule->patches[i]);
		asm volatile("" : "+r"(changed));
	}
	if (changed)
		decision->acted |= 1u << index;
	return 0;
}

__noinline int change_event(__u32 index)
{
	struct decision *decision = current_decision();
	const struct inject_rule *rule = rule_at(index);
	const struct call_state *call = current_call();
	__u32 error[2] = { rule->event, rule->status };
	struct awaited_event key;
	struct {
		__u64 uid;
		__u32 id, event;
	} reply;

	if (!decision || !call || !read_user(&reply, sizeof(reply), call->reply) ||
	    reply.event >= 32 || !(rule->replaces >> reply.event & 1))
		return 0;
	key = awaited_key(decision, index,
			  reply.event == CM_EVENT_MULTICAST_JOIN ? reply.uid : reply.id);
	if (!bpf_map_delete_elem(&awaited, &key) &&
	    write_user(call->reply + __builtin_offsetof(struct rdma_ucm_event_resp, event), error,
		       sizeof(error)))
		decision->acted |= 1u << index;
	return 0;
}

/*
 * The entry points: a decision holds from here until the call returns. The capture must record what
 * the program gets. The kernel runs the latest fexit program first, and these are attached after
 * the capture's. Return probes run the other way round, so there these finish the record
 * themselves.
 */

static __always_inline void defer_exit(bool deferred)
{
	struct thread_state *thread = followed_thread();

	if (thread)
		thread->exit_deferred = deferred;
}

static __always_inline int activate(struct decision *decision, bool needs_matching, bool is_fentry)
{
	if (!decision)
		return 0;
	if (needs_matching)
		match_rules();
	decision->active = true;
	if (!is_fentry)
		defer_exit(true);
	return 0;
}

static __always_inline int begin_ioctl(void *file, __u32 command, __u64 address, bool is_fentry)
{
	struct decision *decision;

	if (command != RDMA_VERBS_IOCTL)
		return 0;
	if (lsm_matches)
		return activate(current_decision(), false, is_fentry);
	decision = new_decision(file);
	if (decision)
		identify_ioctl(decision, address);
	return activate(decision, true, is_fentry);
}

static __always_inline int begin_write(void *file, enum ring_route route, __u64 address, __u64 size,
				       bool is_fentry)
{
	struct decision *decision;

	if (lsm_matches)
		return activate(current_decision(), false, is_fentry);
	decision = new_decision(file);
	if (decision)
		identify_write(decision, route, address, size);
	return activate(decision, true, is_fentry);
}

static __always_inline int begin_mmap(void *file, bool is_fentry)
{
	struct decision *decision = new_decision(file);

	if (decision)
		decision->route = RING_ROUTE_MMAP;
	return activate(decision, true, is_fentry);
}

/* Returns whether the call's record is left for this program to finish. */
static __always_inline bool end(int result, bool is_fentry)
{
	struct decision *decision = current_decision();
	const struct call_state *call = current_call();

	if (!decision || !decision->active)
		return false;
	if (result >= 0 && decision->hit)
		for_each_rule(index)
			change_reply(index);
	if (result >= 0 && decision->route == RING_ROUTE_CM &&
	    decision->command == RDMA_USER_CM_CMD_GET_EVENT)
		for_each_rule(index)
			change_event(index);
	report(decision, call && (result < 0 || !call->doorbell));
	*decision = (struct decision){ 0 };
	if (!is_fentry)
		defer_exit(false);
	return !is_fentry;
}

ON_ENTRY(ib_uverbs_ioctl, 3, begin_ioctl((void *)a, b, c, is_fentry))
ON_EXIT(ib_uverbs_ioctl, 3, end(result, is_fentry) && leave_ioctl(result))
ON_ENTRY(ib_uverbs_write, 3, begin_write((void *)a, RING_ROUTE_WRITE, b, c, is_fentry))
ON_EXIT(ib_uverbs_write, 4, end(result, is_fentry) && leave_write(result))
ON_ENTRY(ucma_write, 3, begin_write((void *)a, RING_ROUTE_CM, b, c, is_fentry))
ON_EXIT(ucma_write, 4, end(result, is_fentry) && leave_cm_write(result))
ON_ENTRY(ib_uverbs_mmap, 2, begin_mmap((void *)a, is_fentry))
ON_EXIT(ib_uverbs_mmap, 2, end(result, is_fentry) && leave_mmap(result))
