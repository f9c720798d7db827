/* Makes the calls, odd and malformed ones among them, that the tests of the capture look for. */
#undef _GNU_SOURCE
#include "rig.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SECRET "TOPSECRET"
#define CROWD 300
#define THREADS 8
#define PAGE 4096

static char **operands;

static void fill_with_secrets(void *buffer, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((char *)buffer)[i] = SECRET[i % strlen(SECRET)];
}

static int method(uint16_t object, uint16_t id, const struct ib_uverbs_attr *attrs, uint16_t count,
		  uint16_t claimed)
{
	uint64_t words[32] = { 0 };
	struct ib_uverbs_ioctl_hdr *header = (void *)words;

	header->length = sizeof(*header) + count * sizeof(*attrs);
	header->object_id = object;
	header->method_id = id;
	header->num_attrs = claimed;
	header->driver_id = RDMA_DRIVER_RXE;
	memcpy(header->attrs, attrs, count * sizeof(*attrs));
	return ioctl(ctx->cmd_fd, RDMA_VERBS_IOCTL, header);
}

static struct ib_uverbs_attr pointer_attr(uint16_t id, const void *data, uint16_t size)
{
	return (struct ib_uverbs_attr){ .attr_id = id, .len = size, .data = (uintptr_t)data };
}

/* A vendor's method, an unknown one, and an output buffer that is larger than the answer. */
static int private_methods(void)
{
	char bytes[200];
	struct ib_uverbs_attr attrs[] = { pointer_attr(0x1000, bytes, 100),
					  pointer_attr(1, bytes, 200) };

	fill_with_secrets(bytes, sizeof(bytes));
	NEED(method(0x1001, 0x1002, attrs, 2, 2) && method(200, 7, attrs, 2, 2));
	attrs[0] = (struct ib_uverbs_attr){ .attr_id = UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE,
					    .len = 8,
					    .data = sizeof(struct ib_uverbs_gid_entry) };
	attrs[1] = pointer_attr(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, bytes,
				6 * sizeof(struct ib_uverbs_gid_entry));
	method(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, attrs, 2, 2);
	return 0;
}

static struct rdma_cm_id *dial(int port, struct rdma_conn_param *param)
{
	struct rdma_cm_id *id = cm_id();

	NEED(!rdma_resolve_addr(id, NULL, ipv4("192.0.2.1", port), 5000));
	NEED(cm_next(id).event == RDMA_CM_EVENT_ADDR_RESOLVED && !rdma_resolve_route(id, 5000));
	NEED(cm_next(id).event == RDMA_CM_EVENT_ROUTE_RESOLVED && !rdma_connect(id, param));
	return id;
}

/* Private data goes out with a request, an acceptance and a rejection, and comes back in events. */
static int private_data(void)
{
	struct rdma_cm_id *listener = cm_id(), *client;
	char bytes[48];
	struct rdma_conn_param param = { .private_data = bytes,
					 .private_data_len = sizeof(bytes),
					 .retry_count = 5,
					 .qp_num = 77 };

	fill_with_secrets(bytes, sizeof(bytes));
	alarm(15);
	NEED(!rdma_bind_addr(listener, ipv4("192.0.2.1", 4421)) && !rdma_listen(listener, 2));
	client = dial(4421, &param);
	NEED(!rdma_reject(cm_next(listener).id, bytes, sizeof(bytes)));
	NEED(cm_next(client).event == RDMA_CM_EVENT_REJECTED);
	param.qp_num++;
	client = dial(4421, &param);
	NEED(!rdma_accept(cm_next(listener).id, &param));
	NEED(cm_next(client).event == RDMA_CM_EVENT_CONNECT_RESPONSE);
	return 0;
}

/* Nine requests that the kernel refuses. */
static int malformed(void)
{
	struct ib_uverbs_attr wild = pointer_attr(UVERBS_ATTR_CORE_IN, (void *)8, UINT16_MAX);
	int cm = open("/dev/infiniband/rdma_cm", O_RDWR);
	static uint8_t ones[8 * PAGE];

	memset(ones, 0xff, sizeof(ones));
	NEED(cm >= 0 && ioctl(ctx->cmd_fd, RDMA_VERBS_IOCTL, NULL));
	NEED(ioctl(ctx->cmd_fd, RDMA_VERBS_IOCTL, ones));
	NEED(method(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, &wild, 1, 1));
	NEED(method(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, &wild, 1, UINT16_MAX));
	NEED(write(ctx->cmd_fd, ones, 3) < 0 && write(ctx->cmd_fd, ones, sizeof(ones)) < 0);
	NEED(write(cm, ones, 3) < 0 && write(cm, ones, 8) < 0 && write(cm, ones, sizeof(ones)) < 0);
	return 0;
}

