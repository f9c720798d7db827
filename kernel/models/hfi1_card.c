// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Stands in for hfi1 beside the stock rdmavt, which implements every control verb. The limits are
 * hfi1's defaults. Nothing is sent, and hfi1's own checks of addresses and QPs are absent.
 */
#include <linux/module.h>
#include <rdma/ib_mad.h>
#include <rdma/rdma_vt.h>
#include <rdma/rdmavt_qp.h>

#include "bus.h"
#include "recorded.h"

#define DEVICE_ID 0x24f0
#define CLASS_FABRIC 0x020800
#define OUI 0x001175
#define GUID cpu_to_be64((u64)OUI << 40 | 0x0101000001)
#define GUIDS 5
#define PKEYS 16
#define LID 2
#define MANAGER_LID 1
#define MAX_SGES 96
#define MAX_READS 16
#define MAX_GROUPS 16384
#define MAX_QPS_IN_GROUP 16

#define ON_RC BIT(IB_QPT_RC)
#define ON_CONNECTED (ON_RC | BIT(IB_QPT_UC))
#define ON_ALL (ON_CONNECTED | BIT(IB_QPT_UD) | BIT(IB_QPT_SMI) | BIT(IB_QPT_GSI))
#define ATOMIC_FLAGS (RVT_OPERATION_ATOMIC | RVT_OPERATION_ATOMIC_SGE)

struct hfi1_model {
	struct rvt_dev_info rdi; /* first, as rvt_alloc_device() requires */
	struct rvt_ibport port;
	u16 pkeys[PKEYS];
};

static const struct rvt_driver_params limits = {
	.props = {
		.fw_ver = 1ULL << 32 | 27 << 16,
		.vendor_id = OUI,
		.vendor_part_id = DEVICE_ID,
		.sys_image_guid = GUID,
		.device_cap_flags = IB_DEVICE_BAD_PKEY_CNTR | IB_DEVICE_BAD_QKEY_CNTR |
				    IB_DEVICE_MEM_MGT_EXTENSIONS | IB_DEVICE_PORT_ACTIVE_EVENT |
				    IB_DEVICE_RC_RNR_NAK_GEN | IB_DEVICE_SHUTDOWN_PORT |
				    IB_DEVICE_SRQ_RESIZE | IB_DEVICE_SYS_IMAGE_GUID,
		.atomic_cap = IB_ATOMIC_GLOB,
		.page_size_cap = PAGE_SIZE,
		.max_mr_size = U64_MAX,
		.max_fast_reg_page_list_len = UINT_MAX,
		.max_pd = 0xffff,
		.max_ah = 0xffff,
		.max_cq = 0x1ffff,
		.max_cqe = 0x2fffff,
		.max_qp = 32768,
		.max_qp_wr = 0x3fff,
		.max_send_sge = MAX_SGES,
		.max_recv_sge = MAX_SGES,
		.max_sge_rd = MAX_SGES,
		.max_qp_rd_atom = MAX_READS,
		.max_qp_init_rd_atom = 255,
		.max_srq = 1024,
		.max_srq_wr = 0x1ffff,
		.max_srq_sge = 128,
		.max_pkeys = PKEYS,
		.max_mcast_grp = MAX_GROUPS,
		.max_mcast_qp_attach = MAX_QPS_IN_GROUP,
		.max_total_mcast_qp_attach = MAX_GROUPS * MAX_QPS_IN_GROUP,
	},
	.nports = 1,
	.npkeys = PKEYS,
	.core_cap_flags = RDMA_CORE_PORT_INTEL_OPA | RDMA_CORE_CAP_OPA_AH,
	.max_mad_size = OPA_MGMT_MAD_SIZE,
	.lkey_table_size = 16,
	.qp_table_size = 256,
	.qpn_inc = 1,
	.qos_shift = 1,
	.qpn_res_start = RVT_KDETH_QP_BASE,
	.qpn_res_end = RVT_AIP_QP_MAX,
	.psn_mask = 0x7fffffff,
	.psn_shift = 1,
	.psn_modify_mask = 0xffffff,
	.max_rdma_atomic = MAX_READS,
	.reserved_operations = 1,
};

