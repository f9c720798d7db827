/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What a copy of rxe needs of planted_faults.c. */
#pragma once

enum {
	PLANTED_CQ_LEAK = 1,
	PLANTED_QP_ERROR_PATH = 2,
	PLANTED_UNWINDING = 4,
	PLANTED_SOUND = 8,
	PLANTED_OOPS = 16,
	PLANTED_HANG = 32,
	PLANTED_PANIC = 64,
};

extern unsigned int planted;

int planted_alloc_pd(void);
