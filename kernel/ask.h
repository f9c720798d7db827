/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The writable tracepoint through which the module asks BPF programs what to do. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM verbtrace

#if !defined(VERBTRACE_ASK_H) || defined(TRACE_HEADER_MULTI_READ)
#define VERBTRACE_ASK_H

#include <linux/tracepoint.h>

#include "inject_module.h"

/* clang-format off */
DECLARE_EVENT_CLASS(verbtrace_question,
	TP_PROTO(struct inject_question *question),
	TP_ARGS(question),
	TP_STRUCT__entry(
		__field(u32, stage)
		__field(u32, operation)
	),
	TP_fast_assign(
		__entry->stage = question->stage;
		__entry->operation = question->operation;
	),
	TP_printk("stage=%u operation=%u", __entry->stage, __entry->operation)
);

/* Of the passes over this file, only BPF's knows writable events. */
#undef VERBTRACE_EVENT
#ifdef DEFINE_EVENT_WRITABLE
#define VERBTRACE_EVENT(class, name, proto, args) \
	DEFINE_EVENT_WRITABLE(class, name, PARAMS(proto), PARAMS(args), sizeof(struct inject_question))
#else
#define VERBTRACE_EVENT(class, name, proto, args) \
	DEFINE_EVENT(class, name, PARAMS(proto), PARAMS(args))
#endif

VERBTRACE_EVENT(verbtrace_question, verbtrace_ask,
	TP_PROTO(struct inject_question *question),
	TP_ARGS(question)
);
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE ask
#include <trace/define_trace.h>