/* On a host, each is a parameter of hfi1. */
static void take_recorded_limits(struct ib_device_attr *props)
{
	TAKE_RECORDED(props->max_qp, max_qp, 16, 1 << 20);
	TAKE_RECORDED(props->max_qp_wr, max_qp_wr, 1024, 1 << 20);
	TAKE_RECORDED(props->max_send_sge, max_sge, 2, 255);
	props->max_recv_sge = props->max_sge_rd = props->max_send_sge;
	TAKE_RECORDED(props->max_cq, max_cq, 16, 1 << 20);
	TAKE_RECORDED(props->max_cqe, max_cqe, 4096, 1 << 24);
	TAKE_RECORDED(props->max_srq, max_srq, 1, 1 << 20);
	TAKE_RECORDED(props->max_srq_wr, max_srq_wr, 1, 1 << 20);
}

/* The work requests that rdmavt is to accept, and the completions that a flush gives them. */
static const struct rvt_operation_params operations[RVT_OPERATION_MAX] = {
	[IB_WR_SEND] = { sizeof(struct ib_send_wr), ON_ALL },
	[IB_WR_SEND_WITH_IMM] = { sizeof(struct ib_send_wr), ON_ALL },
	[IB_WR_SEND_WITH_INV] = { sizeof(struct ib_send_wr), ON_RC },
	[IB_WR_RDMA_WRITE] = { sizeof(struct ib_rdma_wr), ON_CONNECTED },
	[IB_WR_RDMA_WRITE_WITH_IMM] = { sizeof(struct ib_rdma_wr), ON_CONNECTED },
	[IB_WR_RDMA_READ] = { sizeof(struct ib_rdma_wr), ON_RC, RVT_OPERATION_ATOMIC },
	[IB_WR_ATOMIC_CMP_AND_SWP] = { sizeof(struct ib_atomic_wr), ON_RC, ATOMIC_FLAGS },
	[IB_WR_ATOMIC_FETCH_AND_ADD] = { sizeof(struct ib_atomic_wr), ON_RC, ATOMIC_FLAGS },
};

static const enum ib_wc_opcode completions[RVT_OPERATION_MAX] = {
	[IB_WR_SEND] = IB_WC_SEND,
	[IB_WR_SEND_WITH_IMM] = IB_WC_SEND,
	[IB_WR_SEND_WITH_INV] = IB_WC_SEND,
	[IB_WR_RDMA_WRITE] = IB_WC_RDMA_WRITE,
	[IB_WR_RDMA_WRITE_WITH_IMM] = IB_WC_RDMA_WRITE,
	[IB_WR_RDMA_READ] = IB_WC_RDMA_READ,
	[IB_WR_ATOMIC_CMP_AND_SWP] = IB_WC_COMP_SWAP,
	[IB_WR_ATOMIC_FETCH_AND_ADD] = IB_WC_FETCH_ADD,
};

static struct pci_dev *model_pci_device(struct rvt_dev_info *rdi)
{
	return to_pci_dev(rdi->ibdev.dev.parent);
}

static int model_guid(struct rvt_dev_info *rdi, struct rvt_ibport *port, int index, __be64 *guid)
{
	if (index >= GUIDS)
		return -EINVAL;
	*guid = index ? 0 : GUID;
	return 0;
}

static int model_query_port(struct rvt_dev_info *rdi, u32 number, struct ib_port_attr *attr)
{
	attr->lid = LID;
	attr->state = IB_PORT_ACTIVE;
	attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	attr->gid_tbl_len = GUIDS;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	attr->max_vl_num = 8;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = IB_MTU_4096;
	attr->phys_mtu = 10240;
	return 0;
}

static int model_shut_down_port(struct rvt_dev_info *rdi, u32 number)
{
	return 0;
}

static void model_note_capabilities(struct rvt_dev_info *rdi, u32 number)
{
}

static void *model_alloc_private(struct rvt_dev_info *rdi, struct rvt_qp *qp)
{
	return NULL;
}

static void model_free_private(struct rvt_dev_info *rdi, struct rvt_qp *qp)
{
}

static unsigned int model_count_busy_qps(struct rvt_dev_info *rdi)
{
	return 0;
}

static void model_ignore_qp(struct rvt_qp *qp)
{
}

static bool model_schedule_send(struct rvt_qp *qp)
{
	return true;
}

static void model_restart(struct rvt_qp *qp, u32 psn, int wait)
{
}

static int model_path_mtu(struct rvt_dev_info *rdi, struct rvt_qp *qp, struct ib_qp_attr *attr)
{
	return ib_mtu_enum_to_int(attr->path_mtu) < 0 ? -1 : attr->path_mtu;
}

static u32 model_mtu_bytes(struct rvt_dev_info *rdi, struct rvt_qp *qp, u32 mtu)
{
	return ib_mtu_enum_to_int(mtu);
}

