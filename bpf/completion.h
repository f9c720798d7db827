/* What the probes in the drivers and those in the providers both do with an error completion. */
#pragma once

#include <asm/ptrace.h>

#include "completion_records.h"
#include "shared.h"

#include <bpf/bpf_tracing.h>

/* The values of enum ibv_wc_status, enum ibv_wr_opcode and enum ibv_send_flags. */
#define WC_FLUSHED 5
#define WC_RETRY_EXCEEDED 12
#define WR_COMPARE_AND_SWAP 5
#define WR_FETCH_AND_ADD 6
#define WR_BIND_WINDOW 8
#define SEND_INLINE 8

/* Cleared at the end of a run, since the probes themselves are removed later. */
bool enabled;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, struct flush_key);
	__type(value, __u64);
} flushes SEC(".maps");

/*
 * A QP flushes as many requests as were posted. The first makes a record, and the others are
 * counted until user space reads that record and takes the count.
 */
static __always_inline void send_completion(struct ring_completion *record)
{
	__u64 one = 1, *count;

	if (record->flush) {
		count = bpf_map_lookup_elem(&flushes, &record->key);
		if (count) {
			__sync_fetch_and_add(count, 1);
			return;
		}
		bpf_map_update_elem(&flushes, &record->key, &one, BPF_NOEXIST);
	}
	/* After a real error, the reader looks at the destination while it is still there. */
	if (!ring_send(record, RING_COMPLETION, sizeof(*record), !record->flush) && record->flush)
		bpf_map_delete_elem(&flushes, &record->key);
}

static __always_inline bool is_atomic(__u32 opcode)
{
	return opcode == WR_COMPARE_AND_SWAP || opcode == WR_FETCH_AND_ADD;
}

/* One at a time, since older verifiers lose the bound of a computed size. */
#define READ_SGES(read, request, sges)           \
	for (__u32 i_ = 0; i_ < KEPT_SGES; i_++) \
		if (i_ < (request)->sge_count)   \
	read(&(request)->sge[i_], sizeof(struct work_sge), (const struct work_sge *)(sges) + i_)
