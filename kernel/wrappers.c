// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Stands in for the pointers in ib_device.ops, which ib_core reads at each call. A wrapper has its
 * operation's exact type, so a kernel that changed one stops the build instead of crashing.
 */
#include <linux/delay.h>
#include <linux/rcupdate.h>

#include "verbtrace.h"

atomic_t tasks_inside;

/* A registration's access flags, and what follows them. Kbuild defines each HAS_. */
#ifdef HAS_DMA_HANDLES
#define MR_ACCESS int, struct ib_dmah *
#else
#define MR_ACCESS int
#endif

/* Some operations' last parameter was a struct ib_udata before it became the whole bundle. */
#define USER_DATA_TYPE(member, type, ...)                                                  \
	typeof(__builtin_choose_expr(__same_type(((struct ib_device_ops *)NULL)->member,   \
						 type(*)(__VA_ARGS__, struct ib_udata *)), \
				     (struct ib_udata *)NULL, (struct uverbs_attr_bundle *)NULL))

typedef USER_DATA_TYPE(create_cq, int, struct ib_cq *,
		       const struct ib_cq_init_attr *) cq_user_data_t;
typedef typeof(((struct ib_qp_attr *)NULL)->port_num) port_number_t;

/* clang-format off */

#ifdef HAS_DMA_BUFFERS
typedef USER_DATA_TYPE(reg_user_mr_dmabuf, struct ib_mr *, struct ib_pd *, u64, u64, u64, int,
		       MR_ACCESS) dmabuf_user_data_t;
#define REG_DMABUF_MR(X) \
	X(reg_user_mr_dmabuf, reg_dmabuf_mr, struct ib_mr *, struct ib_pd *, u64, u64, u64, int, \
	  MR_ACCESS, dmabuf_user_data_t)
#else
#define REG_DMABUF_MR(X)
#endif

#ifdef HAS_REREG_IN_PLACE
typedef int rereg_result_t;
#else
typedef struct ib_mr *rereg_result_t;
#endif

#ifdef HAS_CREATE_USER_AH
#define CREATE_AH(X) \
	X(create_user_ah, create_ah, int, struct ib_ah *, struct rdma_ah_init_attr *, struct ib_udata *)
#else
#define CREATE_AH(X) \
	X(create_ah, create_ah, int, struct ib_ah *, struct rdma_ah_init_attr *, struct ib_udata *)
#endif

/* Where the driver allocates the QP it gets the PD, but an XRC target has none. */
#ifdef HAS_QP_FROM_CORE
#define CREATE_QP(X) \
	X(create_qp, create_qp, int, struct ib_qp *, struct ib_qp_init_attr *, struct ib_udata *)
#define DEVICE_OF_NEW_QP DEVICE_OF(object)
#else
#define CREATE_QP(X) \
	X(create_qp, create_qp, struct ib_qp *, struct ib_pd *, struct ib_qp_init_attr *, \
	  struct ib_udata *)
#define DEVICE_OF_NEW_QP (object ? object->device : a2->xrcd->device)
#endif

#ifdef HAS_CREATE_USER_CQ
#define CREATE_USER_CQ(X) \
	X(create_user_cq, create_cq, int, struct ib_cq *, const struct ib_cq_init_attr *, \
	  struct uverbs_attr_bundle *)
#else
#define CREATE_USER_CQ(X)
#endif

#ifdef HAS_RESIZE_USER_CQ
#define RESIZE_CQ(X) X(resize_user_cq, resize_cq, int, struct ib_cq *, unsigned int, struct ib_udata *)
#else
#define RESIZE_CQ(X) X(resize_cq, resize_cq, int, struct ib_cq *, int, struct ib_udata *)
#endif

