/* The instructions at which probes see a function's errors, in place of a probe on its return. */
#pragma once

#include "locate/origin/origin_flow.h"

enum exit_kind {
	EXIT_OF_FAILURES,
	EXIT_SHARED, /* successful calls pass it too */
	/*
	 * It comes first, and gets no probe. The function returns here, into its only caller, and
	 * the other exits are that caller's: an error that passes none of them is the function's.
	 */
	EXIT_IMPLIED,
};

/* On every way on from @address, the function returns what the register @holder has, or @err. */
struct error_exit {
	uint64_t address;
	int holder; /* REGISTER_NONE for @err */
	int err;
	enum exit_kind kind;
};

/*
 * A struct error_exit for each way by which an error of the function's own leaves it, or NULL if
 * some way has no place for a probe. Errors of callees that are watched need none. A function of
 * the RDMA modules that is called through a pointer is watched, so such an error gets an exit only
 * where that costs nothing. With @needs_frame, the kernel's unwinder follows frame pointers.
 */
GArray *code__error_exits(const struct code *code, bool needs_frame, callee_test *is_watched,
			  void *context);

/*
 * For each instruction, the bit of the register that every way on from it returns, or 0. All of the
 * @passages must lead to an instruction. The caller frees the array.
 */
uint32_t *code__returned_registers(const struct code *code, const GArray *passages);
