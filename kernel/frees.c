// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sees memory being freed, by any task and in any context. */
#include <linux/kprobes.h>
#include <linux/tracepoint.h>

#include "verbtrace.h"

static void on_object(void *unused, unsigned long call_site, const void *object)
{
	blocks__remove((unsigned long)object);
}

static void on_page(void *unused, struct page *page)
{
	blocks__remove((unsigned long)page);
}

/* Tracepoints serve wherever there is one, since a kprobe is missed while another is running. */
static struct traced_free {
	const char *name;
	void *handler;
	struct tracepoint *tracepoint; /* while the handler is registered */
} traced[] = {
	{ "kfree", on_object },
	{ "kmem_cache_free", on_object },
	{ "mm_page_free", on_page },
};

static int on_argument(struct kprobe *probe, struct pt_regs *registers);

static int on_bulk(struct kprobe *probe, struct pt_regs *registers)
{
	const unsigned long *objects = (void *)regs_get_kernel_argument(registers, 2);
	size_t count = regs_get_kernel_argument(registers, 1);

	while (count--)
		blocks__remove(objects[count]);
	return 0;
}

/*
 * RCU may hold the object for seconds, and then frees it where no probe sees. Older kernels pass
 * the offset of the head instead of the object.
 */
static int on_deferred(struct kprobe *probe, struct pt_regs *registers)
{
	unsigned long head = regs_get_kernel_argument(registers, 0);
	unsigned long object = regs_get_kernel_argument(registers, 1);

	blocks__remove(object < PAGE_SIZE ? head - object : object);
	return 0;
}

static struct probed_free {
	const char *name;
	kprobe_pre_handler_t handler;
	unsigned int argument; /* from 0 */
	struct kprobe probe;
} probed[] = {
	{ "kmem_cache_free_bulk", on_bulk },  { "kvfree_call_rcu", on_deferred },
	{ "vfree", on_argument, 0 },	      { "free_percpu", on_argument, 0 },
	{ "dma_free_attrs", on_argument, 2 }, { "dma_pool_free", on_argument, 1 },
};

static struct kprobe *probes[ARRAY_SIZE(probed)];

static int on_argument(struct kprobe *probe, struct pt_regs *registers)
{
	unsigned int argument = container_of(probe, struct probed_free, probe)->argument;

	blocks__remove(regs_get_kernel_argument(registers, argument));
	return 0;
}

static void attach(struct tracepoint *tracepoint, void *attached)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(traced); i++) {
		if (strcmp(tracepoint->name, traced[i].name) ||
		    tracepoint_probe_register(tracepoint, traced[i].handler, NULL))
			continue;
		traced[i].tracepoint = tracepoint;
		++*(size_t *)attached;
	}
}

static void detach(void)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(traced); i++) {
		if (traced[i].tracepoint)
			tracepoint_probe_unregister(traced[i].tracepoint, traced[i].handler, NULL);
		traced[i].tracepoint = NULL;
	}
	tracepoint_synchronize_unregister();
}

int frees__probe(void)
{
	size_t attached = 0, i;
	int err;

	for (i = 0; i < ARRAY_SIZE(probed); i++) {
		probed[i].probe = (struct kprobe){ .symbol_name = probed[i].name,
						   .pre_handler = probed[i].handler };
		probes[i] = &probed[i].probe;
	}
	for_each_kernel_tracepoint(attach, &attached);
	err = attached == ARRAY_SIZE(traced) ? register_kprobes(probes, ARRAY_SIZE(probes)) :
					       -ENOENT;
	if (err)
		detach();
	return err;
}

void frees__unprobe(void)
{
	unregister_kprobes(probes, ARRAY_SIZE(probes));
	detach();
}
