/* Hands out consecutive numbers, without the atomics that return a value, which 5.10 rejects. */
#pragma once

#include <linux/errno.h>

#include "shared.h"

/* How many threads may have taken a number and not yet counted it. */
#define MAX_RIVALS 64

struct taken_number {
	__u32 run;
	__u32 series;
	__u64 number;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct taken_number);
	__type(value, __u8);
} taken_numbers SEC(".maps");

/* The first number of this run's @series, after @count, that no other thread has taken. */
__noinline __u64 take_number(__u32 series, __u64 count)
{
	struct taken_number key = { control.run, series, count + 1 };
	__u8 nothing = 0;

#pragma nounroll
	for (int i = 0; i < MAX_RIVALS; i++, key.number++)
		if ((int)bpf_map_update_elem(&taken_numbers, &key, &nothing, BPF_NOEXIST) !=
		    -EEXIST)
			break;
	return key.number;
}

/* Adds 1 to *@counter, and gives a number from 1 up that nobody else gets from it in this run. */
#define next_number(counter, series)                             \
	({                                                       \
		__u64 number_ = take_number(series, *(counter)); \
		__sync_fetch_and_add(counter, 1);                \
		number_;                                         \
	})