static int model_mtu_code(u32 bytes)
{
	return ib_mtu_int_to_enum(bytes);
}

static const struct rvt_driver_provided callbacks = {
	.get_pci_dev = model_pci_device,
	.get_guid_be = model_guid,
	.query_port_state = model_query_port,
	.shut_down_port = model_shut_down_port,
	.cap_mask_chg = model_note_capabilities,
	.qp_priv_alloc = model_alloc_private,
	.qp_priv_free = model_free_private,
	.free_all_qps = model_count_busy_qps,
	.notify_qp_reset = model_ignore_qp,
	.notify_error_qp = model_ignore_qp,
	.flush_qp_waiters = model_ignore_qp,
	.stop_send_queue = model_ignore_qp,
	.quiesce_qp = model_ignore_qp,
	.do_send = model_ignore_qp,
	.schedule_send = model_schedule_send,
	.schedule_send_no_lock = model_schedule_send,
	.notify_restart_rc = model_restart,
	.get_pmtu_from_attr = model_path_mtu,
	.mtu_from_qp = model_mtu_bytes,
	.mtu_to_path_mtu = model_mtu_code,
};

static int model_modify_device(struct ib_device *device, int mask, struct ib_device_modify *change)
{
	return -EOPNOTSUPP;
}

static int model_process_mad(struct ib_device *device, int flags, u32 port, const struct ib_wc *wc,
			     const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
			     size_t *size, u16 *pkey_index)
{
	return IB_MAD_RESULT_SUCCESS;
}

static const struct attribute_group *no_groups[] = { NULL };

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	/* libhfi1verbs binds by this. */
	.driver_id = RDMA_DRIVER_HFI1,
	.port_groups = no_groups,
	.modify_device = model_modify_device,
	.process_mad = model_process_mad,
};

static int model_probe(struct pci_dev *card, const struct pci_device_id *id)
{
	struct rvt_dev_info *rdi = rvt_alloc_device(sizeof(struct hfi1_model), 1);
	struct hfi1_model *model;
	int err;

	if (!rdi)
		return -ENOMEM;
	model = container_of(rdi, struct hfi1_model, rdi);
	model->port.sm_lid = MANAGER_LID;
	model->port.gid_prefix = cpu_to_be64(0xfe80ULL << 48);
	/* As a fabric manager leaves them: the default partition, then management's two. */
	model->pkeys[0] = 0x8001;
	model->pkeys[1] = 0x7fff;
	model->pkeys[2] = 0xffff;

	rdi->dparms = limits;
	take_recorded_limits(&rdi->dparms.props);
	rdi->driver_f = callbacks;
	rdi->post_parms = operations;
	rdi->wc_opcode = completions;
	rdi->ibdev.node_guid = GUID;
	rdi->ibdev.phys_port_cnt = 1;
	rdi->ibdev.dev.parent = &card->dev;
	ib_set_device_ops(&rdi->ibdev, &device_ops);
	dev_set_name(&rdi->ibdev.dev, "hfi1_0");
	strscpy(rdi->ibdev.name, dev_name(&rdi->ibdev.dev), sizeof(rdi->ibdev.name));
	rvt_init_port(rdi, &model->port, 0, model->pkeys);
	pci_set_drvdata(card, rdi);

	err = rvt_register_device(rdi);
	if (err)
		rvt_dealloc_device(rdi);
	return err;
}

static void model_remove(struct pci_dev *card)
{
	struct rvt_dev_info *rdi = pci_get_drvdata(card);

	rvt_unregister_device(rdi);
	rvt_dealloc_device(rdi);
}

static const struct pci_device_id ids[] = { { PCI_DEVICE(PCI_VENDOR_ID_INTEL, DEVICE_ID) }, {} };

static struct pci_driver driver = {
	.name = "hfi1",
	.id_table = ids,
	.probe = model_probe,
	.remove = model_remove,
};

static int __init model_init(void)
{
	struct function *card = bus__add_function(0, PCI_VENDOR_ID_INTEL, DEVICE_ID, CLASS_FABRIC);

	if (!function__add_bar(card, 0, PAGE_SIZE))
		return -ENODEV;
	return bus__start(&driver);
}

static void __exit model_exit(void)
{
	bus__stop();
}

module_init(model_init);
module_exit(model_exit);
MODULE_LICENSE("Dual BSD/GPL");
MODULE_DESCRIPTION("Stands in for hfi1 beside the stock rdmavt");
