/*
 * Meets trouble outside its verbs, one kind for each name: a container that lacks something, a
 * fork, or registered memory that goes away. Names that start with "ok-" are healthy.
 */
#undef _GNU_SOURCE
#include "rig.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define PAGE 4096L
#define LARGE (64 * PAGE)

static int open_first(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	return !devices || !*devices || !(ctx = ibv_open_device(*devices));
}

static void cover(const char *directory, const char *options)
{
	NEED(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	NEED(!mount("none", directory, "tmpfs", 0, options));
}

static void copy_node(mode_t mode)
{
	struct stat node;

	NEED(!stat("/dev/infiniband/uverbs0", &node));
	cover("/dev/infiniband", "mode=755");
	NEED(!mknod("/dev/infiniband/uverbs0", S_IFCHR | mode, node.st_rdev));
}

static void leave_descriptors(int count)
{
	NEED(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 40, 40 }));
	while (dup(0) >= 0)
		continue;
	while (count)
		close(40 - count--);
}

static int no_config(void)
{
	cover("/etc/libibverbs.d", "");
	return open_first();
}

static int other_provider(void)
{
	FILE *config;

	cover("/etc/libibverbs.d", "");
	NEED(config = fopen("/etc/libibverbs.d/qedr.driver", "w"));
	NEED(fputs("driver qedr\n", config) >= 0 && !fclose(config));
	return !rdma_create_event_channel();
}

/* It falls back to sockets, and succeeds. */
static int no_dev(void)
{
	cover("/dev", "");
	return !open_first();
}

static int closed_directory(void)
{
	cover("/dev/infiniband", "mode=700");
	become_nobody();
	return open_first();
}

static int closed_node(void)
{
	copy_node(0600);
	become_nobody();
	return open_first();
}

static int no_cm_node(void)
{
	copy_node(0666);
	return !rdma_create_event_channel();
}

static int no_fd_to_list(void)
{
	leave_descriptors(0);
	return open_first();
}

static int no_fd_for_providers(void)
{
	leave_descriptors(1);
	return open_first();
}

static int no_fd_to_open(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	leave_descriptors(0);
	return !ibv_open_device(*devices);
}

static int only_lists(void)
{
	NEED(ibv_get_device_list(NULL));
	leave_descriptors(0);
	return 0;
}

static char *map(void *where, long bytes, int flags, int fd)
{
	char *start =
		mmap(where, bytes, PROT_READ | PROT_WRITE, flags | (where ? MAP_FIXED : 0), fd, 0);

	NEED(start != MAP_FAILED);
	return start;
}

