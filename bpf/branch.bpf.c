/* Sends the registers, and one memory operand, at each probed instruction of a recorded call. */
#include "branch_records.h"
#include "shared.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Where struct pt_regs has the instruction pointer, in words. */
const volatile __u32 ip_at;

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

static __always_inline __u64 saved(const struct ring_branch *record, __u32 index)
{
	return index < BRANCH_SAVED_WORDS ? record->saved[index] : 0;
}

static __always_inline void read_operand(struct ring_branch *record, const struct branch_read *read)
{
	__u64 address = read->displacement + saved(record, read->base) +
			saved(record, read->index) * read->scale;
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

	if (!in_recorded_call())
		return 0;
	record = ring_is_crowded() ? NULL : ring_reserve(RING_BRANCH, sizeof(*record));
	if (!record) {
		__sync_fetch_and_add(&dropped, 1);
		return 0;
	}
	bpf_probe_read_kernel(record->saved, sizeof(record->saved), registers);
	record->address = address = saved(record, ip_at);
	record->window_size = 0;
	read = bpf_map_lookup_elem(&reads, &address);
	if (read)
		read_operand(record, read);
	ring_submit(record, false);
	return 0;
}
