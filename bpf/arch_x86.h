/* x86-64's part of arch.h. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___call {
	unsigned long orig_ax, di, si;
};

struct thread_struct___tls {
	unsigned long fsbase;
};

struct task_struct___tls {
	struct thread_struct___tls thread;
};

#pragma clang attribute pop

#define SYSTEM_CALL(user) BPF_CORE_READ((const struct pt_regs___call *)(user), orig_ax)
#define FIRST_ARGUMENT(user) BPF_CORE_READ((const struct pt_regs___call *)(user), di)
#define SECOND_ARGUMENT(user) BPF_CORE_READ((const struct pt_regs___call *)(user), si)
#define PARM6(registers) (registers)->r9
#define RETURN_ADDRESS(registers) PROBE_READ(*(const __u64 *)PT_REGS_SP(registers))

static __always_inline __u64 return_address_at(__u64 entry_stack, const __u64 *registers)
{
	return entry_stack;
}

/* The code is "[endbr64;] mov offset(%rip), %rax; add %fs:0, %rax; ret". */
static __always_inline __u64 errno_offset(__u64 code)
{
	const __u32 endbr64 = 0xfa1e0ff3, load = 0x058b48, add = 0x04034864, load_bytes = 7;

	if (READ_USER(__u32, code) == endbr64)
		code += sizeof(endbr64);
	if ((READ_USER(__u32, code) & 0xffffff) != load ||
	    READ_USER(__u32, code + load_bytes) != add)
		return 0;
	return READ_USER(__u64, code + load_bytes + READ_USER(__s32, code + 3));
}

static __always_inline __u64 thread_pointer(void)
{
	return BPF_CORE_READ((struct task_struct___tls *)current_task(), thread.fsbase);
}
