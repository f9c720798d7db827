/* Leaks from some call sites and not from their neighbours. It is built without frame pointers. */
#include "rig.h"

#define APART __attribute__((noinline, used))
#define BUFFER_BYTES 4096

static char buffer[4 * BUFFER_BYTES];

static APART struct ibv_mr *register_buffer(size_t size)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, size, IBV_ACCESS_LOCAL_WRITE);

	NEED(mr);
	return mr;
}

/* The calls have one wrapper and one stack pointer. Only the second keeps its region. */
static APART void leak_many(int rounds)
{
	while (rounds--) {
		NEED(!ibv_dereg_mr(register_buffer(2 * BUFFER_BYTES)));
		register_buffer(BUFFER_BYTES);
	}
}

/* The site that leaks is met only after a long run of its neighbour. */
static APART void leak_late(int rounds)
{
	while (rounds--)
		NEED(!ibv_dealloc_pd(ibv_alloc_pd(ctx)));
	NEED(ibv_alloc_pd(ctx));
}

static APART void destroy_in_wrong_order(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp *qp;

	NEED(cq = ibv_create_cq(ctx, 16, NULL, NULL, 0));
	init = rc_init();
	NEED(qp = ibv_create_qp(pd, &init));
	NEED(ibv_destroy_cq(cq) && !ibv_destroy_qp(qp));
}

static APART void leak_id(void)
{
	struct rdma_cm_id *id;

	NEED(!rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP));
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1;

	NEED(devices && *devices && (ctx = ibv_open_device(*devices)) && (pd = ibv_alloc_pd(ctx)));
	leak_many(rounds);
	leak_late(rounds);
	destroy_in_wrong_order();
	leak_id();
	return 0;
}
