/* What the origin probes send to user space. */
#pragma once

#include "records.h"

#define RING_ERROR_RETURN 32
#define ERROR_RETURN_FRAMES 32

/*
 * Only a header: a function's sample of successes has grown to HOT_SAMPLES. By then return probes
 * have cost about as much as the kernel takes to arm the error exits of a few dozen functions.
 */
#define RING_HOT_FUNCTION 33
#define RETURNS_PER_SAMPLE 16
#define HOT_SAMPLES 4096

/* A hint has a bit for each of the first words of struct pt_regs, and this one for all else. */
#define HOLDER_ELSEWHERE 7
#define EXIT_HINTS 8192

#define LAST_ERRNO 531

/* A probe inside @function, which from there on is bound to return @err or else a register. */
struct exit_place {
	__u64 function;
	__s32 err;
	__u32 saved_at; /* in struct pt_regs, in words */
};

/*
 * The errno in a function's result, whether that is an int, a long or an ERR_PTR; else 0. The
 * range is narrow, as the upper bytes of a bool are junk. 512 and up are the kernel's own.
 */
static inline int result__errno(__u64 result)
{
	__u32 err = -(__u32)result;

	return err <= 133 || (err >= 512 && err <= LAST_ERRNO) ? (int)err : 0;
}

/* A function returned an errno during a recorded call. Its addresses are never stored. */
struct ring_error_return {
	struct ring_header header;
	__u64 function;
	__u64 result;
	__u64 frames[ERROR_RETURN_FRAMES]; /* return addresses, innermost first; then zeros */
};
