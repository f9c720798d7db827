/*
 * The subject of the injection tests: "faulted DEVICE ACTION...". Each outcome is a line of the
 * output.
 */
#include "rig.h"

#include <poll.h>

static const char *device_name;

static struct ibv_context *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	for (; devices && *devices; devices++)
		if (!strcmp(ibv_get_device_name(*devices), device_name))
			return ibv_open_device(*devices);
	errno = ENODEV;
	return NULL;
}

static void open_again(void)
{
	made("open", open_device());
}

static void alloc_pd(void)
{
	made("alloc_pd", ibv_alloc_pd(ctx));
}

static void create_cqs(void)
{
	for (int entries = 1; entries <= 6; entries++)
		made("create_cq", ibv_create_cq(ctx, entries, NULL, NULL, 0));
}

static void register_many(void)
{
	static char buffer[64];

	for (int i = 0; i < 200; i++) {
		struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), 0);

		putchar(mr ? '.' : 'x');
		NEED(!mr || !ibv_dereg_mr(mr));
	}
	putchar('\n');
}

static void destroy_twice(void)
{
	struct ibv_pd *doomed = ibv_alloc_pd(ctx);

	NEED(doomed);
	if (called("dealloc_pd", ibv_dealloc_pd(doomed)))
		called("dealloc_pd", ibv_dealloc_pd(doomed));
}

static void connect_qp(void)
{
	struct ibv_qp *qp = rc_in_init(0);
	struct ibv_qp_attr attr = rtr_to_self(1, qp->qp_num);

	if (called("rtr", ibv_modify_qp(qp, &attr, RC_RTR_MASK)))
		return;
	attr = rts();
	called("rts", ibv_modify_qp(qp, &attr, RC_RTS_MASK));
}

static void query_inline(void)
{
	struct ibv_qp_init_attr init = rc_init();
	struct ibv_qp_attr attr;
	struct ibv_qp *qp;

	init.cap.max_inline_data = 64;
	qp = ibv_create_qp(pd, &init);
	if (made("create_qp", qp))
		return;
	printf("granted %u\n", init.cap.max_inline_data);
	NEED(!ibv_query_qp(qp, &attr, IBV_QP_CAP, &init));
	printf("queried %u\n", attr.cap.max_inline_data);
}

static void query_port(void)
{
	struct ibv_port_attr attr;

	if (!called("query_port", ibv_query_port(ctx, 1, &attr)))
		printf("port %s\n", ibv_port_state_str(attr.state));
}

