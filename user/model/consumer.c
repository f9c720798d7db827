/* The table of consumers' entries. None of them runs for a send, a receive or a completion. */
#include "model/consumer.h"

#include <glib.h>

#define ENTRY(module, verb, ...)                                                  \
	{                                                                         \
		{ module, { __VA_ARGS__ }, "kernel users' calls of " verb }, verb \
	}
#define CM(verb) ENTRY("rdma_cm", verb, verb)

const struct consumer_function consumer_functions[CONSUMER_ENTRY_COUNT] = {
	[CONSUMER_CM_EVENT] = { { "rdma_cm", { "cm_event_handler" }, "kernel users' CM events" },
				"rdma_get_cm_event" },
	[CONSUMER_CREATE_ID] = ENTRY("rdma_cm", "rdma_create_id", "__rdma_create_kernel_id"),
	[CONSUMER_DESTROY_ID] = CM("rdma_destroy_id"),
	[CONSUMER_BIND_ADDR] = CM("rdma_bind_addr"),
	[CONSUMER_RESOLVE_ADDR] = CM("rdma_resolve_addr"),
	[CONSUMER_RESOLVE_ROUTE] = CM("rdma_resolve_route"),
	[CONSUMER_LISTEN] = CM("rdma_listen"),
	[CONSUMER_CONNECT] =
		ENTRY("rdma_cm", "rdma_connect", "rdma_connect_locked", "rdma_connect"),
	[CONSUMER_ACCEPT] = CM("rdma_accept"),
	[CONSUMER_REJECT] = CM("rdma_reject"),
	[CONSUMER_DISCONNECT] = CM("rdma_disconnect"),
	[CONSUMER_ALLOC_PD] = ENTRY("ib_core", "alloc_pd", "__ib_alloc_pd"),
	[CONSUMER_DEALLOC_PD] = ENTRY("ib_core", "dealloc_pd", "ib_dealloc_pd_user"),
	[CONSUMER_ALLOC_CQ] = ENTRY("ib_core", "create_cq", "__ib_alloc_cq"),
	[CONSUMER_FREE_CQ] = ENTRY("ib_core", "destroy_cq", "ib_free_cq"),
	[CONSUMER_CREATE_CQ] = ENTRY("ib_core", "create_cq", "__ib_create_cq"),
	[CONSUMER_DESTROY_CQ] = ENTRY("ib_core", "destroy_cq", "ib_destroy_cq_user"),
	[CONSUMER_CREATE_QP] = ENTRY("ib_core", "create_qp", "ib_create_qp_kernel",
				     "ib_create_named_qp", "ib_create_qp"),
	[CONSUMER_MODIFY_QP] = ENTRY("ib_core", "modify_qp", "ib_modify_qp"),
	[CONSUMER_DESTROY_QP] = ENTRY("ib_core", "destroy_qp", "ib_destroy_qp_user"),
	[CONSUMER_CREATE_SRQ] = ENTRY("ib_core", "create_srq", "ib_create_srq_user"),
	[CONSUMER_DESTROY_SRQ] = ENTRY("ib_core", "destroy_srq", "ib_destroy_srq_user"),
	[CONSUMER_ALLOC_MR] = ENTRY("ib_core", "alloc_mr", "ib_alloc_mr"),
	[CONSUMER_DEREG_MR] = ENTRY("ib_core", "dereg_mr", "ib_dereg_mr_user"),
};

enum consumer_entry consumer_entry__of_verb(const char *verb)
{
	enum consumer_entry entry = 0;

	while (entry < CONSUMER_ENTRY_COUNT && !g_str_equal(consumer_functions[entry].verb, verb))
		entry++;
	return entry;
}
