/* Programs for `trace` to watch, one per name. */
#include "rig.h"

#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define ROUNDS 300

static char buffer[4096];

static void replace_qps(void)
{
	for (int i = 0; i < ROUNDS; i++)
		NEED(!ibv_destroy_qp(rc_in_init(0)));
}

/* Quick successes of each sort, and failures on the objects that were made among them. */
static int busy(void)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), 0);
	struct ibv_sge sge = { (uintptr_t)buffer, 64, mr->lkey };
	struct ibv_qp_attr attr = rts();
	struct ibv_port_attr port;

	for (int i = 0; i < ROUNDS; i++)
		NEED(!ibv_query_port(ctx, 1, &port));
	replace_qps();
	completed(connected_pair(0), &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
							    .num_sge = 1,
							    .sg_list = &sge });
	replace_qps();
	called("modify_qp", ibv_modify_qp(rc_in_init(0), &attr, RC_RTS_MASK));
	return made("alloc_mw", ibv_alloc_mw(pd, 3));
}

static void *await_event(void *id)
{
	cm_next(id);
	return NULL;
}

/* Each line of input makes a new thread wait in the kernel. The end of the input ends them all. */
static int blocks(void)
{
	struct rdma_cm_id *id = cm_id();
	pthread_t thread;

	printf("%d\n", getpid());
	fflush(stdout);
	while (fgets(buffer, sizeof(buffer), stdin))
		NEED(!pthread_create(&thread, NULL, await_event, id));
	return 0;
}

static void *supply_late(void *faults)
{
	sleep(3);
	close(*(int *)faults);
	return NULL;
}

/* Among many registrations, one of 8,192 bytes waits for its pages. */
static int slow(void)
{
	void *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { (uintptr_t)pages, 8192 }, UFFDIO_REGISTER_MODE_MISSING };
	int faults = (int)syscall(SYS_userfaultfd, 0);
	pthread_t thread;

	NEED(!ioctl(faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API }));
	NEED(!ioctl(faults, UFFDIO_REGISTER, &range));
	for (int i = 0; i < ROUNDS; i++)
		NEED(!ibv_dereg_mr(ibv_reg_mr(pd, buffer, sizeof(buffer), 0)));
	NEED(!pthread_create(&thread, NULL, supply_late, &faults));
	return made("reg_mr", ibv_reg_mr(pd, pages, 8192, IBV_ACCESS_LOCAL_WRITE));
}

static const struct named_case cases[] = {
	{ "busy", busy },
	{ "blocks", blocks },
	{ "slow", slow },
	{ 0 },
};

int main(int argc, char **argv)
{
	return run_named(cases, argc, argv);
}
