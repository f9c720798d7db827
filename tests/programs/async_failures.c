/*
 * Failures with no failing system call, and their healthy look-alikes. Each named case runs in a
 * child process that bears its name, so one recording can hold many.
 */
#include "rig.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#define PAGE_BYTES 4096
#define ALL_RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

static char page[PAGE_BYTES] __attribute__((aligned(PAGE_BYTES)));
static struct ibv_qp *near, *far;

static struct ibv_mr *region(int access)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, page, sizeof(page), access);

	NEED(mr);
	return mr;
}

static void make_pair(int access)
{
	near = rc_in_init(access);
	far = rc_in_init(access);
}

static void connect_pair(int access)
{
	make_pair(access);
	connect_to(near, far->qp_num);
	connect_to(far, near->qp_num);
}

static void connect_far_with(enum ibv_mtu mtu, uint32_t rq_psn)
{
	struct ibv_qp_attr attr;

	make_pair(ALL_RIGHTS);
	attr = rtr_to_self(1, near->qp_num);
	attr.path_mtu = mtu;
	attr.rq_psn = rq_psn;
	NEED(!ibv_modify_qp(far, &attr, RC_RTR_MASK));
	connect_to(near, far->qp_num);
}

static void post_receives(struct ibv_qp *qp, int count, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)page, length, region(IBV_ACCESS_LOCAL_WRITE)->lkey };
	struct ibv_recv_wr wr = { .wr_id = 0x77, .sg_list = &sge, .num_sge = 1 }, *bad;

	while (count--)
		NEED(!ibv_post_recv(qp, &wr, &bad));
}

static int transfer(enum ibv_wr_opcode opcode, uint32_t length, uint32_t lkey, uint32_t rkey)
{
	return completed(near,
			 &(struct ibv_send_wr){
				 .wr_id = 0xabc,
				 .opcode = opcode,
				 .send_flags = IBV_SEND_SIGNALED,
				 .num_sge = 1,
				 .sg_list = &(struct ibv_sge){ (uintptr_t)page, length, lkey },
				 .wr.rdma = { (uintptr_t)page, rkey },
			 });
}

static int transfer_in(enum ibv_wr_opcode opcode, uint32_t length, int access)
{
	struct ibv_mr *mr = region(access);

	return transfer(opcode, length, mr->lkey, mr->rkey);
}

static void await_completions(int count)
{
	struct ibv_wc wc;

	for (int waited = 0; count && waited < 10000; waited++, usleep(1000))
		count -= ibv_poll_cq(cq, 1, &wc) == 1;
	NEED(!count);
}

static int wrong_rkey(void)
{
	connect_pair(ALL_RIGHTS);
	return transfer(IBV_WR_RDMA_WRITE, 64, region(ALL_RIGHTS)->lkey, 0xbad00);
}

static int wrong_lkey(void)
{
	connect_pair(ALL_RIGHTS);
	return transfer(IBV_WR_RDMA_WRITE, 64, 0xbad00, region(ALL_RIGHTS)->rkey);
}

static int stale_key(void)
{
	struct ibv_mr *gone = region(ALL_RIGHTS);
	uint32_t rkey = gone->rkey;

	connect_pair(ALL_RIGHTS);
	NEED(!ibv_dereg_mr(gone));
	return transfer(IBV_WR_RDMA_WRITE, 64, region(ALL_RIGHTS)->lkey, rkey);
}

static int region_rights(void)
{
	connect_pair(ALL_RIGHTS);
	return transfer_in(IBV_WR_RDMA_READ, 64, IBV_ACCESS_LOCAL_WRITE);
}

static int qp_rights(void)
{
	connect_pair(0);
	return transfer_in(IBV_WR_RDMA_WRITE, 64, ALL_RIGHTS);
}

static int small_receive(void)
{
	connect_pair(0);
	post_receives(far, 1, 16);
	transfer_in(IBV_WR_SEND, 64, 0);
	await_completions(1);
	return 1;
}

static int peer_gone(void)
{
	connect_pair(0);
	NEED(!ibv_destroy_qp(far));
	return transfer_in(IBV_WR_SEND, 64, 0);
}

static int peer_not_ready(void)
{
	make_pair(0);
	connect_to(near, far->qp_num);
	return transfer_in(IBV_WR_SEND, 64, 0);
}

static int psn_mismatch(void)
{
	connect_far_with(IBV_MTU_1024, 0xfff000);
	return transfer_in(IBV_WR_RDMA_WRITE, 64, ALL_RIGHTS);
}