static char *fresh(void *where, long bytes)
{
	return map(where, bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static struct ibv_mr *pin(void *start, long bytes)
{
	struct ibv_mr *mr;

	NEED(pd || (!open_first() && (pd = ibv_alloc_pd(ctx))));
	NEED(mr = ibv_reg_mr(pd, start, bytes, IBV_ACCESS_LOCAL_WRITE));
	return mr;
}

static int child_failed(void)
{
	int status;

	return wait(&status) < 0 || status;
}

static void give_up(int signal)
{
	_exit(signal);
}

static int touch_in_child(bool protect, bool grandchild)
{
	volatile char *pages = fresh(NULL, 3 * PAGE);

	NEED(!protect || !ibv_fork_init());
	pin((char *)pages + 100, PAGE);
	if (fork())
		return child_failed();
	if (grandchild && signal(SIGSEGV, give_up) != SIG_ERR && fork())
		_exit(child_failed());
	_exit(pages[grandchild ? 200 : 2 * PAGE - 1]);
}

static int child_shares_page(void)
{
	return touch_in_child(true, false);
}

static int grandchild_handles_fault(void)
{
	return touch_in_child(true, true);
}

static int unprotected_fork(void)
{
	return touch_in_child(false, false);
}

static int child_crashes_elsewhere(void)
{
	volatile char *pages = fresh(NULL, 2 * PAGE);

	NEED(!ibv_fork_init() && pin((char *)pages, PAGE) && !munmap((char *)pages + PAGE, PAGE));
	if (!fork())
		_exit(pages[PAGE]);
	return !child_failed();
}

static int channel_in_child(void)
{
	struct rdma_cm_id *id = cm_id();

	if (!fork())
		_exit(rdma_bind_addr(id, ipv4("0.0.0.0", 0)));
	return child_failed();
}

static int channel_after_setuid(void)
{
	struct rdma_cm_id *id = cm_id();

	become_nobody();
	return !!rdma_bind_addr(id, ipv4("0.0.0.0", 0));
}

static int freed(void)
{
	char *buffer = (mallopt(M_MMAP_THRESHOLD, LARGE), malloc(LARGE));
	char *old = pin(buffer, LARGE)->addr;

	free(buffer);
	return malloc(LARGE) == old;
}

static int heap_shrank(void)
{
	char *top = (pin(&pd, 1), sbrk(LARGE));

	pin(top + PAGE, PAGE);
	_exit(!brk(top) && sbrk(LARGE) == top);
}

static int moved(void)
{
	char *buffer = fresh(NULL, LARGE);

	pin(buffer, LARGE);
	NEED(mremap(buffer, LARGE, LARGE, MREMAP_MAYMOVE | MREMAP_FIXED, fresh(NULL, LARGE)) !=
	     MAP_FAILED);
	return !!fresh(buffer, LARGE);
}

static void *replace_middle(void *buffer)
{
	return fresh((char *)buffer + PAGE, PAGE);
}

/* It notices nothing, and succeeds. */
static int replaced_by_thread(void)
{
	pthread_t thread;

	NEED(!pthread_create(&thread, NULL, replace_middle, pin(fresh(NULL, LARGE), LARGE)->addr));
	return pthread_join(thread, NULL);
}

static int discards(void)
{
	return madvise(pin(fresh(NULL, LARGE), LARGE)->addr, LARGE, MADV_DONTNEED);
}

static int discarded(void)
{
	return !discards();
}

static int unmaps(void)
{
	return munmap(pin(fresh(NULL, LARGE), LARGE)->addr, LARGE);
}

static int deregisters_late(void)
{
	struct ibv_mr *mr = pin(fresh(NULL, LARGE), LARGE);

	return munmap(fresh(mr->addr, LARGE), LARGE) || ibv_dereg_mr(mr);
}

/* It cleans up in the right order, whether or not it has @noticed the wrong data. */
static int tidy(bool noticed)
{
	struct ibv_mr *mr = pin(fresh(NULL, LARGE), LARGE);
	struct ibv_send_wr nothing = { .opcode = IBV_WR_RDMA_WRITE };
	char *buffer = mr->addr;
	struct ibv_qp *qp;

	NEED((cq = ibv_create_cq(ctx, 32, NULL, NULL, 0)));
	qp = connected_pair(IBV_ACCESS_REMOTE_WRITE);
	NEED(!munmap(buffer, LARGE) && fresh(buffer, LARGE));
	NEED(noticed || !completed(qp, &nothing));
	return ibv_dereg_mr(mr) || munmap(buffer, LARGE) || noticed;
}

static int tidy_failure(void)
{
	return tidy(true);
}

static int tidy_sender(void)
{
	return tidy(false);
}

/* The queues may be mapped where the region was. */
static int sends_after_unmapping(void)
{
	NEED(!unmaps() && (cq = ibv_create_cq(ctx, 32, NULL, NULL, 0)));
	return completed(connected_pair(IBV_ACCESS_REMOTE_WRITE),
			 &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE });
}

static int registers_again(void)
{
	return !pin(fresh(pin(fresh(NULL, LARGE), LARGE)->addr, LARGE), LARGE);
}

static int maps_same_file(void)
{
	int fd = memfd_create("same", 0);

	NEED(!ftruncate(fd, LARGE));
	return !map(pin(map(NULL, LARGE, MAP_SHARED, fd), LARGE)->addr, LARGE, MAP_SHARED, fd);
}

static const struct named_case cases[] = {
	{ "no-config", no_config },
	{ "other-provider", other_provider },
	{ "no-dev", no_dev },
	{ "closed-dir", closed_directory },
	{ "closed-node", closed_node },
	{ "no-cm-node", no_cm_node },
	{ "no-fd-list", no_fd_to_list },
	{ "no-fd-provider", no_fd_for_providers },
	{ "no-fd-open", no_fd_to_open },
	{ "child-page", child_shares_page },
	{ "grandchild", grandchild_handles_fault },
	{ "cm-child", channel_in_child },
	{ "cm-setuid", channel_after_setuid },
	{ "freed", freed },
	{ "heap", heap_shrank },
	{ "moved", moved },
	{ "replaced", replaced_by_thread },
	{ "discarded", discarded },
	{ "tidy-failure", tidy_failure },
	{ "tidy-sender", tidy_sender },
	{ "ok-sends", sends_after_unmapping },
	{ "ok-lists", only_lists },
	{ "ok-fork", unprotected_fork },
	{ "ok-crash", child_crashes_elsewhere },
	{ "ok-discards", discards },
	{ "ok-unmaps", unmaps },
	{ "ok-late", deregisters_late },
	{ "ok-again", registers_again },
	{ "ok-same-file", maps_same_file },
	{ 0 },
};

/* Each case names its process after itself. */
int main(int argc, char **argv)
{
	for (const struct named_case *it = cases; it->name; it++)
		if (argc < 2)
			puts(it->name);
		else if (!strcmp(argv[1], it->name))
			return pthread_setname_np(pthread_self(), it->name) ?: it->run();
	return argc < 2 ? 0 : 2;
}
