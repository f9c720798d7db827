// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What the ConnectX-3 model says of itself: one active InfiniBand port, and limits that are
 * plausible, not measured. The places are those at which mlx4_core's fw.c reads.
 */
#include <linux/mlx4/device.h>
#include <rdma/ib_smi.h>

#include "mlx4.h"
#include "recorded.h"

#define OUI 0x0002c9
#define NODE_GUID ((u64)OUI << 40 | 0x0300000100)
#define PORT_GUID (NODE_GUID + 1)
#define LID 2
#define MANAGER_LID 1
#define LOG_TABLE_ENTRIES 7 /* of GIDs, and of P_Keys */

#define FEATURES                                                                              \
	(MLX4_DEV_CAP_FLAG_RC | MLX4_DEV_CAP_FLAG_UC | MLX4_DEV_CAP_FLAG_UD |                 \
	 MLX4_DEV_CAP_FLAG_XRC | MLX4_DEV_CAP_FLAG_SRQ | MLX4_DEV_CAP_FLAG_MEM_WINDOW |       \
	 MLX4_DEV_CAP_FLAG_ATOMIC | MLX4_DEV_CAP_FLAG_UD_MCAST | MLX4_DEV_CAP_FLAG_COUNTERS | \
	 MLX4_DEV_CAP_FLAG_PORT_MNG_CHG_EV)
#define MEMORY_FEATURES                                                                      \
	(MLX4_BMME_FLAG_TYPE_2_WIN | MLX4_BMME_FLAG_WIN_TYPE_2B | MLX4_BMME_FLAG_LOCAL_INV | \
	 MLX4_BMME_FLAG_REMOTE_INV | MLX4_BMME_FLAG_RESERVED_LKEY | MLX4_BMME_FLAG_FAST_REG_WR)

struct fact {
	u8 at, size;
	u64 value;
};

static const struct fact firmware_facts[] = {
	{ 0x00, 2, 16 }, /* pages that it needs */
	{ 0x02, 2, 2 }, /* version 2.42.5000, with the last part in the middle */
	{ 0x04, 2, 5000 },
	{ 0x06, 2, 42 },
	{ 0x0a, 2, 3 }, /* revision of the command interface */
	{ 0x0f, 1, 4 }, /* log of outstanding commands */
	{ 0x20, 8, CLEAR_INTERRUPT_AT },
	{ 0x30, 8, ERROR_BUFFER_AT },
	{ 0x38, 4, 16 }, /* words in that buffer */
	{ 0x40, 8, VF_CHANNEL_AT },
	{}
};

/* A count in one byte is a logarithm unless it says "plain". */
static const struct fact device_facts[] = {
	{ 0x10, 1, 14 }, /* work requests in an SRQ */
	{ 0x11, 1, 14 }, /* work requests in a QP */
	{ 0x12, 1, 6 }, /* reserved QPs */
	{ 0x13, 1, 24 }, /* QPs */
	{ 0x14, 1, 6 << 4 }, /* reserved SRQs */
	{ 0x15, 1, 23 }, /* SRQs */
	{ 0x19, 1, 22 }, /* entries in a CQ */
	{ 0x1a, 1, 7 }, /* reserved CQs */
	{ 0x1b, 1, 24 }, /* CQs */
	{ 0x1d, 1, 24 }, /* regions and windows */
	{ 0x1e, 1, 2 }, /* reserved event queues */
	{ 0x1f, 1, 9 }, /* event queues */
	{ 0x20, 1, 4 << 4 }, /* reserved translations */
	{ 0x22, 1, 8 }, /* reserved regions */
	{ 0x29, 1, 7 }, /* reads that a QP may start */
	{ 0x2b, 1, 7 }, /* reads that it may serve */
	{ 0x35, 1, 15 }, /* delay of an acknowledgement */
	{ 0x37, 1, 1 }, /* ports, plain */
	{ 0x38, 1, 30 }, /* bytes in a message */
	{ 0x40, 8, FEATURES },
	{ 0x48, 1, 1 << 4 }, /* reserved doorbell pages, plain */
	{ 0x49, 1, LOG_DOORBELL_BYTES - 21 }, /* MiB of them; BlueFlame has the BAR's other half */
	{ 0x4b, 1, 12 }, /* bytes in the smallest page */
	{ 0x4c, 1, 0x80 }, /* it has BlueFlame */
	{ 0x4d, 1, 9 }, /* bytes in such a register */
	{ 0x4e, 1, 3 }, /* such registers in a page */
	{ 0x51, 1, 62 }, /* SGEs in a send, plain */
	{ 0x52, 2, 1008 }, /* bytes in its descriptor */
	{ 0x55, 1, 32 }, /* SGEs in a receive, plain */
	{ 0x56, 2, 512 }, /* bytes in its descriptor */
	{ 0x61, 1, 8 }, /* QPs in a multicast group */
	{ 0x63, 1, 16 }, /* multicast groups */
	{ 0x64, 1, 4 << 4 }, /* reserved PDs, plain */
	{ 0x65, 1, 23 }, /* PDs */
	{ 0x66, 1, 4 << 4 }, /* reserved XRC domains, plain */
	{ 0x67, 1, 16 }, /* XRC domains */
	{ 0x68, 4, 512 }, /* counters */
	{ 0x80, 2, 32 }, /* bytes of lent memory for a read being served */
	{ 0x82, 2, 256 }, /* for a QP */
	{ 0x84, 2, 128 }, /* for its auxiliary context */
	{ 0x86, 2, 64 }, /* for its alternate path */
	{ 0x88, 2, 128 }, /* for an event queue */
	{ 0x8a, 2, 128 }, /* for a CQ */
	{ 0x8c, 2, 128 }, /* for an SRQ */
	{ 0x8e, 2, 64 }, /* for a queue's own region */
	{ 0x90, 2, 8 }, /* for a translation */
	{ 0x92, 2, 64 }, /* for a region or window */
	{ 0x94, 4, MEMORY_FEATURES },
	{ 0x98, 4, 0x100 }, /* the reserved lkey */
	{ 0xa0, 8, 1ULL << 40 }, /* bytes of lent memory in all */
	{}
};

