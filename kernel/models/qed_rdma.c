// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Stands in for qed under the stock qedr: it hands out numbers, remembers QPs and sends nothing. */
#include "qed.h"

#include <linux/module.h>
#include <linux/qed/iwarp_common.h>
#include <linux/qed/roce_common.h>
#include <linux/vmalloc.h>
#include <net/addrconf.h>

#include "recorded.h"

/* On a card, these counts depend on the board's configuration. */
#define MAX_QPS 8192
#define IWARP_KEPT_QPS 256

#define MAX_WORK_REQUESTS 0x7fff
#define MAX_REGION_PAGES (512 * 512)
#define IWARP_MAX_READS 32
#define ROCE_QP_NUMBER_BASE 0xff0000

struct qed_rdma_qp {
	u16 id;
	void *page_lists; /* iWARP only */
	struct qed_rdma_query_qp_out_params state;
};

/* As in qed, running out is EINVAL. */
static int take_id(struct qed_dev *device, enum id_kind kind, u32 first, u32 count)
{
	int id = ida_alloc_range(&device->ids[kind], first, count - 1, GFP_KERNEL);

	return id == -ENOSPC ? -EINVAL : id;
}

static int take_short_id(struct qed_dev *device, enum id_kind kind, u32 count, u16 *taken)
{
	int id = take_id(device, kind, 0, count);

	if (id < 0)
		return id;
	*taken = id;
	return 0;
}

static int return_id(struct qed_dev *device, enum id_kind kind, u32 id)
{
	ida_free(&device->ids[kind], id);
	return 0;
}

static u32 model_init_status_block(struct qed_dev *device, struct qed_sb_info *block, void *memory,
				   dma_addr_t address, u16 id, enum qed_sb_type type)
{
	block->sb_virt = memory;
	block->sb_phys = address;
	return 0;
}

static u32 model_release_status_block(struct qed_dev *device, struct qed_sb_info *block, u16 id,
				      enum qed_sb_type type)
{
	return 0;
}

static void model_free_chain(struct qed_dev *device, struct qed_chain *chain)
{
	vfree(chain->p_virt_addr);
	kvfree(chain->pbl.pp_addr_tbl);
	memset(chain, 0, sizeof(*chain));
}

/* qedr asks only for chains with a page list. No card reads them, so they need no DMA addresses. */
static int model_alloc_chain(struct qed_dev *device, struct qed_chain *chain,
			     struct qed_chain_init_params *params)
{
	u32 page_size = params->page_size ?: QED_CHAIN_PAGE_SIZE;
	u32 per_page = page_size / params->elem_size;
	u32 pages = DIV_ROUND_UP(params->num_elems, per_page) ?: 1;

	*chain = (struct qed_chain){
		.mode = params->mode,
		.intended_use = params->intended_use,
		.cnt_type = params->cnt_type,
		.elem_size = params->elem_size,
		.elem_per_page = per_page,
		.elem_per_page_mask = per_page - 1,
		.usable_per_page = per_page,
		.page_size = page_size,
		.page_cnt = pages,
		.size = pages * per_page,
		.capacity = pages * per_page,
		.p_virt_addr = vzalloc(array_size(pages, page_size)),
		.pbl.pp_addr_tbl = kvcalloc(pages, sizeof(*chain->pbl.pp_addr_tbl), GFP_KERNEL),
	};
	if (!chain->p_virt_addr || !chain->pbl.pp_addr_tbl) {
		model_free_chain(device, chain);
		return -ENOMEM;
	}
	for (size_t i = 0; i < pages; i++)
		chain->pbl.pp_addr_tbl[i].virt_addr = chain->p_virt_addr + i * page_size;
	qed_chain_reset(chain);
	return 0;
}

static int model_watch_doorbell(struct qed_dev *device, void __iomem *doorbell, void *data,
				enum qed_db_rec_width width, enum qed_db_rec_space space)
{
	return 0;
}

static int model_forget_doorbell(struct qed_dev *device, void __iomem *doorbell, void *data)
{
	return 0;
}

static u8 model_engine(struct qed_dev *device)
{
	return 0;
}