static int bad_mmap(void)
{
	return mmap(NULL, PAGE, PROT_READ, MAP_SHARED, ctx->cmd_fd, 0x7000000) != MAP_FAILED;
}

static int mr_hole(void)
{
	char *map =
		mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	NEED(!munmap(map + PAGE, PAGE));
	return !!ibv_reg_mr(pd, map, 3 * PAGE, IBV_ACCESS_LOCAL_WRITE);
}

static int crash(void)
{
	NEED(!ibv_alloc_mw(pd, 3));
	return raise(SIGSEGV);
}

static void *fail_on_input(void *unused)
{
	char byte;

	puts("ready");
	fflush(stdout);
	NEED(read(STDIN_FILENO, &byte, 1) == 1 && !ibv_alloc_mw(pd, 3));
	return unused;
}

/* Has its device open and a second thread running before a recorder attaches. */
static int waiter(void)
{
	pthread_t thread;

	NEED(!pthread_create(&thread, NULL, fail_on_input, NULL));
	return pthread_join(thread, NULL);
}

static void *churn(void *unused)
{
	for (long round = strtol(operands[0], NULL, 10); round > 0; round--) {
		struct ibv_qp *qp = rc_in_init(0);
		struct ibv_qp_init_attr init;
		struct ibv_qp_attr attr;

		NEED(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) && !ibv_destroy_qp(qp));
	}
	return unused;
}

/* threads ROUNDS: each thread makes four calls a round. A failure follows them. */
static int threads(void)
{
	pthread_t ids[THREADS];

	for (int i = 0; i < THREADS; i++)
		NEED(!pthread_create(&ids[i], NULL, churn, NULL));
	for (int i = 0; i < THREADS; i++)
		pthread_join(ids[i], NULL);
	return !!ibv_alloc_mw(pd, 3);
}

static void *query_twice(void *barrier)
{
	for (int i = 0; i < 2; i++) {
		NEED(!ibv_query_port(ctx, 1, &(struct ibv_port_attr){ 0 }));
		pthread_barrier_wait(barrier);
	}
	return NULL;
}

/* Two crowds of threads, one after the other. Each has more than the BPF programs have seats. */
static int crowds(void)
{
	pthread_t ids[CROWD];
	pthread_barrier_t barrier;

	pthread_barrier_init(&barrier, NULL, CROWD);
	for (int crowd = 0; crowd < 2; crowd++) {
		for (int i = 0; i < CROWD; i++)
			NEED(!pthread_create(&ids[i], NULL, query_twice, &barrier));
		for (int i = 0; i < CROWD; i++)
			pthread_join(ids[i], NULL);
	}
	return 0;
}

/* Six processes fork 50 children each, which make one call. On two CPUs, forks are preempted. */
static int forks(void)
{
	for (int parent = 0; parent < 6; parent++) {
		if (fork())
			continue;
		for (int child = 0; child < 50; child++) {
			if (!fork())
				_exit(ibv_query_port(ctx, 1, &(struct ibv_port_attr){ 0 }));
			wait(NULL);
		}
		_exit(0);
	}
	while (wait(NULL) > 0)
		continue;
	return 0;
}

/* Overfills the ring while the recorder, its parent, is stopped, and then fails. */
static int flood(void)
{
	struct ibv_port_attr port;

	NEED(!kill(getppid(), SIGSTOP));
	for (long i = strtol(operands[0], NULL, 10); i > 0; i--)
		NEED(!ibv_query_device(ctx, &(struct ibv_device_attr){ 0 }));
	NEED(!ibv_create_cq(ctx, 1 << 24, NULL, NULL, 0) && ibv_create_cq(ctx, 1, NULL, NULL, 0));
	NEED(ibv_query_port(ctx, 9, &port));
	return kill(getppid(), SIGCONT);
}

/* With every verbs ioctl refused, as on an old kernel, libibverbs falls back to write(). */
static int run_without_ioctl(char **command)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RDMA_VERBS_IOCTL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(filter[0]), filter };

	NEED(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
	return execvp(command[0], command);
}

static const struct named_case cases[] = {
	{ "private-methods", private_methods },
	{ "private-data", private_data },
	{ "malformed", malformed },
	{ "bad-mmap", bad_mmap },
	{ "mr-hole", mr_hole },
	{ "crash", crash },
	{ "waiter", waiter },
	{ "threads", threads },
	{ "crowds", crowds },
	{ "forks", forks },
	{ "flood", flood },
	{ 0 },
};

int main(int argc, char **argv)
{
	operands = argv + 2;
	if (argc > 2 && !strcmp(argv[1], "without-ioctl"))
		return run_without_ioctl(operands);
	return run_named(cases, argc, argv);
}
