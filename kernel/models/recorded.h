/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The limits of a recorded device, as ibv_query_device() gave them, which verbtrace-vm --like
 * passes as parameters. One file of each model includes this.
 */
#ifndef MODELS_RECORDED_H
#define MODELS_RECORDED_H

#include <linux/minmax.h>
#include <linux/moduleparam.h>

#define RECORDED_LIMIT(name)        \
	static int recorded_##name; \
	module_param_named(name, recorded_##name, int, 0444)

RECORDED_LIMIT(max_qp);
RECORDED_LIMIT(max_qp_wr);
RECORDED_LIMIT(max_sge);
RECORDED_LIMIT(max_cq);
RECORDED_LIMIT(max_cqe);
RECORDED_LIMIT(max_srq);
RECORDED_LIMIT(max_srq_wr);

/* Sets @limit to the recorded one, if there is one, within what the model can work with. */
#define TAKE_RECORDED(limit, name, least, most)                               \
	do {                                                                  \
		if (recorded_##name > 0)                                      \
			(limit) = clamp_t(int, recorded_##name, least, most); \
	} while (0)

#endif