static const struct qed_common_ops common_ops = {
	.sb_init = model_init_status_block,
	.sb_release = model_release_status_block,
	.chain_alloc = model_alloc_chain,
	.chain_free = model_free_chain,
	.db_recovery_add = model_watch_doorbell,
	.db_recovery_del = model_forget_doorbell,
	.get_affin_hwfn_idx = model_engine,
};

static int model_describe(struct qed_dev *device, struct qed_dev_rdma_info *info)
{
	memset(info, 0, sizeof(*info));
	info->common.num_hwfns = 1;
	info->rdma_type = device->iwarp ? QED_RDMA_TYPE_IWARP : QED_RDMA_TYPE_ROCE;
	return 0;
}

static void *model_context(struct qed_dev *device)
{
	return device;
}

/* The limits are those that qed_rdma_init_devinfo and qed_iwarp_init_devinfo arrive at. */
static int model_start(struct qed_dev *device, struct qed_rdma_start_in_params *params)
{
	struct qed_rdma_device *limits = &device->limits;

	*limits = (struct qed_rdma_device){
		.vendor_id = device->card->vendor,
		.vendor_part_id = device->card->device,
		.fw_ver = FW_MAJOR_VERSION << 24 | FW_MINOR_VERSION << 16 |
			  FW_REVISION_VERSION << 8 | FW_ENGINEERING_VERSION,
		.max_inline = ROCE_REQ_MAX_INLINE_DATA_SIZE,
		.max_sge = RDMA_MAX_SGE_PER_SQ_WQE,
		.max_srq_sge = RDMA_MAX_SGE_PER_RQ_WQE,
		.max_wqe = MAX_WORK_REQUESTS,
		.max_srq_wr = MAX_WORK_REQUESTS,
		.max_cqe = 0x7ffffffe,
		.max_qp_resp_rd_atomic_resc =
			RDMA_RING_PAGE_SIZE / (2 * RDMA_RESP_RD_ATOMIC_ELM_SIZE),
		.max_qp_req_rd_atomic_resc = RDMA_RING_PAGE_SIZE / RDMA_REQ_RD_ATOMIC_ELM_SIZE,
		.max_pd = RDMA_MAX_PDS,
		.max_qp = MAX_QPS,
		.max_srq = MAX_QPS,
		.max_ah = MAX_QPS,
		.max_cq = 2 * MAX_QPS,
		.max_mr = RDMA_MAX_TIDS - 1,
		.max_mr_size = 1ULL << 40,
		.max_mr_mw_fmr_pbl = MAX_REGION_PAGES,
		.max_mr_mw_fmr_size = MAX_REGION_PAGES * PAGE_SIZE,
		.page_size_caps = 0xfffff000,
		.max_pkey = 1,
		.max_cnq = 1,
		.max_stats_queues = 1,
		.dev_ack_delay = 15,
	};
	if (device->iwarp) {
		limits->max_inline = IWARP_REQ_MAX_INLINE_DATA_SIZE;
		limits->max_qp = MAX_QPS - IWARP_KEPT_QPS;
		limits->max_cq = limits->max_qp;
		limits->max_qp_resp_rd_atomic_resc = IWARP_MAX_READS;
		limits->max_qp_req_rd_atomic_resc = IWARP_MAX_READS;
		limits->max_pkey = 0;
	}
	TAKE_RECORDED(limits->max_qp, max_qp, 16, U16_MAX);
	TAKE_RECORDED(limits->max_cq, max_cq, 16, U16_MAX);
	TAKE_RECORDED(limits->max_srq, max_srq, 1, U16_MAX);
	TAKE_RECORDED(limits->max_wqe, max_qp_wr, 1024, MAX_WORK_REQUESTS);
	TAKE_RECORDED(limits->max_srq_wr, max_srq_wr, 1, MAX_WORK_REQUESTS);
	addrconf_addr_eui48((u8 *)&limits->node_guid, params->mac_addr);
	limits->sys_image_guid = limits->node_guid;
	for (int kind = 0; kind < ID_KINDS; kind++)
		ida_init(&device->ids[kind]);
	return 0;
}

static int model_stop(void *context)
{
	struct qed_dev *device = context;

	for (int kind = 0; kind < ID_KINDS; kind++)
		ida_destroy(&device->ids[kind]);
	return 0;
}

