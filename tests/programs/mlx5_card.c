/* Uses the data path of an mlx5 card that has no peer, and DEVX, and prints what happens. */
#include "rig.h"

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <sys/resource.h>

static struct ibv_comp_channel *channel;
static struct ibv_sge piece;

static void set_up(int entries)
{
	static char memory[4096];
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_mr *mr;

	NEED(devices && *devices && (ctx = ibv_open_device(*devices)));
	NEED((pd = ibv_alloc_pd(ctx)) && (channel = ibv_create_comp_channel(ctx)));
	NEED(cq = ibv_create_cq(ctx, entries, NULL, channel, 0));
	NEED(mr = ibv_reg_mr(pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE));
	piece = (struct ibv_sge){ (uintptr_t)memory, 64, mr->lkey };
}

static struct ibv_qp *connected(enum ibv_qp_type type, struct ibv_srq *srq)
{
	int rc_only = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp_init_attr init = rc_init();
	struct ibv_port_attr port;
	struct ibv_qp *qp;

	init.qp_type = type;
	init.srq = srq;
	init.sq_sig_all = 0;
	NEED(!ibv_query_port(ctx, 1, &port) && (qp = ibv_create_qp(pd, &init)));
	NEED(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr = rtr_to_self(port.link_layer == IBV_LINK_LAYER_ETHERNET ? 3 : 0, qp->qp_num);
	attr.ah_attr.dlid = port.lid;
	NEED(!ibv_modify_qp(qp, &attr, RC_RTR_MASK & ~(type == IBV_QPT_RC ? 0 : rc_only)));
	attr = rts();
	NEED(!ibv_modify_qp(qp, &attr,
			    type == IBV_QPT_RC ? RC_RTS_MASK : IBV_QP_STATE | IBV_QP_SQ_PSN));
	return qp;
}

static void post_send(struct ibv_qp *qp, int id, unsigned int flags)
{
	struct ibv_send_wr request = { id, NULL, &piece, 1, IBV_WR_SEND, flags }, *bad;

	NEED(!ibv_post_send(qp, &request, &bad));
}

static void post_receive(struct ibv_qp *qp, int id)
{
	struct ibv_recv_wr request = { id, NULL, &piece, 1 }, *bad;

	NEED(!ibv_post_recv(qp, &request, &bad));
}

static void show_completions(int count)
{
	struct ibv_wc wc;

	while (count--) {
		while (!ibv_poll_cq(cq, 1, &wc))
			usleep(1000);
		printf("request %d: %s, %#x\n", (int)wc.wr_id, ibv_wc_status_str(wc.status),
		       wc.status ? wc.vendor_err : 0);
	}
}

static void show_state(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	NEED(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	printf("state %d\n", attr.qp_state);
}

static void show_async_event(void)
{
	struct ibv_async_event event;

	NEED(!ibv_get_async_event(ctx, &event));
	puts(ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event);
}

static void move_to_error(struct ibv_qp *qp)
{
	NEED(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
}

static int reliable_send(void)
{
	struct ibv_qp *qp;
	void *context;

	set_up(16);
	qp = connected(IBV_QPT_RC, NULL);
	NEED(!ibv_req_notify_cq(cq, 1));
	post_receive(qp, 3);
	post_send(qp, 1, 0);
	post_send(qp, 2, 0);
	NEED(!ibv_get_cq_event(channel, &cq, &context));
	show_completions(3);
	show_state(qp);
	post_receive(qp, 4);
	show_completions(1);
	post_send(qp, 5, 0);
	show_completions(1);
	return 0;
}

/* Goes several times round both queues, and resizes the CQ while it holds a completion. */
static int unreliable_send(void)
{
	struct ibv_qp *qp;

	set_up(3);
	qp = connected(IBV_QPT_UC, NULL);
	for (int i = 0; i < 20; i++) {
		post_send(qp, -1, 0);
		post_send(qp, i, IBV_SEND_SIGNALED);
		if (i == 9)
			NEED(!ibv_resize_cq(cq, 7));
		show_completions(1);
	}
	show_state(qp);
	return 0;
}

static int overrun(void)
{
	struct ibv_qp *qp;

	set_up(3);
	qp = connected(IBV_QPT_RC, NULL);
	for (int i = 0; i < 8; i++)
		post_receive(qp, i);
	move_to_error(qp);
	show_async_event();
	return 0;
}

static int shared_receives(void)
{
	struct ibv_srq_init_attr init = { .attr = { 8, 1 } };
	struct ibv_srq *srq;

	set_up(16);
	NEED(srq = ibv_create_srq(pd, &init));
	move_to_error(connected(IBV_QPT_RC, srq));
	show_async_event();
	return 0;
}

static void show_answer(const char *command, int failed, const uint32_t *reply)
{
	printf("%s: %s, status %#x, syndrome %#x\n", command, failed ? "refused" : "done",
	       be32toh(reply[0]) >> 24, be32toh(reply[1]));
}

static struct mlx5dv_devx_obj *create(const char *command, uint32_t opcode, size_t size)
{
	uint32_t request[68] = { htobe32(opcode << 16) }, reply[4] = { 0 };
	struct mlx5dv_devx_obj *object =
		mlx5dv_devx_obj_create(ctx, request, size, reply, sizeof(reply));

	show_answer(command, !object, reply);
	return object;
}

static void open_with_devx(void)
{
	struct mlx5dv_context_attr attr = { MLX5DV_CONTEXT_FLAGS_DEVX };
	struct ibv_device **devices = ibv_get_device_list(NULL);

	NEED(devices && *devices && (ctx = mlx5dv_open_device(*devices, &attr)));
}

static int devx(void)
{
	uint32_t request[4] = { htobe32(0x100 << 16), htobe32(1) }, reply[68] = { 0 };
	struct mlx5dv_devx_obj *object;

	open_with_devx();
	show_answer("QUERY_HCA_CAP",
		    mlx5dv_devx_general_cmd(ctx, request, sizeof(request), reply, sizeof(reply)),
		    reply);
	printf("log_max_qp %u\n", be32toh(reply[8]) & 0x1f);
	object = create("ALLOC_PD", 0x800, 16);
	NEED(!object || !mlx5dv_devx_obj_destroy(object));
	create("CREATE_QP in no PD", 0x500, 272);
	return 0;
}

/* The word of a request that holds this bit of a QP's context. */
#define QP_WORD(bit) (6 + (bit) / 32)

/* An RC QP without queues. The end of its request, which means nothing, stands for a key. */
static struct mlx5dv_devx_obj *devx_qp(uint32_t pdn, uint32_t *number)
{
	uint32_t request[72] = { htobe32(0x500 << 16), [QP_WORD(0x28)] = htobe32(pdn),
				 [QP_WORD(0x50)] = htobe32(1 << 15),
				 [QP_WORD(0x565)] = htobe32(3 << 24) };
	struct mlx5dv_devx_obj *qp;
	uint32_t reply[4];

	memcpy(request + 68, "a secret key", 12);
	NEED(qp = mlx5dv_devx_obj_create(ctx, request, sizeof(request), reply, sizeof(reply)));
	*number = be32toh(reply[2]);
	return qp;
}

static uint32_t peer_host = 1;

/* Every transition gets one context: RoCE to 192.0.2.peer_host, expecting PSN 7, sending @psn. */
static int devx_modify(struct mlx5dv_devx_obj *qp, uint32_t opcode, uint32_t number, uint32_t peer,
		       uint32_t psn)
{
	uint32_t reply[4], request[68] = {
		htobe32(opcode << 16),
		0,
		htobe32(number),
		[QP_WORD(0x40)] = htobe32(IBV_MTU_1024 << 29),
		[QP_WORD(0xa8)] = htobe32(peer),
		[QP_WORD(0x100)] = htobe32(14 << 27 | 3 << 16 | 64),
		[QP_WORD(0x180)] = htobe32(0xffff),
		htobe32(0xc0000200 + peer_host),
		[QP_WORD(0x1e8)] = htobe32(1 << 16 | 0x0200),
		[QP_WORD(0x388)] = htobe32(2 << 21 | 7 << 16 | 6 << 13),
		[QP_WORD(0x3c8)] = htobe32(psn),
		[QP_WORD(0x4a8)] = htobe32(12 << 24 | 7),
	};

	return mlx5dv_devx_obj_modify(qp, request, sizeof(request), reply, sizeof(reply));
}

static void two_devx_qps(struct mlx5dv_devx_obj **qps, uint32_t *numbers)
{
	struct mlx5dv_pd own;

	open_with_devx();
	NEED(pd = ibv_alloc_pd(ctx));
	NEED(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { pd, &own } }, MLX5DV_OBJ_PD));
	for (int i = 0; i < 2; i++)
		qps[i] = devx_qp(own.pdn, &numbers[i]);
}

/* Connects QP @end to the other one's number. The second end sends with the wrong PSN. */
static void connect_end(struct mlx5dv_devx_obj **qps, const uint32_t *numbers, int end)
{
	for (uint32_t opcode = 0x502; opcode <= 0x504; opcode++)
		NEED(!devx_modify(qps[end], opcode, numbers[end], numbers[!end], end ? 9 : 7));
}

/* One end on each of two hosts, named by $HOST. Fresh cards give their QPs the same numbers. */
static int devx_end(void)
{
	struct mlx5dv_devx_obj *qps[2];
	uint32_t numbers[2];
	int end = !strcmp(getenv("HOST") ?: "", "2");

	two_devx_qps(qps, numbers);
	peer_host = end ? 1 : 2;
	connect_end(qps, numbers, end);
	return 0;
}

/* Connects two QPs. Then the driver refuses a call, and the firmware one. */
static int devx_pair(void)
{
	struct mlx5dv_devx_obj *qps[2];
	uint32_t numbers[2];

	two_devx_qps(qps, numbers);
	connect_end(qps, numbers, 0);
	connect_end(qps, numbers, 1);
	printf("%u %u\n", numbers[0], numbers[1]);
	NEED(!create("NOP", 0x80d, 16));
	NEED(devx_modify(qps[0], 0x504, numbers[0], numbers[1], 7));
	NEED(!mlx5dv_devx_obj_destroy(qps[0]) && !mlx5dv_devx_obj_destroy(qps[1]));
	return 0;
}

static int devx_pin(void)
{
	static char memory[1 << 20];

	open_with_devx();
	NEED(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 65536, 65536 }) && !setuid(65534));
	NEED(!mlx5dv_devx_umem_reg(ctx, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE));
	return 0;
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{ "reliable-send", reliable_send },
		{ "unreliable-send", unreliable_send },
		{ "overrun", overrun },
		{ "shared-receives", shared_receives },
		{ "devx", devx },
		{ "devx-pin", devx_pin },
		{ "devx-pair", devx_pair },
		{ "devx-end", devx_end },
	};

	alarm(30);
	for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++)
		if (!strcmp(argv[1], cases[i].name))
			return cases[i].run();
	return 2;
}