/* X(member of ib_device_ops, verb, return type, types of the parameters...) */
#define CONTROL_OPERATIONS(X) \
	X(alloc_ucontext, get_context, int, struct ib_ucontext *, struct ib_udata *) \
	X(query_ucontext, query_context, int, struct ib_ucontext *, struct uverbs_attr_bundle *) \
	X(mmap, mmap, int, struct ib_ucontext *, struct vm_area_struct *) \
	X(query_device, query_device, int, struct ib_device *, struct ib_device_attr *, \
	  struct ib_udata *) \
	X(query_port, query_port, int, struct ib_device *, port_number_t, struct ib_port_attr *) \
	X(alloc_pd, alloc_pd, int, struct ib_pd *, struct ib_udata *) \
	X(dealloc_pd, dealloc_pd, int, struct ib_pd *, struct ib_udata *) \
	X(reg_user_mr, reg_mr, struct ib_mr *, struct ib_pd *, u64, u64, u64, MR_ACCESS, \
	  struct ib_udata *) \
	REG_DMABUF_MR(X) \
	X(reg_dm_mr, reg_dm_mr, struct ib_mr *, struct ib_pd *, struct ib_dm *, \
	  struct ib_dm_mr_attr *, struct uverbs_attr_bundle *) \
	X(rereg_user_mr, rereg_mr, rereg_result_t, struct ib_mr *, int, u64, u64, u64, int, \
	  struct ib_pd *, struct ib_udata *) \
	X(advise_mr, advise_mr, int, struct ib_pd *, enum ib_uverbs_advise_mr_advice, u32, \
	  struct ib_sge *, u32, struct uverbs_attr_bundle *) \
	X(alloc_mr, alloc_mr, struct ib_mr *, struct ib_pd *, enum ib_mr_type, u32) \
	X(dereg_mr, dereg_mr, int, struct ib_mr *, struct ib_udata *) \
	X(alloc_mw, alloc_mw, int, struct ib_mw *, struct ib_udata *) \
	X(dealloc_mw, dealloc_mw, int, struct ib_mw *) \
	X(create_cq, create_cq, int, struct ib_cq *, const struct ib_cq_init_attr *, \
	  cq_user_data_t) \
	CREATE_USER_CQ(X) \
	X(modify_cq, modify_cq, int, struct ib_cq *, u16, u16) \
	RESIZE_CQ(X) \
	X(destroy_cq, destroy_cq, int, struct ib_cq *, struct ib_udata *) \
	X(modify_qp, modify_qp, int, struct ib_qp *, struct ib_qp_attr *, int, struct ib_udata *) \
	X(query_qp, query_qp, int, struct ib_qp *, struct ib_qp_attr *, int, \
	  struct ib_qp_init_attr *) \
	X(destroy_qp, destroy_qp, int, struct ib_qp *, struct ib_udata *) \
	X(attach_mcast, attach_mcast, int, struct ib_qp *, union ib_gid *, u16) \
	X(create_flow, create_flow, struct ib_flow *, struct ib_qp *, struct ib_flow_attr *, \
	  struct ib_udata *) \
	X(create_srq, create_srq, int, struct ib_srq *, struct ib_srq_init_attr *, \
	  struct ib_udata *) \
	X(modify_srq, modify_srq, int, struct ib_srq *, struct ib_srq_attr *, \
	  enum ib_srq_attr_mask, struct ib_udata *) \
	X(query_srq, query_srq, int, struct ib_srq *, struct ib_srq_attr *) \
	X(destroy_srq, destroy_srq, int, struct ib_srq *, struct ib_udata *) \
	CREATE_AH(X) \
	X(destroy_ah, destroy_ah, int, struct ib_ah *, u32) \
	X(alloc_xrcd, open_xrcd, int, struct ib_xrcd *, struct ib_udata *) \
	X(create_wq, create_wq, struct ib_wq *, struct ib_pd *, struct ib_wq_init_attr *, \
	  struct ib_udata *) \
	X(modify_wq, modify_wq, int, struct ib_wq *, struct ib_wq_attr *, u32, struct ib_udata *) \
	X(create_rwq_ind_table, create_rwq_ind_table, int, struct ib_rwq_ind_table *, \
	  struct ib_rwq_ind_table_init_attr *, struct ib_udata *) \
	X(alloc_dm, alloc_dm, struct ib_dm *, struct ib_device *, struct ib_ucontext *, \
	  struct ib_dm_alloc_attr *, struct uverbs_attr_bundle *) \
	X(create_counters, create_counters, int, struct ib_counters *, \
	  struct uverbs_attr_bundle *) \
	X(read_counters, read_counters, int, struct ib_counters *, struct ib_counters_read_attr *, \
	  struct uverbs_attr_bundle *)

/* Wrapped only where programs post through the kernel, so that hardware's data path stays bare. */
#define DATA_OPERATIONS(X) \
	X(post_send, post_send, int, struct ib_qp *, const struct ib_send_wr *, \
	  const struct ib_send_wr **) \
	X(post_recv, post_recv, int, struct ib_qp *, const struct ib_recv_wr *, \
	  const struct ib_recv_wr **)

