/* The subject of the sweep tests: it has planted mistakes, unless run as "careless correct". */
#include "rig.h"

static int has_mistakes;

static void give_up(const char *what)
{
	perror(what);
	exit(1);
}

static void open_first_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	NEED(devices && *devices);
	ctx = ibv_open_device(*devices);
	if (!ctx)
		give_up("ibv_open_device");
}

/* A crash: the NULL is used. */
static void allocate_pd(void)
{
	pd = ibv_alloc_pd(ctx);
	if (!pd && !has_mistakes)
		give_up("ibv_alloc_pd");
}

/* A hang: it waits for what never comes. */
static void create_cq(void)
{
	cq = ibv_create_cq(ctx, 16, NULL, NULL, 0);
	while (!cq && has_mistakes)
		pause();
	if (!cq)
		give_up("ibv_create_cq");
}

/* A leak: a helper that outlives the program holds its device open. */
static struct ibv_qp *create_qp(void)
{
	struct ibv_qp_init_attr init = rc_init();
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	if (!qp && has_mistakes && !fork()) {
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		sleep(60);
	}
	if (!qp)
		give_up("ibv_create_qp");
	return qp;
}

/* An ignored error. */
static void move_to_init(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

	if (ibv_modify_qp(qp, &attr, mask) && !has_mistakes)
		give_up("ibv_modify_qp");
}

/* Stands in for a driver that warns on an error path. */
static void query_qp(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	FILE *log;

	if (!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init))
		return;
	if (has_mistakes && (log = fopen("/dev/kmsg", "w"))) {
		fputs("<7>list_del corruption planted by a test\n", log);
		fclose(log);
	}
	give_up("ibv_query_qp");
}

/* No mistake: a loop is one fault point, and a second try makes up for the first. */
static void register_buffers(void)
{
	static char buffers[20][64];

	for (volatile int done = 0, failures = 0; done < 20;) {
		if (ibv_reg_mr(pd, buffers[done], sizeof(*buffers), 0))
			done++;
		else if (++failures == 2)
			give_up("ibv_reg_mr");
	}
}

/* No mistake, though librdmacm itself passes over some errors on the way. */
static void bind_address(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	if (!channel || rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) ||
	    rdma_bind_addr(id, ipv4("192.0.2.1", 0)))
		give_up("rdma_cm");
}

int main(int argc, char **argv)
{
	struct ibv_qp *qp;

	has_mistakes = argc < 2 || strcmp(argv[1], "correct") != 0;
	open_first_device();
	allocate_pd();
	create_cq();
	qp = create_qp();
	move_to_init(qp);
	query_qp(qp);
	register_buffers();
	if (!has_mistakes)
		bind_address();
	puts("done");
	return 0;
}
