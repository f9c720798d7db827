/* Finds out what this host lets verbtrace do, by trying it. Most probes load a BPF program. */
#pragma once

#include <stdbool.h>

/* A feature comes after those that it depends on. */
enum feature {
	FEATURE_PRIVILEGES,
	FEATURE_LOCKDOWN, /* present when lockdown leaves tracing alone */
	FEATURE_BPF,
	FEATURE_BTF,
	FEATURE_UVERBS,
	FEATURE_KPROBES,
	FEATURE_MODULE_BTF,
	FEATURE_FENTRY,
	FEATURE_MULTI_KPROBES,
	FEATURE_FUNCTION_TRACER,
	FEATURE_UPROBES,
	FEATURE_SAFE_URETPROBES, /* a seccomp filter cannot make one kill its process */
	FEATURE_KERNEL_SYMBOLS,
	FEATURE_KERNEL_LOG,
	FEATURE_LOG_LINES, /* the tracepoint "console" passes on lines of every level but debug */
	FEATURE_DEVICES,
	FEATURE_LIBIBVERBS, /* it lists a device and opens it */
	FEATURE_RDMA_CM,
	FEATURE_MEMLOCK,
	FEATURE_MODULES, /* the kernel would load verbtrace.ko */
	FEATURE_BPF_LSM,
	FEATURE_COUNT,
};

enum feature_state {
	FEATURE_PRESENT,
	FEATURE_ABSENT,
	FEATURE_UNTESTED, /* one that its probe depends on is absent */
};

struct feature_status {
	const char *name; /* "multi_kprobes" */
	const char *purpose; /* what it is needed for */
	bool required; /* nothing can be recorded without it */
	enum feature_state state;
	const char *detail; /* what was seen */
	const char *remedy; /* one line; NULL if present */
};

/* Probes on first use. The answer lives as long as the process. */
const struct feature_status *feature__status(enum feature feature);

bool feature__present(enum feature feature);

/* 0 if it is present. Otherwise fails with what was seen and the remedy. */
int feature__require(enum feature feature);

/*
 * For when loading or attaching has failed with @err: if a required feature is absent, replaces the
 * error's message by that lack and its remedy. Returns @err.
 */
int features__blame(int err);
