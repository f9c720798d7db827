/*
 * Estimates the RAM that a call takes. The kernel charges a soft device's queues to no limit, and
 * root's locked memory has none.
 */
#include "reproduction/replay/budget.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "util/sysfs.h"

/* These are rounded up from the largest that a driver takes, so that they err on the safe side. */
#define OBJECT_BYTES 4096
#define QUEUE_BYTES 16384
#define SEND_HEADER_BYTES 224
#define RECEIVE_HEADER_BYTES 48
#define COMPLETION_BYTES 128
#define MAX_ENTRY_BYTES 2048

/* The deepest queues that are possible. */
struct depths {
	uint64_t qp, srq, cq;
};

static const struct depths any_depth = { INT32_MAX, INT32_MAX, INT32_MAX };

uint64_t budget__start(void)
{
	g_autofree char *memory = sysfs__read("/proc/meminfo");
	const char *available = memory ? strstr(memory, "MemAvailable:") : NULL;
	uint64_t half = (uint64_t)get_phys_pages() * getpagesize() / 2;
	FILE *score = fopen("/proc/self/oom_score_adj", "we");

	if (score) {
		fputs("1000", score);
		fclose(score);
	}
	if (!available)
		return half;
	return MIN(half, g_ascii_strtoull(strchr(available, ' '), NULL, 10) * 1024 / 4 * 3);
}

int budget__check(const struct runner *runner, uint64_t bytes)
{
	uint64_t total = runner->pinned + runner->charged + bytes;

	if (total <= runner->budget)
		return 0;
	return fail(-ENOMEM,
		    "its regions and queues would take about %" PRIu64
		    " MiB of memory, over the limit of %" PRIu64
		    " MiB: half of this host's RAM, and at most three quarters of what is free",
		    total >> 20, runner->budget >> 20);
}

static uint64_t power_of_two(uint64_t at_least)
{
	return 1ULL << g_bit_storage(at_least - 1);
}

/* A ring keeps one entry free. A device refuses one that is too deep, so that takes nothing. */
static uint64_t queue_bytes(uint64_t depth, uint64_t deepest, uint64_t entry)
{
	if (depth > deepest)
		return 0;
	return QUEUE_BYTES + power_of_two(depth + 1) * power_of_two(MIN(entry, MAX_ENTRY_BYTES));
}

static uint64_t receive_bytes(uint64_t depth, uint64_t deepest, uint64_t max_sge)
{
	return queue_bytes(depth, deepest, RECEIVE_HEADER_BYTES + max_sge * sizeof(struct ibv_sge));
}

static uint64_t qp_bytes(const struct call *call, uint64_t deepest)
{
	uint64_t data = MAX(call__number(call, "cap.max_send_sge") * sizeof(struct ibv_sge),
			    call__number(call, "cap.max_inline_data"));
	uint64_t bytes = queue_bytes(call__number(call, "cap.max_send_wr"), deepest,
				     SEND_HEADER_BYTES + data);

	if (call__object(call, "srq"))
		return bytes;
	return bytes + receive_bytes(call__number(call, "cap.max_recv_wr"), deepest,
				     call__number(call, "cap.max_recv_sge"));
}

static bool resizes(const struct call *call)
{
	return step__is(call->step, "resize_cq") ||
	       (step__is(call->step, "modify_srq") &&
		call__number(call, "srq_attr_mask") & IBV_SRQ_MAX_WR);
}

/* The old queue of a resize is freed only once the new one is there. */
static uint64_t estimate(const struct call *call, const struct depths *deepest)
{
	const struct step *step = call->step;

	if (step__is(step, "create_qp"))
		return qp_bytes(call, deepest->qp);
	if (step__is(step, "create_cq") || step__is(step, "resize_cq"))
		return queue_bytes(call__number(call, "cqe"), deepest->cq, COMPLETION_BYTES);
	if (step__is(step, "create_srq"))
		return receive_bytes(call__number(call, "attr.max_wr"), deepest->srq,
				     call__number(call, "attr.max_sge"));
	if (resizes(call))
		return receive_bytes(call__number(call, "max_wr"), deepest->srq,
				     call__binding(call, "srq")->max_sge);
	return step__creates(step) || step__is(step, "open_device") ? OBJECT_BYTES : 0;
}

/* The query is a call that a recording would show, so it is made only where it decides. */
int budget__admit(const struct call *call)
{
	struct ibv_device_attr attr;
	int err = budget__check(call->runner, estimate(call, &any_depth));

	if (!err || !estimate(call, &any_depth))
		return 0;
	if (!call->context || ibv_query_device(call->context, &attr))
		return err;
	return budget__check(
		call->runner,
		estimate(call, &(struct depths){ attr.max_qp_wr, attr.max_srq_wr, attr.max_cqe }));
}

void budget__settle(struct call *call)
{
	const struct verb *verb = call->step->verb;
	struct binding *binding = &call->made;

	if (verb->flags & VERB_DESTROYS || resizes(call))
		binding = call__binding(call, verb->args->name);
	else
		binding->max_sge = call__number(call, "attr.max_sge");
	call->runner->charged -= binding->charged;
	binding->charged = estimate(call, &any_depth);
	call->runner->charged += binding->charged;
}