static struct qed_rdma_device *model_query_device(void *context)
{
	return &((struct qed_dev *)context)->limits;
}

static struct qed_rdma_port *model_query_port(void *context)
{
	struct qed_dev *device = context;

	device->port.port_state =
		netif_carrier_ok(device->netdev) ? QED_RDMA_PORT_UP : QED_RDMA_PORT_DOWN;
	device->port.link_speed = SPEED_25000;
	device->port.max_msg_size = RDMA_MAX_DATA_SIZE_IN_WQE;
	return &device->port;
}

static int model_first_status_block(struct qed_dev *device)
{
	return 0;
}

static int model_count_notification_queues(struct qed_dev *device)
{
	return 1;
}

static int model_set_interrupts(struct qed_dev *device, u16 count)
{
	return count;
}

/* With no MSI-X vectors, qedr asks for no interrupt. */
static int model_get_interrupts(struct qed_dev *device, struct qed_int_info *info)
{
	memset(info, 0, sizeof(*info));
	return 0;
}

static int model_add_user(void *context, struct qed_rdma_add_user_out_params *user)
{
	struct qed_dev *device = context;
	int err = take_short_id(device, ID_DOORBELL, DOORBELL_PAGES, &user->dpi);

	if (err)
		return err;
	user->dpi_addr = device->doorbells + user->dpi * PAGE_SIZE;
	user->dpi_phys_addr =
		pci_resource_start(device->card, DOORBELL_BAR) + user->dpi * PAGE_SIZE;
	user->dpi_size = PAGE_SIZE;
	user->wid_count = 4;
	return 0;
}

static void model_remove_user(void *context, u16 id)
{
	return_id(context, ID_DOORBELL, id);
}

static int model_alloc_pd(void *context, u16 *id)
{
	return take_short_id(context, ID_PD, RDMA_MAX_PDS, id);
}

static void model_dealloc_pd(void *context, u16 id)
{
	return_id(context, ID_PD, id);
}

static int model_alloc_xrcd(void *context, u16 *id)
{
	return take_short_id(context, ID_XRCD, RDMA_MAX_XRC_SRQS, id);
}

static void model_dealloc_xrcd(void *context, u16 id)
{
	return_id(context, ID_XRCD, id);
}

static int model_create_cq(void *context, struct qed_rdma_create_cq_in_params *params, u16 *id)
{
	struct qed_dev *device = context;

	return take_short_id(device, ID_CQ, device->limits.max_cq, id);
}

static int model_destroy_cq(void *context, struct qed_rdma_destroy_cq_in_params *params,
			    struct qed_rdma_destroy_cq_out_params *reply)
{
	reply->num_cq_notif = 0;
	return return_id(context, ID_CQ, params->icid);
}

static int model_create_srq(void *context, struct qed_rdma_create_srq_in_params *params,
			    struct qed_rdma_create_srq_out_params *reply)
{
	return take_short_id(context, ID_SRQ, MAX_QPS, &reply->srq_id);
}

static int model_modify_srq(void *context, struct qed_rdma_modify_srq_in_params *params)
{
	return 0;
}

static int model_destroy_srq(void *context, struct qed_rdma_destroy_srq_in_params *params)
{
	return return_id(context, ID_SRQ, params->srq_id);
}

static int model_alloc_region(void *context, u32 *taken)
{
	int id = take_id(context, ID_REGION, 1, RDMA_MAX_TIDS);

	if (id < 0)
		return id;
	*taken = id;
	return 0;
}

static void model_free_region(void *context, u32 id)
{
	return_id(context, ID_REGION, id);
}

static int model_register_region(void *context, struct qed_rdma_register_tid_in_params *params)
{
	return 0;
}

static int model_deregister_region(void *context, u32 id)
{
	return 0;
}

static int model_destroy_qp(void *context, struct qed_rdma_qp *qp)
{
	return_id(context, ID_QP, qp->id);
	kfree(qp->page_lists);
	kfree(qp);
	return 0;
}

