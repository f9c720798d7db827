/* Sends the registers, and one memory operand, at each probed instruction of a recorded call. */
#include "branch_records.h"
#include "shared.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Where struct pt_regs has the instruction pointer, and how much of it to send, in words. */
const volatile __u32 ip_at, saved_words;

/* A driver works its queues outside of any call, in whatever thread happens to run. */
bool in_any_thread;

/* Hits that found no room. A path with holes in it must not be trusted. */
__u64 dropped;

/* By instruction pointer. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 65536);
	__type(key, __u64);
	__type(value, struct branch_read);
} reads SEC(".maps");

static __always_inline __u64 saved(const __u64 *registers, __u32 index)
{
	__u64 word = 0;

	if (index < saved_words)
		bpf_probe_read_kernel(&word, sizeof(word), registers + index);
	return word;
}

static __always_inline void read_operand(struct ring_branch *record, const __u64 *registers,
					 const struct branch_read *read)
{
	__u64 address = read->displacement + saved(registers, read->base) +
			saved(registers, read->index) * read->scale;
	const __u64 *word = (const __u64 *)(address & ~7ULL);

	record->window_offset = address & 7;
	if (!bpf_probe_read_kernel(record->window, 16, word))
		record->window_size = 16;
	else if (!bpf_probe_read_kernel(record->window, 8, word))
		record->window_size = 8;
}

SEC("kprobe")
int on_instruction(void *registers)
{
	const struct branch_read *read;
	struct ring_branch *record;
	__u64 address;

	if (!in_any_thread && !in_recorded_call())
		return 0;
	record =
		ring_is_crowded() ? NULL : ring_reserve(RING_BRANCH, RING_BRANCH_SIZE(saved_words));
	if (!record) {
		__sync_fetch_and_add(&dropped, 1);
		return 0;
	}
	bpf_probe_read_kernel(record->saved, saved_words * sizeof(__u64), registers);
	record->address = address = saved(registers, ip_at);
	record->window_size = 0;
	read = bpf_map_lookup_elem(&reads, &address);
	if (read)
		read_operand(record, registers, read);
	ring_submit(record, false);
	return 0;
}
