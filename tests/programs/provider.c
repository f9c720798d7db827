/*
 * Mistakes that a card's provider refuses or disguises. Each argument names a case, which runs in a
 * process of that name.
 */
#include "rig.h"

#include <sys/prctl.h>
#include <sys/wait.h>

static int qp_with(struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = rc_init();

	init.cap = cap;
	return made("create_qp", ibv_create_qp(pd, &init));
}

static int srq_with(uint32_t requests, uint32_t entries)
{
	return made("create_srq", ibv_create_srq(pd, &(struct ibv_srq_init_attr){
							     .attr = { requests, entries } }));
}

static int cq_with(int entries)
{
	return made("create_cq", ibv_create_cq(ctx, entries, NULL, NULL, 0));
}

static int registered(void *address, size_t length)
{
	return made("reg_mr", ibv_reg_mr(pd, address, length, IBV_ACCESS_LOCAL_WRITE));
}

static void *mapped(size_t length, int protection)
{
	return mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* The context is opened again, since it belongs to the credentials that opened it. */
static void limit_memory(void)
{
	NEED(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 256 << 10, 256 << 10 }));
	NEED(!ibv_destroy_cq(cq));
	become_nobody();
	NEED((ctx = ibv_open_device(ctx->device)) && (pd = ibv_alloc_pd(ctx)));
	NEED(cq = ibv_create_cq(ctx, 32, NULL, NULL, 0));
}

/* As NCCL does at the start: is there support for dma-bufs? Then comes a real mistake. */
static int after_probe(void)
{
	NEED(!ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0));
	return made("alloc_mw", ibv_alloc_mw(pd, 3));
}

/* As libfabric does: the largest inline size is found by asking. */
static int search_inline(void)
{
	struct ibv_qp_init_attr init = rc_init();

	for (init.cap.max_inline_data = 8192; !ibv_create_qp(pd, &init);)
		NEED(init.cap.max_inline_data /= 2);
	return 0;
}

/* The memory that is pinned already leaves no room for a small queue. */
static int memlock_used(void)
{
	limit_memory();
	NEED(!registered(mapped(224 << 10, PROT_READ | PROT_WRITE), 224 << 10));
	return cq_with(2000);
}

/* libmlx4 learns that there is no such port from a query of its own. */
static int no_port(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 2 };
	struct ibv_qp_init_attr init = rc_init();
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	NEED(qp);
	return called("modify_qp", ibv_modify_qp(qp, &attr,
						 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
							 IBV_QP_ACCESS_FLAGS));
}

static int new_post_api(void)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = rc_init().cap,
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_TSO,
	};

	return made("create_qp", ibv_create_qp_ex(ctx, &init));
}

/* The model of mlx5 answers no send. */
static void send_to_nobody(void)
{
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND }, *bad;
	struct ibv_qp *qp = rc_in_init(0);
	struct ibv_port_attr port;
	struct ibv_qp_attr attr;

	NEED(!ibv_query_port(ctx, 1, &port));
	attr = rtr_to_self(port.link_layer == IBV_LINK_LAYER_ETHERNET ? 3 : 0, 0x4242);
	attr.ah_attr.dlid = port.lid;
	NEED(!ibv_modify_qp(qp, &attr, RC_RTR_MASK));
	attr = rts();
	NEED(!ibv_modify_qp(qp, &attr, RC_RTS_MASK));
	NEED(!ibv_post_send(qp, &request, &bad) && !ibv_post_send(qp, &request, &bad));
}

static int silent_exit(void)
{
	struct ibv_wc completions[2];

	send_to_nobody();
	while (!ibv_poll_cq(cq, 2, completions))
		usleep(1000);
	_exit(1);
}

static int silent_exit_ex(void)
{
	struct ibv_cq_ex *extended =
		ibv_create_cq_ex(ctx, &(struct ibv_cq_init_attr_ex){ .cqe = 8 });

	NEED(cq = ibv_cq_ex_to_cq(extended));
	send_to_nobody();
	while (ibv_start_poll(extended, &(struct ibv_poll_cq_attr){ 0 }))
		usleep(1000);
	_exit(1);
}

/* It polls nothing, so only the QP's state shows the error. The RSS QP has the lower number. */
static int beside_rss(void)
{
	struct ibv_wq *queue = ibv_create_wq(
		ctx, &(struct ibv_wq_init_attr){ .max_wr = 8, .max_sge = 1, .pd = pd, .cq = cq });
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
		.pd = pd,
		.rx_hash_conf = { IBV_RX_HASH_FUNC_TOEPLITZ, 40, (uint8_t[40]){ 0 },
				  IBV_RX_HASH_SRC_IPV4 },
	};

	NEED(queue && (init.rwq_ind_tbl = ibv_create_rwq_ind_table(
			       ctx, &(struct ibv_rwq_ind_table_init_attr){ .ind_tbl = &queue })));
	NEED(ibv_create_qp_ex(ctx, &init));
	send_to_nobody();
	return (int)sleep(6);
}

#define CASE(name, ...)            \
	if (!strcmp(wanted, name)) \
	return (__VA_ARGS__)

static const char *wanted;

static int run(void)
{
	CASE("inline", qp_with((struct ibv_qp_cap){ 8, 8, 1, 1, 2000 }));
	CASE("depths", qp_with((struct ibv_qp_cap){ 100000, 100000, 1, 1 }));
	CASE("deep-inline", qp_with((struct ibv_qp_cap){ 8, 10000, 1, 1, 2000 }));
	CASE("deep-sge", qp_with((struct ibv_qp_cap){ 8, 10000, 100, 1 }));
	CASE("no-port", no_port());
	CASE("send-sge", qp_with((struct ibv_qp_cap){ 8, 8, 100, 1 }));
	CASE("cq-depth", cq_with(4194304));
	CASE("srq-depth", srq_with(100000, 1));
	CASE("srq-sge", srq_with(8, 100));
	CASE("no-grh",
	     made("create_ah", ibv_create_ah(pd, &(struct ibv_ah_attr){ .port_num = 1 })));
	CASE("memlock-cq", limit_memory(), cq_with(16000));
	CASE("memlock-qp", limit_memory(), qp_with((struct ibv_qp_cap){ 8000, 8000, 1, 1 }));
	CASE("memlock-srq", limit_memory(), srq_with(16000, 2));
	CASE("memlock-mr", limit_memory(), registered(mapped(1 << 20, PROT_WRITE), 1 << 20));
	CASE("memlock-used", memlock_used());
	CASE("gpu", registered(mapped(2 << 20, PROT_NONE), 1 << 20));
	CASE("after-probe", after_probe());
	CASE("search-inline", search_inline());
	CASE("new-post-api", new_post_api());
	CASE("no-dm", made("alloc_dm", ibv_alloc_dm(ctx, &(struct ibv_alloc_dm_attr){ 64 })));
	CASE("silent-exit", silent_exit());
	CASE("silent-exit-ex", silent_exit_ex());
	CASE("beside-rss", beside_rss());
	return 2;
}

/* Exits 0 if every case could be set up, whatever became of it. */
int main(int argc, char **argv)
{
	int troubles = 0, status;

	NEED(ibv_get_device_list(NULL));
	for (int i = 1; i < argc; i++) {
		if (!fork()) {
			prctl(PR_SET_NAME, wanted = argv[i]);
			alarm(60);
			printf("%s: ", wanted);
			exit(run_named((struct named_case[]){ { wanted, run }, { 0 } }, 2,
				       (char *[]){ argv[0], argv[i] }));
		}
		troubles += wait(&status) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) > 1;
	}
	return troubles;
}
