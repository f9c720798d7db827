/* Hypotheses on pinning memory: the locked-memory limit, and the mapping behind the range. */
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "drivers/driver.h"
#include "model/kernel_function.h"
#include "model/mapping.h"
#include "verbs/abi.h"

#define WRITING                                                                        \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | \
	 IBV_ACCESS_MW_BIND)

static char *size_text(uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB" };
	size_t unit = 0;

	for (; bytes && bytes % 1024 == 0 && unit + 1 < G_N_ELEMENTS(units); unit++)
		bytes /= 1024;
	return g_strdup_printf("%" PRIu64 " %s", bytes, units[unit]);
}

/* The kernel charges every page that the range touches, and for each registration anew. */
static uint64_t bytes_charged(const struct event *call)
{
	uint64_t length = event__arg_number(call, "length", 0), page = host__page_size(call->host);

	length += event__arg_number(call, "addr", 0) % page;
	return (length / page + !!(length % page)) * page;
}

/* The limit is tested before any page is pinned, and some drivers call every such failure EFAULT.
 */
static void on_memlock(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	int64_t limit = call->process->memlock;
	int err = call->call.err;
	uint64_t pinned = mapping__read(call->notes).pinned_bytes;
	uint64_t needed = pinned + bytes_charged(call);
	g_autofree char *asked = size_text(event__arg_number(call, "length", 0));
	g_autofree char *most = size_text((uint64_t)limit), *held = size_text(pinned);
	g_autofree char *besides =
		pinned ? g_strdup_printf(", on top of %s already pinned,", held) : g_strdup("");
	enum basis basis = evidence__tested(evidence, "CAP_IPC_LOCK") ? BY_CHECK : BY_FACTS;

	/* On-demand paging pins nothing. */
	if (limit < 0 || !process__lacks(call->process, CAP_IPC_LOCK) ||
	    event__arg_number(call, "access", 0) & IBV_ACCESS_ON_DEMAND)
		return;
	if ((err == EPERM || err == EFAULT) && !limit)
		hypothesis__add(
			evidence, basis, "memlock",
			"RLIMIT_MEMLOCK is 0 and the process lacks CAP_IPC_LOCK, so it may pin no memory at all%s",
			call__capability_note(call));
	else if ((err == ENOMEM || err == EFAULT) && needed > (uint64_t)limit)
		hypothesis__add(
			evidence, basis, "memlock",
			"pinning %s%s exceeds RLIMIT_MEMLOCK of %s, and the process lacks CAP_IPC_LOCK%s",
			asked, besides, most, call__capability_note(call));
	else
		return;
	if (err == EFAULT)
		evidence__append(evidence, ". The driver reports that as EFAULT");
	evidence__advise(evidence,
			 "raise RLIMIT_MEMLOCK to at least %" PRIu64
			 " KiB (ulimit -l, or LimitMEMLOCK= for a service)",
			 needed / 1024);
	evidence__edit(evidence, EDIT_MEMLOCK, NULL, "%" PRIu64, needed);
}

/* How much a queue pins is the provider's own business, so only a check or a replay can tell. */
static void on_queue_memlock(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	g_autofree char *most = size_text((uint64_t)call->process->memlock);
	bool in_pinning = evidence->origin &&
			  kernel_function__is(KERNEL_PIN_MEMORY, evidence->origin->frame.function);
	enum basis basis = evidence__tested(evidence, "CAP_IPC_LOCK") ? BY_CHECK :
			   in_pinning && !evidence->check && call->call.err != EFAULT &&
					   call->call.err != EINVAL ?
									BY_FACTS :
									BY_GUESS;

	if (call->process->memlock < 0 || !process__lacks(call->process, CAP_IPC_LOCK) ||
	    driver__of(host__device(call->host, call->device))->software)
		return;
	hypothesis__add(
		evidence, basis, "memlock",
		"the queues of %s lie in the program's own memory, and pinning this one, on top of what is pinned already, exceeds RLIMIT_MEMLOCK of %s. The process lacks CAP_IPC_LOCK%s",
		evidence__device(evidence), most, call__capability_note(call));
	if (call->call.err != ENOMEM && call->call.err != EPERM)
		evidence__append(evidence, ". The driver reports that as %s",
				 errno__name(call->call.err));
	evidence__advise(
		evidence,
		"raise RLIMIT_MEMLOCK (ulimit -l unlimited, or LimitMEMLOCK=infinity for a service)");
	evidence__edit(evidence, EDIT_MEMLOCK, NULL, "unlimited");
}

/* A guard page is only a part of the range. To the CPU, all of a GPU's buffer is inaccessible. */
static bool looks_like_gpu(const struct event *call, const struct mapping *memory)
{
	uint64_t address = event__arg_number(call, "addr", 0);

	return memory->kind == MAPPING_ANONYMOUS && !memory->readable && !memory->writable &&
	       memory->start <= address &&
	       event__arg_number(call, "length", 0) <= memory->end - address;
}