static void print_async_events(struct ibv_context *context, const char *whose)
{
	struct pollfd ready = { .fd = context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	while (poll(&ready, 1, 0) == 1 && !ibv_get_async_event(context, &event)) {
		printf("%s: %s\n", whose, ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	}
}

/* The second context stands for every other user of the device. */
static void watch_port(void)
{
	struct ibv_context *other = open_device();
	struct ibv_port_attr attr;

	NEED(other && !ibv_query_port(ctx, 1, &attr));
	print_async_events(ctx, "own");
	print_async_events(other, "other");
}

static void watch_qp(void)
{
	struct ibv_qp *qp = connected_pair(IBV_ACCESS_REMOTE_WRITE);
	struct ibv_send_wr send = { .opcode = IBV_WR_RDMA_WRITE };
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	NEED(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	printf("state %s\n", attr.qp_state == IBV_QPS_ERR ? "ERR" : "usable");
	print_async_events(ctx, "own");
	completed(qp, &send);
	/* Long enough for a recorder to look at the QP's state. */
	sleep(1);
	called("destroy_qp", ibv_destroy_qp(qp));
}

/* One of each thing that soft-RoCE can make, change or be asked. */
static void use_everything(void)
{
	static char buffer[64];
	struct ibv_srq_init_attr srq_init = { .attr = { .max_wr = 8, .max_sge = 1 } };
	struct ibv_qp_init_attr init = rc_init();
	struct ibv_qp_attr attr = rtr_to_self(1, 0);
	union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 1, 1 } };
	struct ibv_device_attr device;
	struct ibv_srq *srq;
	struct ibv_qp *qp;

	called("query_device", ibv_query_device(ctx, &device));
	made("reg_mr", ibv_reg_mr(pd, buffer, sizeof(buffer), 0));
	made("alloc_mw", ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	made("create_ah", ibv_create_ah(pd, &attr.ah_attr));
	called("resize_cq", ibv_resize_cq(cq, 128));
	made("create_srq", ibv_create_srq(pd, &srq_init));
	NEED(srq = ibv_create_srq(pd, &srq_init));
	called("modify_srq", ibv_modify_srq(srq, &srq_init.attr, IBV_SRQ_LIMIT));
	called("query_srq", ibv_query_srq(srq, &srq_init.attr));
	init.qp_type = IBV_QPT_UD;
	made("create_qp", ibv_create_qp(pd, &init));
	NEED(qp = ibv_create_qp(pd, &init));
	called("query_qp", ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	called("attach_mcast", ibv_attach_mcast(qp, &group, 0));
}

static int expect_event(struct rdma_cm_id *id, enum rdma_cm_event_type expected)
{
	struct rdma_cm_event event = cm_next(id);

	if (event.event != expected)
		printf("%s %d\n", rdma_event_str(event.event), event.status);
	return event.event == expected;
}

static int resolve(struct rdma_cm_id *id)
{
	NEED(!rdma_resolve_addr(id, NULL, ipv4("192.0.2.1", 7471), 2000));
	if (!expect_event(id, RDMA_CM_EVENT_ADDR_RESOLVED))
		return 0;
	NEED(!rdma_resolve_route(id, 2000));
	return expect_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static void resolve_route(void)
{
	if (resolve(cm_id()))
		puts("resolved");
}

static void bind_ports(void)
{
	for (int port = 4420; port <= 4421; port++)
		called("bind", rdma_bind_addr(cm_id(), ipv4("192.0.2.1", port)) ? errno : 0);
}

static void join_group(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	NEED(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_UDP));
	NEED(!rdma_bind_addr(id, ipv4("192.0.2.1", 0)));
	NEED(!rdma_join_multicast(id, ipv4("239.1.1.2", 0), NULL));
	if (expect_event(id, RDMA_CM_EVENT_MULTICAST_JOIN))
		puts("joined");
}

static void create_cm_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = rc_init();

	init.send_cq = init.recv_cq = NULL;
	NEED(!rdma_create_qp(id, NULL, &init));
}

static void connect_to_self(void)
{
	struct rdma_cm_id *listener = cm_id(), *client = cm_id(), *server;

	NEED(!rdma_bind_addr(listener, ipv4("192.0.2.1", 7471)) && !rdma_listen(listener, 1));
	NEED(resolve(client));
	create_cm_qp(client);
	NEED(!rdma_connect(client, NULL));
	server = cm_next(listener).id;
	create_cm_qp(server);
	NEED(!rdma_accept(server, NULL));
	if (expect_event(client, RDMA_CM_EVENT_ESTABLISHED))
		puts("connected");
}

/* Says so, then waits for a line or the end of the input. */
static void pause_here(void)
{
	char line[8];

	puts("paused");
	if (!fgets(line, sizeof(line), stdin))
		clearerr(stdin);
}

/* Until the input ends or the device goes. */
static void make_load(int interval_ms)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	unsigned failures = 0;

	puts("loading");
	while (!poll(&input, 1, interval_ms)) {
		struct ibv_qp_init_attr init = rc_init();
		struct ibv_qp *qp = ibv_create_qp(pd, &init);

		if (qp ? ibv_destroy_qp(qp) : errno == EIO)
			break;
		failures += !qp;
	}
	printf("failures %u\n", failures);
}

static void heavy_load(void)
{
	make_load(5);
}

/* Under emulation, a heavy load beside an injector makes it three times as slow to start. */
static void light_load(void)
{
	make_load(100);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} actions[] = {
		{ "open", open_again },
		{ "pd", alloc_pd },
		{ "cqs", create_cqs },
		{ "mrs", register_many },
		{ "destroy", destroy_twice },
		{ "rts", connect_qp },
		{ "inline", query_inline },
		{ "port", query_port },
		{ "watch-port", watch_port },
		{ "watch-qp", watch_qp },
		{ "everything", use_everything },
		{ "route", resolve_route },
		{ "bind", bind_ports },
		{ "join", join_group },
		{ "connect", connect_to_self },
		{ "pause", pause_here },
		{ "load", heavy_load },
		{ "light-load", light_load },
	};

	setlinebuf(stdout);
	NEED(argc > 1);
	device_name = argv[1];
	NEED((ctx = open_device()) && (pd = ibv_alloc_pd(ctx)));
	NEED(cq = ibv_create_cq(ctx, 64, NULL, NULL, 0));
	for (int i = 2; i < argc; i++) {
		size_t known = 0;

		while (strcmp(argv[i], actions[known].name) != 0)
			NEED(++known < sizeof(actions) / sizeof(*actions));
		actions[known].run();
	}
	return 0;
}
