/* The probes in siw. They read its work requests by its user ABI. */
#pragma once

#include <rdma/siw-abi.h>

#include "driver.h"

/* False unless @qp starts with its struct ib_qp, which points to itself. */
static __always_inline bool start_siw_record(struct ring_completion *record, void *qp, __u32 status)
{
	if (!status || !enabled || !know_qps(qp) || READ(void *, qp, layout.qp_real_qp) != qp)
		return false;
	__builtin_memset(record, 0, sizeof(*record));
	record->source = SOURCE_DRIVER;
	record->driver_id = RDMA_DRIVER_SIW;
	record->status = status;
	record->flush = status == SIW_WC_WR_FLUSH_ERR;
	record->key.queue = (__u64)qp;
	record->key.qp_num = READ(__u32, qp, layout.qp_num);
	record->request.known = true;
	read_ib_device_name(record->device, READ(void *, qp, layout.qp_device));
	return true;
}

static __always_inline void read_siw_sges(struct raw_request *out, const struct siw_sge *sges,
					  __u32 count)
{
	out->sge_count = count;
	READ_SGES(bpf_probe_read_kernel, out, sges);
	for (__u32 i = 0; i < count && i < SIW_MAX_SGE; i++)
		out->length += READ_ABI(&sges[i], length);
}

SEC("kprobe")
int BPF_KPROBE(siw_send_done, void *qp, const struct siw_sqe *sqe, __u32 bytes, __u32 status)
{
	struct ring_completion record;

	if (!start_siw_record(&record, qp, status))
		return 0;
	record.wr_id = READ_ABI(sqe, id);
	record.request.opcode = READ_ABI(sqe, opcode);
	record.request.remote_addr = READ_ABI(sqe, raddr);
	record.request.rkey = READ_ABI(sqe, rkey);
	if (READ_ABI(sqe, flags) & SIW_WQE_INLINE) {
		record.request.send_flags = SEND_INLINE;
		record.request.length = READ_ABI(sqe, sge[0].length);
	} else {
		read_siw_sges(&record.request, sqe->sge, READ_ABI(sqe, num_sge));
	}
	send_completion(&record);
	return 0;
}

SEC("kprobe")
int BPF_KPROBE(siw_receive_done, void *qp, const struct siw_rqe *rqe, __u32 bytes, __u32 stag,
	       __u32 status)
{
	struct ring_completion record;

	if (!start_siw_record(&record, qp, status))
		return 0;
	record.wr_id = READ_ABI(rqe, id);
	record.request.receive = true;
	read_siw_sges(&record.request, rqe->sge, READ_ABI(rqe, num_sge));
	send_completion(&record);
	return 0;
}