#define PICK_BY_COUNT(_1, _2, _3, _4, _5, _6, _7, _8, macro, ...) macro
#define MAP(f, ...) \
	PICK_BY_COUNT(__VA_ARGS__, MAP8, MAP7, MAP6, MAP5, MAP4, MAP3, MAP2, MAP1)(f, __VA_ARGS__)
#define MAP1(f, t1) f(t1, object)
#define MAP2(f, t1, t2) MAP1(f, t1), f(t2, a2)
#define MAP3(f, t1, t2, t3) MAP2(f, t1, t2), f(t3, a3)
#define MAP4(f, t1, t2, t3, t4) MAP3(f, t1, t2, t3), f(t4, a4)
#define MAP5(f, t1, t2, t3, t4, t5) MAP4(f, t1, t2, t3, t4), f(t5, a5)
#define MAP6(f, t1, t2, t3, t4, t5, t6) MAP5(f, t1, t2, t3, t4, t5), f(t6, a6)
#define MAP7(f, t1, t2, t3, t4, t5, t6, t7) MAP6(f, t1, t2, t3, t4, t5, t6), f(t7, a7)
#define MAP8(f, t1, t2, t3, t4, t5, t6, t7, t8) MAP7(f, t1, t2, t3, t4, t5, t6, t7), f(t8, a8)
#define PARAMETER(type, name) type name
#define ARGUMENT(type, name) name

/* The first parameter is the device, or an object that names it. */
#define DEVICE_OF(object) \
	_Generic(object, \
		 struct ib_device *: object, \
		 default: _Generic(object, struct ib_device *: (struct ib_pd *)NULL, \
				   default: object)->device)

/* clang-format on */

/* An operation returns an int or a pointer, and either holds an errno in the same range. */
#define DEFINE_WRAPPER_ON(its_device, member, verb, type, ...)                       \
	static type wrap_##member(MAP(PARAMETER, __VA_ARGS__))                       \
	{                                                                            \
		struct wrapped_call call = { OPERATION_##verb, its_device, object }; \
		typeof(call.device->ops.member) original;                            \
		type result;                                                         \
                                                                                     \
		atomic_inc(&tasks_inside);                                           \
		rcu_read_lock();                                                     \
		original = READ_ONCE(driver_operations(call.device)->member);        \
		rcu_read_unlock();                                                   \
		result = (type)(long)fault__before(&call);                           \
		if (!result)                                                         \
			result = original(MAP(ARGUMENT, __VA_ARGS__));               \
		if (!IS_ERR_VALUE((long)result))                                     \
			fault__after(&call);                                         \
		atomic_dec(&tasks_inside);                                           \
		return result;                                                       \
	}

#define DEFINE_WRAPPER(...) DEFINE_WRAPPER_ON(DEVICE_OF(object), __VA_ARGS__)
#define DEFINE_QP_WRAPPER(...) DEFINE_WRAPPER_ON(DEVICE_OF_NEW_QP, __VA_ARGS__)

/* A caller may have read the wrapper's address just before the device got its own back. */
static const struct ib_device_ops *driver_operations(const struct ib_device *device)
{
	return device__originals(device) ?: &device->ops;
}

CONTROL_OPERATIONS(DEFINE_WRAPPER)
CREATE_QP(DEFINE_QP_WRAPPER)
DATA_OPERATIONS(DEFINE_WRAPPER)

/* ib_core takes an operation that is not set as one that the device lacks. */
#define INSTALL(member, ...)    \
	if (device->ops.member) \
		WRITE_ONCE(device->ops.member, wrap_##member);

#define RESTORE(member, ...)                     \
	if (device->ops.member == wrap_##member) \
		WRITE_ONCE(device->ops.member, originals->member);

void wrappers__install(struct ib_device *device)
{
	CONTROL_OPERATIONS(INSTALL)
	CREATE_QP(INSTALL)
	if (device->uverbs_cmd_mask & BIT_ULL(IB_USER_VERBS_CMD_POST_SEND)) {
		DATA_OPERATIONS(INSTALL)
	}
}

void wrappers__remove(struct ib_device *device, const struct ib_device_ops *originals)
{
	CONTROL_OPERATIONS(RESTORE)
	CREATE_QP(RESTORE)
	DATA_OPERATIONS(RESTORE)
}

/* The grace periods cover the instructions before the count rises and after it falls. */
void wrappers__drain(void)
{
	synchronize_rcu_tasks();
	while (atomic_read(&tasks_inside))
		msleep(10);
	synchronize_rcu_tasks();
}
