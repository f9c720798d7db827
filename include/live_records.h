/* What `trace` and the BPF programs exchange: which successes to drop, and calls that block. */
#pragma once

#include "records.h"

#define RING_UNSEEN 94
#define RING_BLOCKED 95

/* From here on, objects of this kind in this file may be made, changed and destroyed unseen. */
struct ring_unseen {
	struct ring_header header;
	__u32 file;
	__u32 kind; /* enum object_kind */
};

/* A call that has not returned yet, as it would be sent if it failed now. */
struct ring_blocked {
	struct ring_header header;
	__u32 pid; /* as the recorder sees them */
	__u32 tid;
	char comm[16];
	struct ring_call call;
	__u8 parts[RING_CALL_BYTES + sizeof(struct ring_part) + RING_PART_BYTES];
};
