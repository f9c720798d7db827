/*
 * Makes each hook twice, for fentry and for kprobes; hooks__choose_programs() keeps one of the
 * two. @function is the first name of an entry in user/model/kernel_function.c, and it has @count
 * arguments. @action learns from `is_fentry` which of the two it is in.
 */
#pragma once

#include <linux/ptrace.h>

#include <bpf/bpf_tracing.h>

/* @action takes the first, second and last argument from a, b and c; it has at most three. */
#define ON_ENTRY(function, count, action)                                                 \
	SEC("fentry/" #function) int fi_##function(__u64 *ctx)                            \
	{                                                                                 \
		__u64 a = ctx[0], b = ctx[1], c = ctx[count - 1];                         \
		const bool is_fentry = true;                                              \
		return (void)a, (void)b, (void)c, (void)is_fentry, action;                \
	}                                                                                 \
	SEC("kprobe/" #function) int BPF_KPROBE(ki_##function, __u64 a, __u64 b, __u64 c) \
	{                                                                                 \
		const bool is_fentry = false;                                             \
		return (void)is_fentry, action;                                           \
	}

/* For an @action that needs the fourth or the fifth. */
#define ARGUMENT(n) (is_fentry ? ((__u64 *)ctx)[n - 1] : PT_REGS_PARM##n((struct pt_regs *)ctx))

/* A member of what an argument points to. Only an fentry program may load it directly. */
#define MEMBER(pointer, member) (is_fentry ? (pointer)->member : BPF_CORE_READ(pointer, member))

/* @action takes what the function returned from `result`. */
#define ON_EXIT(function, count, action)                                   \
	SEC("fexit/" #function) int fo_##function(__u64 *ctx)              \
	{                                                                  \
		const __u64 result = ctx[count];                           \
		const bool is_fentry = true;                               \
		return (void)is_fentry, action;                            \
	}                                                                  \
	SEC("kretprobe/" #function) int ko_##function(struct pt_regs *ctx) \
	{                                                                  \
		const __u64 result = PT_REGS_RC(ctx);                      \
		const bool is_fentry = false;                              \
		return (void)is_fentry, action;                            \
	}