static void on_protection(const struct evidence *evidence, const struct mapping *memory,
			  const char *mapping)
{
	const struct event *call = evidence->call;
	uint64_t access = event__arg_number(call, "access", 0);
	g_autofree char *asked = value__text(fields__named(call->verb->args, "access"),
					     &(struct value){ .number = access & WRITING });

	if (memory->writable)
		return;
	if (!memory->readable) {
		hypothesis__add(evidence, BY_FACTS, "inaccessible_mapping",
				"the range has an inaccessible mapping: %s", mapping);
		evidence__advise(evidence, "make the range accessible, or leave that part out");
	} else if (access & WRITING) {
		hypothesis__add(evidence, BY_FACTS, "read_only_mapping",
				"write access (%s) was asked on a read-only mapping: %s", asked,
				mapping);
		evidence__advise(evidence, "map the range writable, or register it without %s",
				 asked);
	} else {
		return;
	}
	evidence__edit(evidence, EDIT_PROTECTION, NULL, "rw-");
}

/* The file's size and its file system are not recorded, so both reasons are given. */
static void on_file(const struct evidence *evidence, const struct mapping *memory,
		    const char *mapping)
{
	const struct event *call = evidence->call;
	bool written = event__arg_number(call, "access", 0) & WRITING && memory->shared;

	if (event__arg_number(call, "addr", 0) + event__arg_number(call, "length", 0) > memory->end)
		return;
	hypothesis__add(
		evidence, BY_FACTS, "file_mapping",
		"the range maps a file, whose pages could not be pinned: %s. That happens past the file's end%s",
		mapping,
		written ?
			", and since Linux 6.5 for write access to a file that is written back to disk" :
			"");
	evidence__advise(evidence, "make the file as long as the range%s",
			 written ? ", and keep it on tmpfs or hugetlbfs" : "");
}

static void on_mapping(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct mapping memory = mapping__read(call->notes);
	g_autofree char *mapping = g_strdup_printf(
		"0x%" PRIx64 "-0x%" PRIx64 " %s %s", memory.start, memory.end,
		mapping__protection(&memory), memory.path ?: mapping__backing(&memory));

	if (memory.kind == MAPPING_HOLE) {
		hypothesis__add(evidence, BY_FACTS, "unmapped",
				"the %" PRIu64 " bytes at 0x%" PRIx64 " are not all mapped",
				event__arg_number(call, "length", 0),
				event__arg_number(call, "addr", 0));
		evidence__advise(
			evidence,
			"check the address and the length, and that the buffer has not been freed");
		return;
	}
	if (looks_like_gpu(call, &memory)) {
		hypothesis__add(
			evidence, BY_FACTS, "inaccessible_mapping",
			"the whole range lies in an inaccessible mapping: %s. A GPU's memory looks like this, and the kernel can pin that only as peer memory or as a dma-buf",
			mapping);
		evidence__advise(
			evidence,
			"if it is a GPU's memory, load a peer-memory module such as nvidia-peermem, or register it as a dma-buf, with ibv_reg_dmabuf_mr(); otherwise it is only reserved, so check the address");
		return;
	}
	if (memory.kind != MAPPING_DEVICE)
		on_protection(evidence, &memory, mapping);
	if (memory.kind == MAPPING_FILE && evidence__from_core(evidence))
		on_file(evidence, &memory, mapping);
	if (memory.kind == MAPPING_DEVICE) {
		hypothesis__add(evidence, BY_FACTS, "device_mapping",
				"the range is a device's memory, whose pages cannot be pinned: %s",
				mapping);
		evidence__advise(
			evidence,
			"register it as a dma-buf, with ibv_reg_dmabuf_mr(); for a GPU, a peer-memory module such as nvidia-peermem does too");
	}
}

static void on_iova(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	uint64_t address = event__arg_number(call, "addr", 0);
	uint64_t iova = event__arg_number(call, "iova", address);
	uint64_t page = host__page_size(call->host), aligned = iova - iova % page + address % page;

	if (address % page == iova % page)
		return;
	hypothesis__add(evidence, BY_GUESS, "iova_offset",
			"addr (%#" PRIx64 ") and iova (%#" PRIx64
			") lie at different offsets in their pages",
			address, iova);
	evidence__advise(evidence, "iova=%#" PRIx64, aligned);
	evidence__edit(evidence, EDIT_ARGUMENT, "iova", "%#" PRIx64, aligned);
}

static void on_wrap(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	uint64_t address = event__arg_number(call, "addr", 0);
	uint64_t length = event__arg_number(call, "length", 0);

	if ((int64_t)length < 0 && address + length < address) {
		hypothesis__add(evidence, BY_FACTS, "negative_length",
				"length is %" PRId64
				" as a signed number, so the range wraps round the address space",
				(int64_t)length);
		evidence__advise(evidence, "check how the length is computed");
	}
}

void hypotheses__on_memory(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	enum object_kind made = verb__creates(call->verb);

	/* A vendor's method that takes a range, as DEVX's umem does, pins it for queues. */
	if (made == OBJECT_CQ || made == OBJECT_QP || made == OBJECT_SRQ || made == OBJECT_WQ ||
	    event__is(call, "resize_cq") ||
	    (made == OBJECT_VENDOR && fields__named(call->verb->args, "length")))
		on_queue_memlock(evidence);
	/* With an fd it is a dma-buf, and none of the program's own memory. */
	if ((!event__is(call, "reg_mr") && !event__is(call, "rereg_mr")) ||
	    event__arg_named(call, "fd", &(struct value){ 0 }))
		return;
	on_memlock(evidence);
	if (call->call.err == EFAULT)
		on_mapping(evidence);
	if (call->call.err == EINVAL) {
		on_wrap(evidence);
		on_iova(evidence);
	}
}
