/* Makes, by hand, the calls of an rdma-core that is newer than the one that we build with. */
#include <fcntl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include "rig.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define WORD(id, value)                                               \
	{                                                             \
		.attr_id = (id), .len = 8, .data = (uintptr_t)(value) \
	}
#define HANDLE(id, value)                        \
	{                                        \
		.attr_id = (id), .data = (value) \
	}
#define OUTPUT(id, variable)                                                               \
	{                                                                                  \
		.attr_id = (id), .len = sizeof(variable), .data = (uintptr_t) & (variable) \
	}

/* The numbers are those of Linux 7's <rdma/ib_user_ioctl_cmds.h>, and not taken from verbtrace. */
static void register_memory(const void *address)
{
	uint32_t lkey, rkey;
	const struct ib_uverbs_attr attrs[] = { HANDLE(0, 0),	  HANDLE(1, pd->handle),
						WORD(3, address), WORD(4, address),
						WORD(5, 4096),	  WORD(6, IBV_ACCESS_LOCAL_WRITE),
						OUTPUT(9, lkey),  OUTPUT(10, rkey) };
	union {
		struct ib_uverbs_ioctl_hdr header;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(attrs)];
	} call = { { .length = sizeof(call),
		     .object_id = 7,
		     .method_id = 5,
		     .num_attrs = COUNT(attrs),
		     .driver_id = RDMA_DRIVER_RXE } };

	memcpy(call.room + sizeof(call.header), attrs, sizeof(attrs));
	printf("%d\n", ioctl(ctx->cmd_fd, RDMA_VERBS_IOCTL, &call) ? errno : 0);
}

/* Command 24 of <rdma/rdma_user_cm.h> queues an event, here RDMA_CM_EVENT_USER with the status 7.
 */
static void write_cm_event(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	uint32_t request[2 + 4 + 80] = { 24, sizeof(request) - 8, 0, 0, 18, 7 };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	NEED(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	/* The library does not show an id's handle, but they are given out from 0. */
	while (write(channel->fd, request, sizeof(request)) < 0)
		NEED(++request[2] < 16);
	NEED(!rdma_get_cm_event(channel, &event));
}

int main(void)
{
	ctx = ibv_open_device(*ibv_get_device_list(NULL));
	NEED(ctx && (pd = ibv_alloc_pd(ctx)));
	register_memory(
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	register_memory(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	write_cm_event();
	return 0;
}
