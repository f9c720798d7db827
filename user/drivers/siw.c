/* siw, the software iWARP driver. */
#include <rdma/siw-abi.h>

#include "drivers/driver.h"

static const struct hook hooks[] = {
	{ "siw", "siw_sqe_complete", "siw_send_done", SEES_COMPLETIONS,
	  "error completions on siw" },
	{ "siw", "siw_rqe_complete", "siw_receive_done", SEES_OTHER, "failed receives on siw" },
	{ 0 },
};

/* A read is a send, and ends in the code that receives. */
static const struct status_place places[] = {
	{ OF_BOTH, "siw_wqe", "wc_status" },
	{ OF_RECEIVES, "siw_qp", "rx_untagged.wqe_active.wc_status" },
	{ OF_SENDS, "siw_qp", "rx_tagged.wqe_active.wc_status" },
	{ OF_SENDS, "siw_qp", "tx_ctx.wqe_active.wc_status" },
	{ OF_SENDS, .function = "siw_sqe_complete", .argument = 3 },
	{ OF_RECEIVES, .function = "siw_rqe_complete", .argument = 4 },
	{ 0 },
};

static void translate_completion(struct ring_completion *record)
{
	static const enum ibv_wc_status statuses[] = {
		[SIW_WC_LOC_LEN_ERR] = IBV_WC_LOC_LEN_ERR,
		[SIW_WC_LOC_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
		[SIW_WC_LOC_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
		[SIW_WC_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
		[SIW_WC_BAD_RESP_ERR] = IBV_WC_BAD_RESP_ERR,
		[SIW_WC_LOC_ACCESS_ERR] = IBV_WC_LOC_ACCESS_ERR,
		[SIW_WC_REM_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
		[SIW_WC_REM_INV_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
	};
	static const enum ibv_wr_opcode opcodes[] = {
		[SIW_OP_WRITE] = IBV_WR_RDMA_WRITE,
		[SIW_OP_READ] = IBV_WR_RDMA_READ,
		[SIW_OP_READ_LOCAL_INV] = IBV_WR_RDMA_READ,
		[SIW_OP_SEND] = IBV_WR_SEND,
		[SIW_OP_SEND_WITH_IMM] = IBV_WR_SEND_WITH_IMM,
		[SIW_OP_SEND_REMOTE_INV] = IBV_WR_SEND_WITH_INV,
	};

	record->status = record->status < G_N_ELEMENTS(statuses) ? statuses[record->status] :
								   IBV_WC_GENERAL_ERR;
	if (record->request.opcode < G_N_ELEMENTS(opcodes))
		record->request.opcode = opcodes[record->request.opcode];
	else
		record->request.known = false;
}

const struct driver siw_driver = {
	.name = "siw",
	.ids = { RDMA_DRIVER_SIW },
	.modules = { "siw" },
	.software = true,
	.hooks = hooks,
	.statuses = places,
	.translate_completion = translate_completion,
	/* It completes a read from a copy of the request that has neither. */
	.read_loses_remote_address = true,
};