static int mtu_mismatch(void)
{
	connect_far_with(IBV_MTU_256, 0);
	return transfer_in(IBV_WR_RDMA_WRITE, 2048, ALL_RIGHTS);
}

static int flushes(void)
{
	connect_pair(0);
	post_receives(near, 5, 64);
	transfer_in(IBV_WR_SEND, 64, 0);
	await_completions(5);
	return 1;
}

static int orderly(void)
{
	connect_pair(0);
	post_receives(near, 5, 64);
	NEED(!ibv_modify_qp(near, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	await_completions(5);
	return ibv_destroy_qp(near);
}

static int cq_overflow(void)
{
	struct ibv_async_event event;

	cq = ibv_create_cq(ctx, 1, NULL, NULL, 0);
	NEED(cq);
	connect_pair(0);
	post_receives(near, 8, 64);
	NEED(!ibv_modify_qp(near, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	NEED(!ibv_get_async_event(ctx, &event));
	return 1;
}

/* It never prints the status, and stays long enough for its QP's state to be seen. */
static int extended(void)
{
	struct ibv_cq_ex *cq_ex = ibv_create_cq_ex(ctx, &(struct ibv_cq_init_attr_ex){ .cqe = 8 });
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RC,
		.cap = rc_init().cap,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};
	struct ibv_mr *mr = region(ALL_RIGHTS);
	struct ibv_qp_ex *qp;

	NEED(cq_ex);
	init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(cq_ex);
	NEED((near = ibv_create_qp_ex(ctx, &init)));
	NEED(!ibv_modify_qp(near, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	far = rc_in_init(ALL_RIGHTS);
	connect_to(near, far->qp_num);
	connect_to(far, near->qp_num);

	qp = ibv_qp_to_qp_ex(near);
	ibv_wr_start(qp);
	qp->wr_id = 0xabc;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, mr->rkey, (uintptr_t)page + PAGE_BYTES - 8);
	ibv_wr_set_sge(qp, mr->lkey, (uintptr_t)page, 32);
	NEED(!ibv_wr_complete(qp));
	while (ibv_start_poll(cq_ex, &(struct ibv_poll_cq_attr){ 0 }))
		usleep(1000);
	ibv_end_poll(cq_ex);
	return 1;
}

static struct rdma_cm_event await_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event event = cm_next(id);

	NEED(event.event == type);
	return event;
}

static void give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = rc_init();

	NEED(!rdma_create_qp(id, pd, &init));
}

static struct rdma_cm_id *start_connecting(int port)
{
	struct rdma_cm_id *id = cm_id();

	NEED(!rdma_resolve_addr(id, NULL, ipv4("192.0.2.1", port), 2000));
	await_event(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	NEED(!rdma_resolve_route(id, 2000));
	await_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
	NEED((pd = ibv_alloc_pd(id->verbs)) && (cq = ibv_create_cq(id->verbs, 32, NULL, NULL, 0)));
	give_qp(id);
	NEED(!rdma_connect(id,
			   &(struct rdma_conn_param){ .initiator_depth = 1, .retry_count = 2 }));
	return id;
}

static struct rdma_cm_id *listen_on(int port)
{
	struct rdma_cm_id *id = cm_id();

	NEED(!rdma_bind_addr(id, ipv4("192.0.2.1", port)) && !rdma_listen(id, 1));
	return id;
}

static int cm_no_listener(void)
{
	listen_on(4431);
	await_event(start_connecting(4430), RDMA_CM_EVENT_REJECTED);
	return 1;
}

static int cm_rejected(void)
{
	struct rdma_cm_id *listener = listen_on(4432), *id = start_connecting(4432);

	NEED(!rdma_reject(await_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id, NULL, 0));
	await_event(id, RDMA_CM_EVENT_REJECTED);
	return 1;
}

static struct rdma_cm_id *connect_by_cm(int port)
{
	struct rdma_cm_id *listener = listen_on(port), *id = start_connecting(port);
	struct rdma_cm_id *accepted = await_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST).id;

	give_qp(accepted);
	NEED(!rdma_accept(accepted, &(struct rdma_conn_param){ .responder_resources = 1 }));
	await_event(id, RDMA_CM_EVENT_ESTABLISHED);
	await_event(listener, RDMA_CM_EVENT_ESTABLISHED);
	near = id->qp;
	far = accepted->qp;
	return id;
}

static int cm_orderly(void)
{
	struct rdma_cm_id *id = connect_by_cm(4433);

	post_receives(near, 3, 64);
	post_receives(far, 3, 64);
	NEED(!rdma_disconnect(id));
	await_completions(3);
	return 0;
}

static int cm_wrong_rkey(void)
{
	connect_by_cm(4434);
	return transfer(IBV_WR_RDMA_READ, 64, region(ALL_RIGHTS)->lkey, 0xbad00);
}

static int cm_wrong_lkey(void)
{
	connect_by_cm(4435);
	return transfer(IBV_WR_RDMA_WRITE, 64, 0xbad00, region(ALL_RIGHTS)->rkey);
}

static int cm_tiny_receive(void)
{
	connect_by_cm(4436);
	post_receives(far, 1, 16);
	transfer_in(IBV_WR_SEND, 64, 0);
	await_completions(1);
	return 1;
}

static int receive_lkey(void)
{
	struct ibv_sge sge = { (uintptr_t)page, 64, 0xbad00 };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	connect_pair(0);
	NEED(!ibv_post_recv(far, &wr, &bad));
	transfer_in(IBV_WR_SEND, 64, 0);
	await_completions(1);
	return 1;
}

static int lib_no_support(void)
{
	return made("alloc_dm", ibv_alloc_dm(ctx, &(struct ibv_alloc_dm_attr){ .length = 64 }));
}

/* It returns a code that is no errno. */
static int lib_rereg(void)
{
	static char buffer[64];
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), 0);

	NEED(mr);
	return called(
		"rereg_mr",
		ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, buffer, 32, 0) ? errno : 0);
}

