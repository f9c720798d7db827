/* arm64's part of arch.h. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___call {
	__u64 regs[31], orig_x0;
	__s32 syscallno;
};

struct thread_struct___tls {
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct___tls {
	struct thread_struct___tls thread;
};

#pragma clang attribute pop

#define SYSTEM_CALL(user) BPF_CORE_READ((const struct pt_regs___call *)(user), syscallno)
#define FIRST_ARGUMENT(user) BPF_CORE_READ((const struct pt_regs___call *)(user), orig_x0)
#define SECOND_ARGUMENT(user) BPF_CORE_READ((const struct pt_regs___call *)(user), regs[1])
#define PARM6(registers) ((const struct user_pt_regs *)(registers))->regs[5]
#define RETURN_ADDRESS(registers) PT_REGS_RET(registers)

#define FRAME_POINTER 29
#define MAX_FRAME_RECORDS 16
#define ERRNO_CODE_WORDS 8

/* A frame record is the caller's frame pointer and the return address. It lies below the entry. */
static __always_inline __u64 return_address_at(__u64 entry_stack, const __u64 *registers)
{
	__u64 frame = registers[FRAME_POINTER], below = 0;

#pragma nounroll
	for (int i = 0; i < MAX_FRAME_RECORDS; i++) {
		if (!frame || frame >= entry_stack)
			return below;
		below = frame + sizeof(frame);
		frame = READ_USER(__u64, frame);
	}
	return 0;
}

/* The code has "adrp x0, page; ldr x0, [x0, #offset]", and may have a prologue before that. */
static __always_inline __u64 errno_offset(__u64 code)
{
	__u64 page = 0;

#pragma nounroll
	for (int i = 0; i < ERRNO_CODE_WORDS; i++, code += sizeof(__u32)) {
		__u64 word = READ_USER(__u32, code);
		__s64 pages = (__s64)(word << 40) >> 45 << 2 | (word >> 29 & 3);

		if ((word & 0x9f000000) == 0x90000000)
			page = (code & ~0xfffULL) + (pages << 12);
		else if (page && (word & 0xffc00000) == 0xf9400000)
			return READ_USER(__u64, page + (word >> 10 & 0xfff) * sizeof(__u64));
	}
	return 0;
}

/* As the kernel saved it when the thread last left a CPU. It does not change once glibc has set it.
 */
static __always_inline __u64 thread_pointer(void)
{
	return BPF_CORE_READ((struct task_struct___tls *)current_task(), thread.uw.tp_value);
}