/* On iWARP, qedr writes the page lists of both queues into memory that qed provides. */
static bool add_page_lists(struct qed_rdma_qp *qp,
			   const struct qed_rdma_create_qp_in_params *params,
			   struct qed_rdma_create_qp_out_params *reply)
{
	if (params->sq_num_pages * sizeof(u64) > IWARP_SHARED_QUEUE_PAGE_SQ_PBL_MAX_SIZE ||
	    params->rq_num_pages * sizeof(u64) > IWARP_SHARED_QUEUE_PAGE_RQ_PBL_MAX_SIZE)
		return false;
	qp->page_lists = kzalloc(IWARP_SHARED_QUEUE_PAGE_SIZE, GFP_KERNEL);
	if (!qp->page_lists)
		return false;
	reply->sq_pbl_virt = qp->page_lists + IWARP_SHARED_QUEUE_PAGE_SQ_PBL_OFFSET;
	reply->rq_pbl_virt = qp->page_lists + IWARP_SHARED_QUEUE_PAGE_RQ_PBL_OFFSET;
	reply->sq_pbl_phys = virt_to_phys(reply->sq_pbl_virt);
	reply->rq_pbl_phys = virt_to_phys(reply->rq_pbl_virt);
	return true;
}

static struct qed_rdma_qp *model_create_qp(void *context,
					   struct qed_rdma_create_qp_in_params *params,
					   struct qed_rdma_create_qp_out_params *reply)
{
	struct qed_rdma_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL);
	struct qed_dev *device = context;
	int id = qp ? take_id(device, ID_QP, 1, device->limits.max_qp) : -ENOMEM;

	if (id < 0) {
		kfree(qp);
		return NULL;
	}
	qp->id = id;
	if (device->iwarp && !add_page_lists(qp, params, reply)) {
		model_destroy_qp(device, qp);
		return NULL;
	}
	/* A QP takes two connections: the responder's and the requester's. */
	reply->icid = 2 * id;
	reply->qp_id = (device->iwarp ? 0 : ROCE_QP_NUMBER_BASE) | reply->icid;
	return qp;
}

static int model_modify_qp(void *context, struct qed_rdma_qp *qp,
			   struct qed_rdma_modify_qp_in_params *change)
{
	struct qed_rdma_query_qp_out_params *state = &qp->state;
	u32 given = change->modify_flags;

	if (GET_FIELD(given, QED_RDMA_MODIFY_QP_VALID_NEW_STATE))
		state->state = change->new_state;
	if (GET_FIELD(given, QED_RDMA_MODIFY_QP_VALID_RDMA_OPS_EN)) {
		state->incoming_rdma_read_en = change->incoming_rdma_read_en;
		state->incoming_rdma_write_en = change->incoming_rdma_write_en;
		state->incoming_atomic_en = change->incoming_atomic_en;
	}
	if (GET_FIELD(given, QED_ROCE_MODIFY_QP_VALID_ADDRESS_VECTOR)) {
		state->mtu = change->mtu;
		state->sgid = change->sgid;
		state->dgid = change->dgid;
		state->flow_label = change->flow_label;
		state->hop_limit_ttl = change->hop_limit_ttl;
		state->traffic_class_tos = change->traffic_class_tos;
	}
	if (GET_FIELD(given, QED_ROCE_MODIFY_QP_VALID_DEST_QP))
		state->dest_qp = change->dest_qp;
	if (GET_FIELD(given, QED_ROCE_MODIFY_QP_VALID_RQ_PSN))
		state->rq_psn = change->rq_psn;
	if (GET_FIELD(given, QED_ROCE_MODIFY_QP_VALID_SQ_PSN))
		state->sq_psn = change->sq_psn;
	if (GET_FIELD(given, QED_RDMA_MODIFY_QP_VALID_MAX_RD_ATOMIC_REQ))
		state->max_rd_atomic = change->max_rd_atomic_req;
	if (GET_FIELD(given, QED_RDMA_MODIFY_QP_VALID_MAX_RD_ATOMIC_RESP))
		state->max_dest_rd_atomic = change->max_rd_atomic_resp;
	if (GET_FIELD(given, QED_ROCE_MODIFY_QP_VALID_ACK_TIMEOUT))
		state->timeout = change->ack_timeout;
	if (GET_FIELD(given, QED_ROCE_MODIFY_QP_VALID_RETRY_CNT))
		state->retry_cnt = change->retry_cnt;
	if (GET_FIELD(given, QED_ROCE_MODIFY_QP_VALID_RNR_RETRY_CNT))
		state->rnr_retry = change->rnr_retry_cnt;
	if (GET_FIELD(given, QED_ROCE_MODIFY_QP_VALID_MIN_RNR_NAK_TIMER))
		state->min_rnr_nak_timer = change->min_rnr_nak_timer;
	return 0;
}

