/* Issues the verbs of devices, protection domains, memory and address handles. */
#include <sys/mman.h>

#include "reproduction/replay/action.h"
#include "reproduction/replay/budget.h"
#include "reproduction/replay/identity.h"
#include "reproduction/replay/memory.h"

/* The kernel takes the array's size in 16 bits. */
#define MAX_GID_ENTRIES (UINT16_MAX / sizeof(struct ibv_gid_entry))

static int open_device(struct call *call)
{
	struct ibv_device *device = local_devices__device(call->runner->local);

	return device ? call__made(call, ibv_open_device(device)) : -ENODEV;
}

static int query_gid_table(struct call *call)
{
	size_t count = MIN(call__number(call, "max_entries"), MAX_GID_ENTRIES);
	g_autofree struct ibv_gid_entry *entries = g_new(struct ibv_gid_entry, count + 1);
	ssize_t found =
		ibv_query_gid_table(call->context, entries, count, call__number(call, "flags"));

	call__set_reply(call, "num_entries", found);
	return found < 0 ? -found : 0;
}

static int alloc_pd(struct call *call)
{
	return call__made(call, ibv_alloc_pd(call->context));
}

static uint64_t bytes_to_pin(const struct call *call)
{
	return memory__reach(call->runner->regions, call__number(call, "addr"),
			     call__number(call, "length"));
}

/* Past the locked-memory limit, the kernel refuses the call before it takes any memory. */
static int check_room(const struct call *call)
{
	uint64_t bytes = bytes_to_pin(call);

	return call->runner->pinned + bytes > identity__lockable() ?
		       0 :
		       budget__check(call->runner, bytes);
}

/*
 * A region over this program's own memory would let RDMA writes take the program over. Pinning
 * stops at a guard page, but on-demand paging pins nothing, so such a region must stay out of
 * reach.
 */
static int check_range(struct call *call, bool on_demand)
{
	struct runner *runner = call->runner;
	uint64_t address = call__number(call, "addr");
	uint64_t length = call__number(call, "length");

	if (!on_demand && check_room(call))
		return -ENOMEM;
	if (!length || memory__holds(runner->regions, address, length, false))
		return 0;
	if (!memory__is_fenced(runner->regions, address))
		return fail(
			-EPERM,
			"a scenario may only register its own memory (write 'mem1 = memory size=N' and 'addr=mem1')");
	if (on_demand && runner->may_receive)
		return fail(
			-EPERM,
			"an on-demand region past the scenario's own memory is not allowed once a QP has been modified");
	runner->exposed |= on_demand;
	return 0;
}

static void describe_mr(struct call *call, struct binding *binding, const struct ibv_mr *mr)
{
	binding->properties[PROPERTY_LKEY] = mr->lkey;
	binding->properties[PROPERTY_RKEY] = mr->rkey;
	binding->properties[PROPERTY_ADDR] = (uintptr_t)mr->addr;
	call__set_reply(call, "lkey", mr->lkey);
	call__set_reply(call, "rkey", mr->rkey);
}

static void unpin(struct call *call, struct binding *mr)
{
	memory__release(mr->properties[PROPERTY_ADDR], mr->pinned);
	call->runner->pinned -= mr->pinned;
}

static void pin(struct call *call, struct binding *mr)
{
	mr->pinned = mr->on_demand ? 0 : bytes_to_pin(call);
	call->runner->pinned += mr->pinned;
}

static int reg_mr(struct call *call)
{
	unsigned access = call__number(call, "access");
	uint64_t iova = call__number(call, step__arg(call->step, "iova") ? "iova" : "addr");
	int err = check_range(call, access & IBV_ACCESS_ON_DEMAND);

	if (!err)
		err = call__made(
			call, ibv_reg_mr_iova2(call__object(call, "pd"), call__object(call, "addr"),
					       call__number(call, "length"), iova, access));
	if (err)
		return err;
	call->made.on_demand = access & IBV_ACCESS_ON_DEMAND;
	pin(call, &call->made);
	describe_mr(call, &call->made, call->made.object);
	return 0;
}

static int rereg_mr(struct call *call)
{
	struct binding *binding = call__binding(call, "mr");
	unsigned access = call__number(call, "access");
	int err;

	binding->on_demand |= !!(access & IBV_ACCESS_ON_DEMAND);
	err = check_range(call, binding->on_demand);
	if (err)
		return err;
	if (ibv_rereg_mr(binding->object, call__number(call, "flags"), call__object(call, "pd"),
			 call__object(call, "addr"), call__number(call, "length"), access))
		return call__status(-1);
	if (call__number(call, "flags") & IBV_REREG_MR_CHANGE_TRANSLATION) {
		unpin(call, binding);
		pin(call, binding);
	}
	describe_mr(call, binding, binding->object);
	return 0;
}