static const struct fact port_facts[] = { { 0x00, 1,
					    0x80 | MLX4_PORT_TYPE_IB }, /* the link is up */
					  { 0x01, 1, IB_MTU_4096 },
					  { 0x06, 1, IB_WIDTH_1X | IB_WIDTH_4X },
					  { 0x07, 1, LOG_TABLE_ENTRIES << 4 | LOG_TABLE_ENTRIES },
					  { 0x0a, 1, 7 << 4 | 7 }, /* logs of VLANs and of MACs */
					  { 0x0b, 1, 8 }, /* virtual lanes */
					  {} };

static void state_facts(u8 *reply, const struct fact *facts)
{
	memset(reply, 0, 0x100);
	for (; facts->size; facts++)
		mailbox__put(reply, facts->at, facts->size, facts->value);
}

void identity__firmware(u8 *reply)
{
	state_facts(reply, firmware_facts);
}

/* The driver keeps a few entries of a queue back, and takes the numbers of objects from a profile.
 */
static void take_depth(u8 *log, int recorded, int most)
{
	if (recorded > 0)
		*log = clamp_t(int, fls(recorded), 12, most);
}

void identity__device(u8 *reply)
{
	state_facts(reply, device_facts);
	take_depth(&reply[0x10], recorded_max_srq_wr, 16);
	take_depth(&reply[0x11], recorded_max_qp_wr, 15);
	take_depth(&reply[0x19], recorded_max_cqe, 22);
}

void identity__port(u8 *reply)
{
	state_facts(reply, port_facts);
}

static void describe_node(struct ib_node_info *node)
{
	node->node_type = RDMA_NODE_IB_CA;
	node->num_ports = 1;
	node->sys_guid = cpu_to_be64(NODE_GUID);
	node->node_guid = cpu_to_be64(NODE_GUID);
	node->port_guid = cpu_to_be64(PORT_GUID);
	node->device_id = cpu_to_be16(MLX4_DEVICE_ID);
	mailbox__put(node->vendor_id, 0, sizeof(node->vendor_id), OUI);
}

static void describe_port(struct ib_port_info *port)
{
	port->gid_prefix = cpu_to_be64(0xfe80ULL << 48);
	port->lid = cpu_to_be16(LID);
	port->sm_lid = cpu_to_be16(MANAGER_LID);
	port->link_width_active = IB_WIDTH_4X;
	port->linkspeed_portstate = IB_PORT_ACTIVE;
	port->portphysstate_linkdown = IB_PORT_PHYS_STATE_LINK_UP << 4;
	port->linkspeedactive_enabled = IB_SPEED_QDR << 4;
	port->neighbormtu_mastersmsl = IB_MTU_4096 << 4;
	port->vlcap_inittype = 4 << 4; /* eight lanes */
	port->inittypereply_mtucap = IB_MTU_4096;
	port->guid_cap = BIT(LOG_TABLE_ENTRIES);
}

/* Any other attribute, and any later block of a table, is all zeroes. */
void identity__answer_mad(const void *request, void *reply)
{
	struct ib_smp *mad = memmove(reply, request, sizeof(*mad));

	mad->method = IB_MGMT_METHOD_GET_RESP;
	memset(mad->data, 0, sizeof(mad->data));
	if (mad->mgmt_class != IB_MGMT_CLASS_SUBN_LID_ROUTED &&
	    mad->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		return;
	if (mad->attr_id == IB_SMP_ATTR_NODE_INFO)
		describe_node((void *)mad->data);
	else if (mad->attr_id == IB_SMP_ATTR_PORT_INFO)
		describe_port((void *)mad->data);
	else if (mad->attr_id == IB_SMP_ATTR_GUID_INFO && !mad->attr_mod)
		mailbox__put(mad->data, 0, 8, PORT_GUID);
	else if (mad->attr_id == IB_SMP_ATTR_PKEY_TABLE && !mad->attr_mod)
		mailbox__put(mad->data, 0, 2, IB_DEFAULT_PKEY_FULL);
}
