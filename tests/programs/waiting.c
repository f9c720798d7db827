/* Programs that hang, idle or die, one per name. Those that wait say "waiting" first. */
#include "rig.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

static char buffer[4096];

static void announce(void)
{
	puts("waiting");
	fflush(stdout);
}

static struct ibv_send_wr *request(enum ibv_wr_opcode opcode)
{
	static struct ibv_send_wr wr;
	static struct ibv_sge sge;
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), ACCESS);

	NEED(mr);
	sge = (struct ibv_sge){ (uintptr_t)buffer, 64, mr->lkey };
	wr = (struct ibv_send_wr){ .opcode = opcode, .num_sge = 1, .sg_list = &sge };
	wr.wr.rdma.remote_addr = (uintptr_t)buffer + 64;
	wr.wr.rdma.rkey = mr->rkey;
	return &wr;
}

static int post_and_poll(struct ibv_qp *qp, enum ibv_wr_opcode opcode)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	NEED(!ibv_post_send(qp, request(opcode), &bad));
	announce();
	while (!ibv_poll_cq(cq, 1, &wc))
		usleep(100000);
	return 1;
}

static struct ibv_qp *connect_with(struct ibv_qp *qp, struct ibv_qp *peer, struct ibv_qp_attr last)
{
	struct ibv_qp_attr attr = rtr_to_self(1, peer->qp_num);

	attr.min_rnr_timer = 0;
	NEED(!ibv_modify_qp(qp, &attr, RC_RTR_MASK) && !ibv_modify_qp(qp, &last, RC_RTS_MASK));
	return qp;
}

static struct ibv_qp *pair_with(struct ibv_qp_attr attr, struct ibv_qp **peer)
{
	struct ibv_qp *qp = rc_in_init(ACCESS);

	*peer = connect_with(rc_in_init(ACCESS), qp, rts());
	return connect_with(qp, *peer, attr);
}

static struct ibv_comp_channel *use_channel(void)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(ctx);

	NEED(channel && (cq = ibv_create_cq(ctx, 32, NULL, channel, 0)) &&
	     !ibv_req_notify_cq(cq, 0));
	return channel;
}

static void *destroy_cq(void *unused)
{
	announce();
	ibv_destroy_cq(cq);
	return unused;
}

/* It is not the main thread that hangs. */
static int cq_event(void)
{
	struct ibv_comp_channel *channel = use_channel();
	struct ibv_qp *qp = rc_in_init(ACCESS);
	pthread_t thread;
	void *context;

	connect_to(qp, qp->qp_num);
	NEED(!completed(qp, request(IBV_WR_RDMA_WRITE)));
	NEED(!ibv_get_cq_event(channel, &cq, &context) && !ibv_destroy_qp(qp));
	return pthread_create(&thread, NULL, destroy_cq, NULL) || pthread_join(thread, NULL);
}

static int async_event(void)
{
	struct ibv_qp_init_attr init = rc_init();
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_send_wr *wr = request(IBV_WR_SEND);
	struct ibv_recv_wr receive = { .sg_list = wr->sg_list, .num_sge = 1 }, *bad;
	struct ibv_async_event event;
	struct ibv_qp *qp;

	NEED((init.srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 8, 1, 4 } })));
	NEED((qp = ibv_create_qp(pd, &init)) && !ibv_post_srq_recv(init.srq, &receive, &bad));
	NEED(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	connect_to(qp, qp->qp_num);
	NEED(!completed(qp, wr) && !ibv_get_async_event(ctx, &event) && !ibv_destroy_qp(qp));
	announce();
	return ibv_destroy_srq(init.srq);
}

static int cm_event(void)
{
	struct rdma_cm_id *id = cm_id();
	struct rdma_cm_event *event;

	NEED(!rdma_resolve_addr(id, NULL, ipv4("192.0.2.1", 7), 2000));
	NEED(!rdma_get_cm_event(id->channel, &event));
	announce();
	return rdma_destroy_id(id);
}

/* The kernel waits for a page that nobody supplies. */
static int in_kernel(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { (uintptr_t)page, 4096 }, UFFDIO_REGISTER_MODE_MISSING };
	int faults = (int)syscall(SYS_userfaultfd, 0);

	NEED(!ioctl(faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API }));
	NEED(!ioctl(faults, UFFDIO_REGISTER, &range));
	announce();
	return made("reg_mr", ibv_reg_mr(pd, page, 4096, ACCESS));
}

static int no_receive(void)
{
	struct ibv_qp_attr attr = rts();
	struct ibv_qp *peer;

	attr.rnr_retry = 7;
	attr.timeout = 20;
	return post_and_poll(pair_with(attr, &peer), IBV_WR_SEND);
}

static void *send_to_nobody(void *unused)
{
	struct ibv_qp_attr attr = rts();
	struct ibv_qp *qp, *peer;

	attr.timeout = 0;
	qp = pair_with(attr, &peer);
	NEED(!ibv_destroy_qp(peer));
	post_and_poll(qp, IBV_WR_RDMA_WRITE);
	return unused;
}

/* The kernel lists a QP under the thread that made it. */
static int no_timeout(void)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, send_to_nobody, NULL) || pthread_join(thread, NULL);
}

static int peer_in_init(void)
{
	struct ibv_qp_attr attr = rts();

	attr.retry_cnt = 7;
	attr.timeout = 17;
	return post_and_poll(connect_with(rc_in_init(0), rc_in_init(0), attr), IBV_WR_RDMA_WRITE);
}

static int no_reads(void)
{
	struct ibv_qp_attr attr = rts();
	struct ibv_qp *peer;

	attr.max_rd_atomic = 0;
	return post_and_poll(pair_with(attr, &peer), IBV_WR_RDMA_READ);
}

static void *await_cm(void *unused)
{
	cm_next(cm_id());
	return unused;
}

/* A healthy program, with a thread in each kind of wait for an event. */
static int idle(void)
{
	struct ibv_comp_channel *channel = use_channel();
	pthread_t thread;
	void *context;

	connected_pair(ACCESS);
	NEED(!pthread_create(&thread, NULL, await_cm, NULL));
	announce();
	return ibv_get_cq_event(channel, &cq, &context);
}

static int crash(void)
{
	return ibv_dealloc_pd((struct ibv_pd *)16);
}

static int give_up(void)
{
	return 3;
}

static const struct named_case cases[] = {
	{ "cq-event", cq_event },
	{ "async-event", async_event },
	{ "cm-event", cm_event },
	{ "in-kernel", in_kernel },
	{ "no-receive", no_receive },
	{ "no-timeout", no_timeout },
	{ "peer-in-init", peer_in_init },
	{ "no-reads", no_reads },
	{ "idle", idle },
	{ "crash", crash },
	{ "give-up", give_up },
	{ 0 },
};

int main(int argc, char **argv)
{
	return run_named(cases, argc, argv);
}