static int model_query_qp(void *context, struct qed_rdma_qp *qp,
			  struct qed_rdma_query_qp_out_params *state)
{
	*state = qp->state;
	return 0;
}

/* The "light L2" queue carries QP1, which ib_core creates as soon as a RoCE device appears. */
static int model_acquire_l2(void *context, struct qed_ll2_acquire_data *data)
{
	*data->p_connection_handle = 0;
	return 0;
}

static int model_switch_l2(void *context, u8 handle)
{
	return 0;
}

static void model_release_l2(void *context, u8 handle)
{
}

static int model_filter_l2(struct qed_dev *device, u8 *old_address, const u8 *new_address)
{
	return 0;
}

static int model_receive_l2(void *context, u8 handle, dma_addr_t address, u16 length, void *cookie,
			    u8 notify)
{
	return 0;
}

static int model_send_l2(void *context, u8 handle, struct qed_ll2_tx_pkt_info *packet, bool notify)
{
	return -ENETDOWN;
}

static int model_connect(void *context, struct qed_iwarp_connect_in *params,
			 struct qed_iwarp_connect_out *reply)
{
	return -ENETDOWN;
}

static int model_listen(void *context, struct qed_iwarp_listen_in *params,
			struct qed_iwarp_listen_out *reply)
{
	reply->handle = context;
	return 0;
}

static int model_stop_listening(void *context, void *handle)
{
	return 0;
}

/* What is left out follows only an interrupt, a sent packet, a connection or a second engine. */
static const struct qed_rdma_ops rdma_ops = {
	.common = &common_ops,
	.fill_dev_info = model_describe,
	.rdma_get_rdma_ctx = model_context,
	.rdma_init = model_start,
	.rdma_stop = model_stop,
	.rdma_query_device = model_query_device,
	.rdma_query_port = model_query_port,
	.rdma_get_start_sb = model_first_status_block,
	.rdma_get_min_cnq_msix = model_count_notification_queues,
	.rdma_set_rdma_int = model_set_interrupts,
	.rdma_get_rdma_int = model_get_interrupts,
	.rdma_add_user = model_add_user,
	.rdma_remove_user = model_remove_user,
	.rdma_alloc_pd = model_alloc_pd,
	.rdma_dealloc_pd = model_dealloc_pd,
	.rdma_alloc_xrcd = model_alloc_xrcd,
	.rdma_dealloc_xrcd = model_dealloc_xrcd,
	.rdma_create_cq = model_create_cq,
	.rdma_destroy_cq = model_destroy_cq,
	.rdma_create_srq = model_create_srq,
	.rdma_modify_srq = model_modify_srq,
	.rdma_destroy_srq = model_destroy_srq,
	.rdma_alloc_tid = model_alloc_region,
	.rdma_free_tid = model_free_region,
	.rdma_register_tid = model_register_region,
	.rdma_deregister_tid = model_deregister_region,
	.rdma_create_qp = model_create_qp,
	.rdma_modify_qp = model_modify_qp,
	.rdma_query_qp = model_query_qp,
	.rdma_destroy_qp = model_destroy_qp,
	.ll2_acquire_connection = model_acquire_l2,
	.ll2_establish_connection = model_switch_l2,
	.ll2_terminate_connection = model_switch_l2,
	.ll2_release_connection = model_release_l2,
	.ll2_set_mac_filter = model_filter_l2,
	.ll2_post_rx_buffer = model_receive_l2,
	.ll2_prepare_tx_packet = model_send_l2,
	.iwarp_connect = model_connect,
	.iwarp_create_listen = model_listen,
	.iwarp_destroy_listen = model_stop_listening,
};

const struct qed_rdma_ops *qed_get_rdma_ops(void)
{
	return &rdma_ops;
}
EXPORT_SYMBOL(qed_get_rdma_ops);
