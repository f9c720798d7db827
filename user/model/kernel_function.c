/* The names of the core kernel's functions and tracepoints. When one is renamed, add the name here.
 */
#include "model/kernel_function.h"

#include <glib.h>

const struct kernel_function kernel_functions[KERNEL_FUNCTION_COUNT] = {
	[KERNEL_UVERBS_IOCTL] = { "ib_uverbs", { "ib_uverbs_ioctl" }, "verbs" },
	[KERNEL_UVERBS_WRITE] = { "ib_uverbs", { "ib_uverbs_write" }, "verbs" },
	[KERNEL_UVERBS_MMAP] = { "ib_uverbs", { "ib_uverbs_mmap" }, "mappings of queues" },
	[KERNEL_UVERBS_OPEN] = { "ib_uverbs", { "ib_uverbs_open" } },
	[KERNEL_CM_WRITE] = { "rdma_ucm", { "ucma_write" }, "CM calls" },
	[KERNEL_CM_OPEN] = { "rdma_ucm", { "ucma_open" } },

	[KERNEL_UVERBS_CLOSE] = { "ib_uverbs", { "ib_uverbs_close" }, "closes of devices" },
	[KERNEL_CM_CLOSE] = { "rdma_ucm", { "ucma_close" }, "closes of CM channels" },
	[KERNEL_OPEN_PATH] = { "vmlinux", { "do_filp_open", "do_file_open" }, "opens of devices" },
	[KERNEL_NEW_DESCRIPTOR] = { "vmlinux", { "get_unused_fd_flags" }, "searches for devices" },
	[KERNEL_LOOK_UP_PATH] = { "vmlinux", { "filename_lookup" }, "missing device nodes" },
	[KERNEL_DROP_PAGES] = { "vmlinux",
				{ "unmap_page_range", "__zap_vma_range" },
				"unmappings of regions" },
	[KERNEL_MAP] = { "vmlinux",
			 { "mmap_region" },
			 "mappings over regions, and the code of programs that have exited" },
	[KERNEL_DEVICE_EVENT] = { "ib_core", { "ib_dispatch_event" }, "async events of devices" },
	[KERNEL_QP_EVENT] = { "ib_uverbs",
			      { "ib_uverbs_qp_event_handler" },
			      "async events of QPs" },
	[KERNEL_CQ_EVENT] = { "ib_uverbs",
			      { "ib_uverbs_cq_event_handler" },
			      "async events of CQs" },
	[KERNEL_SRQ_EVENT] = { "ib_uverbs",
			       { "ib_uverbs_srq_event_handler" },
			       "async events of SRQs" },
	[KERNEL_WQ_EVENT] = { "ib_uverbs",
			      { "ib_uverbs_wq_event_handler" },
			      "async events of WQs" },
	[KERNEL_QUERY_QP] = { "ib_core", { "ib_query_qp" }, "the queues and peers of stuck QPs" },

	[KERNEL_TASK_FORK] = { "vmlinux", { "sched_process_fork" }, "child processes" },
	[KERNEL_TASK_EXIT] = { "vmlinux", { "sched_process_exit" }, "exits of processes" },
	[KERNEL_SIGNAL] = { "vmlinux", { "signal_deliver" }, "signals" },
	[KERNEL_MODULE_LOAD] = { "vmlinux", { "module_load" }, "modules that are loaded later" },
	[KERNEL_LOG_LINE] = { "vmlinux", { "console" }, "the log lines of failures" },
	[KERNEL_CM_ATTACH] = { "rdma_cm", { "cm_id_attach" }, "the devices of failed CM binds" },
	[KERNEL_CM_EVENT] = { "rdma_cm",
			      { "cm_event_handler" },
			      "the kernel's times of CM events" },

	[KERNEL_DISPATCH] = { "ib_uverbs",
			      { "ib_uverbs_cmd_verbs", "ib_uverbs_run_method",
				"ib_uverbs_handler_UVERBS_METHOD_INVOKE_WRITE" } },
	[KERNEL_UNSUPPORTED] = { "ib_uverbs", { "ib_uverbs_notsupp" } },
	[KERNEL_REGISTER_DEVICE] = { "ib_core", { "ib_register_device" } },
	/* In Linux 7 it is the second, in ib_core; in NVIDIA's OFED it is the third. */
	[KERNEL_PIN_MEMORY] = { "ib_uverbs",
				{ "ib_umem_get", "__ib_umem_get_va", "__ib_umem_get" } },
	[KERNEL_CHECK_TRANSITION] = { "ib_core", { "ib_modify_qp_is_ok" } },
};

bool kernel_function__is(enum kernel_function_id id, const char *name)
{
	return name && g_strv_contains(kernel_functions[id].names, name);
}

const struct kernel_function *kernel_function__named(const char *name)
{
	for (enum kernel_function_id id = 0; id < KERNEL_FUNCTION_COUNT; id++)
		if (kernel_function__is(id, name))
			return &kernel_functions[id];
	return NULL;
}

bool kernel_function__dispatches(const char *name)
{
	const struct kernel_function *function = kernel_function__named(name);

	return function == &kernel_functions[KERNEL_DISPATCH] ||
	       (function && function < &kernel_functions[KERNEL_ENTRY_COUNT]);
}

bool kernel_module__is_core(const char *name)
{
	static const char *const core[] = { "ib_core", "ib_uverbs", "ib_uverbs_support", NULL };

	return name && g_strv_contains(core, name);
}