static int lib_full_queue(void)
{
	struct ibv_recv_wr wr = { 0 }, *bad;
	struct ibv_qp *qp = rc_in_init(0);
	int err = 0;

	while (!err)
		err = ibv_post_recv(qp, &wr, &bad);
	return called("post_recv", err);
}

static int lib_cm(void)
{
	struct ibv_qp_init_attr init = rc_init();

	/* The PD belongs to another context than the id, which has none yet. */
	return called("rdma_create_qp", rdma_create_qp(cm_id(), pd, &init) ? errno : 0);
}

static int lib_cm_depth(void)
{
	struct rdma_cm_id *id = cm_id();

	NEED(!rdma_bind_addr(id, ipv4("192.0.2.1", 0)));
	return called("rdma_connect",
		      rdma_connect(id, &(struct rdma_conn_param){ .responder_resources =
									  RDMA_MAX_RESP_RES,
								  .initiator_depth = 200 }) ?
			      errno :
			      0);
}

/* The library knows no such bit of comp_mask, and the mask excludes what was left in the rest. */
static int lib_masked(void)
{
	struct ibv_cq *own = ibv_create_cq(ctx, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex init = { .send_cq = own,
					    .recv_cq = own,
					    .qp_type = IBV_QPT_RC,
					    .pd = pd,
					    .comp_mask = IBV_QP_INIT_ATTR_PD | 1 << 30,
					    .create_flags = 0x5a5a5a5a,
					    .source_qpn = 0x5a5a5a5a };

	return made("create_qp", ibv_create_qp_ex(ctx, &init));
}

static int lib_kernel(void)
{
	struct ibv_qp_init_attr init = rc_init();

	init.cap.max_send_sge = 1000;
	return made("create_qp", ibv_create_qp(pd, &init));
}

/* Has a QP in the error state, by its own wish, at most looks that a recorder takes. */
/* As NCCL does, it never calls ibv_wc_status_str(). It keeps its QP until stdin ends. */
static int unanswered(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE }, *bad;

	near = rc_in_init(0);
	connect_to(near, 0x4343);
	NEED(!ibv_post_send(near, &wr, &bad));
	await_completions(1);
	puts("failed");
	fflush(stdout);
	return getchar() == EOF;
}

static struct ibv_mw *bind_window(int region_access, uint64_t length, int access)
{
	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = { region(region_access), (uintptr_t)page, length,
						   access } };

	connect_pair(ALL_RIGHTS);
	NEED(mw && !ibv_bind_mw(far, mw, &bind));
	await_completions(1);
	return mw;
}

static int bind_rights(void)
{
	return !!bind_window(ALL_RIGHTS, 64, IBV_ACCESS_REMOTE_READ);
}

static int bind_bounds(void)
{
	return !!bind_window(IBV_ACCESS_MW_BIND, PAGE_BYTES + 1, IBV_ACCESS_REMOTE_READ);
}

static int window_rights(void)
{
	struct ibv_mw *mw =
		bind_window(ALL_RIGHTS | IBV_ACCESS_MW_BIND, 64, IBV_ACCESS_REMOTE_READ);

	return transfer(IBV_WR_RDMA_WRITE, 64, region(0)->lkey, mw->rkey);
}

