/*
 * All that the BPF programs know about an architecture, beyond libbpf's names for the registers.
 * Each has a file, which defines these:
 *
 * - SYSTEM_CALL(), FIRST_ARGUMENT() and SECOND_ARGUMENT() read a thread's saved registers, and hold
 *   until its system call has returned.
 * - PARM6() is a function's sixth argument at a kprobe, for which libbpf 1.0 has no name.
 * - RETURN_ADDRESS() is where a function will return to, at a kprobe on its first instruction.
 * - return_address_at() gives where a function that began with a stack pointer keeps its return
 *   address, or 0. It also gets the thread's present registers.
 * - errno_offset() reads errno's distance from thread_pointer() from the code of glibc's
 *   __errno_location(), or gives 0. The distance differs between programs.
 */
#pragma once

#include "portable.h"

#define READ_USER(type, address)                                                 \
	({                                                                       \
		type value_;                                                     \
		bpf_probe_read_user(&value_, sizeof(value_), (void *)(address)); \
		value_;                                                          \
	})

#if defined(__TARGET_ARCH_x86)
#include "arch_x86.h"
#elif defined(__TARGET_ARCH_arm64)
#include "arch_arm64.h"
#else
/* Calls are recorded there, without what these serve. */
#define SYSTEM_CALL(user) ((void)(user), -1)
#define FIRST_ARGUMENT(user) 0
#define SECOND_ARGUMENT(user) 0
#define PARM6(registers) (&PT_REGS_PARM1(registers))[5]
#define RETURN_ADDRESS(registers) PT_REGS_RET(registers)
#define return_address_at(entry_stack, registers) 0
#define errno_offset(code) 0
#define thread_pointer() 0
#endif
