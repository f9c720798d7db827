/*
 * Makes the calls that rdma-core 44 lacks, and ends with one real mistake. It is built and run in
 * the root of tests/long/sid-root, with the newest kernel's ids and not with verbtrace's.
 */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define WORD(id, value)                                                \
	{                                                              \
		.attr_id = UVERBS_ATTR_##id, .len = 8, .data = (value) \
	}
#define HANDLE(id, value)                                    \
	{                                                    \
		.attr_id = UVERBS_ATTR_##id, .data = (value) \
	}
#define BUFFER(id)                                                                             \
	{                                                                                      \
		.attr_id = UVERBS_ATTR_##id, .len = sizeof(buffer), .data = (uintptr_t)&buffer \
	}
#define METHOD(object, method, ...)                           \
	issue(UVERBS_OBJECT_##object, UVERBS_METHOD_##method, \
	      (struct ib_uverbs_attr[]){ __VA_ARGS__ },       \
	      sizeof((struct ib_uverbs_attr[]){ __VA_ARGS__ }))

static struct ibv_context *context;
static struct ibv_pd *pd;
static char memory[4096];

static void issue(int object, int method, const struct ib_uverbs_attr *attrs, size_t size)
{
	struct ib_uverbs_ioctl_hdr *call = calloc(1, sizeof(*call) + size);

	*call = (struct ib_uverbs_ioctl_hdr){ .length = sizeof(*call) + size,
					      .object_id = object,
					      .method_id = method,
					      .num_attrs = size / sizeof(*attrs),
					      .driver_id = RDMA_DRIVER_MLX5 };
	memcpy(call->attrs, attrs, size);
	ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, call);
	free(call);
}

/* No provider sends these to a guest's device. The kernel refuses them, but they are decoded. */
static void by_hand(void)
{
	/* The layout of struct ib_uverbs_buffer_desc. */
	const struct {
		uint32_t type, fd, flags, optional_flags;
		uint64_t addr, length;
	} buffer = { 0, 77, .addr = 0x2000, .length = 8192 };

	METHOD(CQ, CQ_CREATE, WORD(CREATE_CQ_BUFFER_VA, 0x1000),
	       WORD(CREATE_CQ_BUFFER_LENGTH, 4096), HANDLE(CREATE_CQ_BUFFER_FD, 76),
	       WORD(CREATE_CQ_BUFFER_OFFSET, 64), BUFFER(CREATE_CQ_BUF_UMEM));
	METHOD(QP, QP_CREATE, BUFFER(CREATE_QP_BUF_UMEM), BUFFER(CREATE_QP_RQ_BUF_UMEM),
	       BUFFER(CREATE_QP_SQ_BUF_UMEM));
	METHOD(SRQ, SRQ_CREATE, BUFFER(CREATE_SRQ_BUF_UMEM));
	METHOD(DEVICE, QUERY_COMP_CNTR_CAPS, HANDLE(QUERY_COMP_CNTR_CAPS_MAX_COUNTERS, 0));
	METHOD(COMP_CNTR, COMP_CNTR_CREATE, HANDLE(CREATE_COMP_CNTR_HANDLE, 0));
	METHOD(QP, QP_ATTACH_COMP_CNTR, WORD(QP_ATTACH_COMP_CNTR_OP_MASK, 2));
	METHOD(COMP_CNTR, COMP_CNTR_MODIFY, WORD(MODIFY_COMP_CNTR_VALUE, 5));
	METHOD(COMP_CNTR, COMP_CNTR_READ, WORD(READ_COMP_CNTR_ENTRY, 1));
	METHOD(COMP_CNTR, COMP_CNTR_DESTROY, HANDLE(DESTROY_COMP_CNTR_HANDLE, 9));
	METHOD(DMABUF, DMABUF_ALLOC, WORD(ALLOC_DMABUF_PGOFF, 0x30));
	METHOD(DMAH, DMAH_FREE, HANDLE(FREE_DMA_HANDLE, 9));
}

static void use_cm(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	if (!channel || rdma_create_id(channel, &id, NULL, RDMA_PS_TCP))
		exit(2);
	if (!rdma_write_cm_event(id, RDMA_CM_EVENT_USER, 7, 0xabc) &&
	    !rdma_get_cm_event(channel, &event))
		rdma_ack_cm_event(event);
	if (!rdma_resolve_addrinfo(id, "192.0.2.1", "7471",
				   &(struct rdma_addrinfo){ .ai_flags = RAI_DNS }) &&
	    !rdma_get_cm_event(channel, &event))
		rdma_ack_cm_event(event);
	/* A service is looked up through a port of InfiniBand, so the kernel refuses. */
	if (rdma_create_id(channel, &id, NULL, RDMA_PS_IB))
		exit(2);
	rdma_resolve_addrinfo(id, NULL, "0x1234", &(struct rdma_addrinfo){ .ai_flags = RAI_SA });
}

static void use_verbs(void)
{
	int files[] = { open("/dev/null", O_RDONLY), 78 };
	struct ibv_port_attr port;
	uint64_t speed;

	ibv_query_port(context, 1, &port);
	ibv_query_port_speed(context, 1, &speed);
	printf("%u %lu\n", port.active_speed_ex, speed);
	ibv_reg_mr_ex(pd, &(struct ibv_mr_init_attr){ .length = sizeof(memory),
						      .access = IBV_ACCESS_LOCAL_WRITE,
						      .comp_mask = IBV_REG_MR_MASK_ADDR,
						      .addr = memory });
	ibv_alloc_dmah(context,
		       &(struct ibv_dmah_init_attr){ IBV_DMAH_INIT_ATTR_MASK_PH, .ph = 2 });
	mlx5dv_open_device(context->device,
			   &(struct mlx5dv_context_attr){ MLX5DV_CONTEXT_FLAGS_DEVX,
							  MLX5DV_CONTEXT_ATTR_MASK_FD_ARRAY,
							  &(struct ibv_fd_arr){ files, 2 } });
}

int main(int argc, char **argv)
{
	char path[4096];

	context = ibv_open_device(*ibv_get_device_list(NULL));
	pd = context ? ibv_alloc_pd(context) : NULL;
	if (!pd)
		return 2;
	if (argc > 1 && !strcmp(argv[1], "new-calls")) {
		use_verbs();
		use_cm();
		by_hand();
		return 0;
	}
	printf("%s\n",
	       strerrorname_np(mlx5dv_get_data_direct_sysfs_path(context, path, sizeof(path))));
	return !ibv_reg_mr(pd, memory, sizeof(memory), IBV_ACCESS_REMOTE_WRITE);
}