static int dereg_mr(struct call *call)
{
	int err = call__status(ibv_dereg_mr(call__object(call, "mr")));

	if (!err)
		unpin(call, call__binding(call, "mr"));
	return err;
}

static int alloc_mw(struct call *call)
{
	struct ibv_mw *mw = ibv_alloc_mw(call__object(call, "pd"), call__number(call, "type"));

	if (mw) {
		call->made.properties[PROPERTY_RKEY] = mw->rkey;
		call__set_reply(call, "rkey", mw->rkey);
	}
	return call__made(call, mw);
}

static int alloc_dm(struct call *call)
{
	return call__made(call, ibv_alloc_dm(call->context, call__attr(call)));
}

/* The kernel only wants an inode to share the domain by, so one memfd stands for any file. */
static int open_xrcd(struct call *call)
{
	struct ibv_xrcd_init_attr *attr = call__attr(call);
	static int inode = -1;

	if (attr->fd != -1 && inode < 0)
		inode = memfd_create("xrcd", MFD_CLOEXEC);
	if (attr->fd != -1)
		attr->fd = inode;
	attr->comp_mask = call->comp_mask;
	return call__made(call, ibv_open_xrcd(call->context, attr));
}

static int create_ah(struct call *call)
{
	call->made.paths[0] = *(struct ibv_ah_attr *)call__attr(call);
	call->made.has_path[0] = true;
	return call__made(call, ibv_create_ah(call__object(call, "pd"), call__attr(call)));
}

PLAIN_ACTION(query_device, ibv_query_device(call->context, call__attr(call)))
PLAIN_ACTION(query_port,
	     ibv_query_port(call->context, call__number(call, "port_num"), call__attr(call)))
PLAIN_ACTION(query_gid, ibv_query_gid_ex(call->context, call__number(call, "port_num"),
					 call__number(call, "index"), call__attr(call),
					 call__number(call, "flags")))
PLAIN_ACTION(dealloc_pd, ibv_dealloc_pd(call__object(call, "pd")))
PLAIN_ACTION(dealloc_mw, ibv_dealloc_mw(call__object(call, "mw")))
PLAIN_ACTION(free_dm, ibv_free_dm(call__object(call, "dm")))
PLAIN_ACTION(close_xrcd, ibv_close_xrcd(call__object(call, "xrcd")))
PLAIN_ACTION(destroy_ah, ibv_destroy_ah(call__object(call, "ah")))

static const struct implied_bit xrcd_bits[] = {
	{ NULL, CONSTANT(IBV_XRCD_INIT_ATTR_FD) },
	{ NULL, CONSTANT(IBV_XRCD_INIT_ATTR_OFLAGS) },
	{ 0 },
};

const struct action resource_actions[] = {
	{ ACTION(open_device), .c = "ibv_open_device(find_device(NULL)) ? 0 : -1" },
	{ ACTION(query_device), .c = "ibv_query_device($ctx, &$attr)" },
	{ ACTION(query_port), .c = "ibv_query_port($ctx, $port_num, &$attr)" },
	{ ACTION(query_gid), .c = "ibv_query_gid_ex($ctx, $port_num, $index, &$attr, $flags)" },
	{ ACTION(query_gid_table), .c = "read_gid_table($ctx, $max_entries, $flags)" },
	{ ACTION(alloc_pd), .c = "ibv_alloc_pd($ctx)" },
	{ ACTION(dealloc_pd), .c = "ibv_dealloc_pd($pd)" },
	{ ACTION(reg_mr), .c = "ibv_reg_mr($pd, $*addr, $length, $access)",
	  .variant = { "iova", "ibv_reg_mr_iova2($pd, $*addr, $length, $iova, $access)" } },
	{ ACTION(rereg_mr),
	  .c = "ibv_rereg_mr($mr, $flags, $pd, $*addr, $length, $access) ? -1 : 0" },
	{ ACTION(dereg_mr), .c = "ibv_dereg_mr($mr)" },
	{ ACTION(alloc_mw), .c = "ibv_alloc_mw($pd, $type)" },
	{ ACTION(dealloc_mw), .c = "ibv_dealloc_mw($mw)" },
	{ ACTION(alloc_dm), .c = "ibv_alloc_dm($ctx, &$attr)" },
	{ ACTION(free_dm), .c = "ibv_free_dm($dm)" },
	{ ACTION(open_xrcd), .c = "ibv_open_xrcd($ctx, &$attr)", .comp_mask = xrcd_bits },
	{ ACTION(close_xrcd), .c = "ibv_close_xrcd($xrcd)" },
	{ ACTION(create_ah), .c = "ibv_create_ah($pd, &$attr)" },
	{ ACTION(destroy_ah), .c = "ibv_destroy_ah($ah)" },
	{ 0 },
};