static int window_key(void)
{
	struct ibv_mw *mw = bind_window(IBV_ACCESS_MW_BIND, 64, IBV_ACCESS_REMOTE_READ);

	return transfer(IBV_WR_RDMA_READ, 64, region(ALL_RIGHTS)->lkey, ibv_inc_rkey(mw->rkey));
}

/* Two writes pass, and then the peer stops answering. */
static int passed_before(void)
{
	connect_pair(ALL_RIGHTS);
	NEED(!transfer_in(IBV_WR_RDMA_WRITE, 2000, ALL_RIGHTS));
	NEED(!transfer_in(IBV_WR_RDMA_WRITE, 64, ALL_RIGHTS));
	NEED(!ibv_destroy_qp(far));
	return transfer_in(IBV_WR_RDMA_WRITE, 100, ALL_RIGHTS);
}

static void run_shell(const char *command)
{
	NEED(!system(command)); /* NOLINT(cert-env33-c): the commands are constants. */
}

/* The address of GID 2 is taken from the netdev d0 while two QPs use it. */
static int gid_gone(void)
{
	struct ibv_qp_attr attr;

	run_shell("ip address add 198.51.100.9/24 dev d0; sleep 1");
	make_pair(ALL_RIGHTS);
	for (int i = 0; i < 2; i++) {
		attr = rtr_to_self(2, (i ? near : far)->qp_num);
		NEED(!ibv_modify_qp(i ? far : near, &attr, RC_RTR_MASK));
	}
	attr = rts();
	NEED(!ibv_modify_qp(near, &attr, RC_RTS_MASK));
	run_shell("ip address del 198.51.100.9/24 dev d0; sleep 0.2");
	return transfer_in(IBV_WR_RDMA_WRITE, 64, ALL_RIGHTS);
}

static int stop_and_go(void)
{
	for (time_t end = time(NULL) + 3; time(NULL) < end;) {
		struct ibv_qp *qp = rc_in_init(0);

		NEED(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				    IBV_QP_STATE));
		usleep(10000);
		NEED(!ibv_destroy_qp(qp));
	}
	return 0;
}

static const struct named_case cases[] = {
	{ "wrong-rkey", wrong_rkey },
	{ "wrong-lkey", wrong_lkey },
	{ "stale-key", stale_key },
	{ "region-rights", region_rights },
	{ "qp-rights", qp_rights },
	{ "small-receive", small_receive },
	{ "receive-lkey", receive_lkey },
	{ "peer-gone", peer_gone },
	{ "peer-not-ready", peer_not_ready },
	{ "psn-mismatch", psn_mismatch },
	{ "mtu-mismatch", mtu_mismatch },
	{ "flushes", flushes },
	{ "orderly", orderly },
	{ "unanswered", unanswered },
	{ "bind-rights", bind_rights },
	{ "bind-bounds", bind_bounds },
	{ "window-rights", window_rights },
	{ "window-key", window_key },
	{ "passed-before", passed_before },
	{ "gid-gone", gid_gone },
	{ "stop-and-go", stop_and_go },
	{ "cq-overflow", cq_overflow },
	{ "extended", extended },
	{ "cm-no-listener", cm_no_listener },
	{ "cm-rejected", cm_rejected },
	{ "cm-orderly", cm_orderly },
	{ "cm-wrong-rkey", cm_wrong_rkey },
	{ "cm-wrong-lkey", cm_wrong_lkey },
	{ "cm-tiny-receive", cm_tiny_receive },
	{ "lib-no-support", lib_no_support },
	{ "lib-rereg", lib_rereg },
	{ "lib-full-queue", lib_full_queue },
	{ "lib-cm", lib_cm },
	{ "lib-cm-depth", lib_cm_depth },
	{ "lib-masked", lib_masked },
	{ "lib-kernel", lib_kernel },
	{ 0 },
};

/* Exits 0 if every case could be set up, whatever became of it. */
int main(int argc, char **argv)
{
	int troubles = 0;

	NEED(ibv_get_device_list(NULL));
	for (int i = 1; i < argc; i++) {
		int status;

		if (!fork()) {
			prctl(PR_SET_NAME, argv[i]);
			alarm(60);
			printf("%s: ", argv[i]);
			exit(run_named(cases, 2, (char *[]){ argv[0], argv[i] }));
		}
		troubles += wait(&status) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) > 1;
	}
	return troubles;
}
