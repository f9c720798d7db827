// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Answers a command to mlx5's firmware with a refusal, instead of sending it. */
#include <linux/kprobes.h>

#include "verbtrace.h"

/* The arguments of cmd_exec(), through which every command passes. */
enum {
	REQUEST = 1,
	REPLY = 3,
	REPLY_SIZE = 4,
	CALLBACK = 5
};

static struct kprobe probe;

static int delivered(void)
{
	return 0;
}

/* A request starts with its opcode, and a reply with its status. */
static int on_command(struct kprobe *unused, struct pt_regs *registers)
{
	const __be16 *request = (void *)regs_get_kernel_argument(registers, REQUEST);
	u8 *reply = (void *)regs_get_kernel_argument(registers, REPLY);
	struct inject_question question = { .stage = STAGE_COMMAND };

	if (!probed_in_task() || regs_get_kernel_argument(registers, CALLBACK))
		return 0;
	fault__ask(&question);
	if (!question.claimed)
		return 0;
	question.stage = STAGE_FIRMWARE;
	question.site = blocks__site(NULL, be16_to_cpup(request));
	fault__ask(&question);
	if (!question.err)
		return 0;
	memset(reply, 0, (unsigned int)regs_get_kernel_argument(registers, REPLY_SIZE));
	reply[0] = INSIDE_FIRMWARE_STATUS;
	instruction_pointer_set(registers, (unsigned long)delivered);
	return 1;
}

int mlx5__probe(void)
{
	int err;

	probe = (struct kprobe){ .symbol_name = "mlx5_core:cmd_exec", .pre_handler = on_command };
	err = register_kprobe(&probe);
	if (err)
		probe.pre_handler = NULL;
	return err == -ENOENT ? 0 : err;
}

void mlx5__unprobe(void)
{
	if (probe.pre_handler)
		unregister_kprobe(&probe);
}
