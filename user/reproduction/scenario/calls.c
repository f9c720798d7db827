/* The verbs that a scenario may call. Each has an action in replay/act_*.c. */
#include <string.h>

#include "reproduction/scenario/step.h"
#include "verbs/table.h"

/* These take the fields that the table of verbs gives them. */
static const char names[] =
	" open_device query_device query_port query_gid get_async_event alloc_pd dealloc_pd "
	"reg_mr rereg_mr dereg_mr alloc_mw bind_mw dealloc_mw alloc_dm free_dm "
	"create_comp_channel destroy_comp_channel create_cq resize_cq modify_cq req_notify_cq "
	"destroy_cq create_srq modify_srq query_srq destroy_srq open_xrcd close_xrcd open_qp "
	"create_qp modify_qp query_qp destroy_qp create_ah destroy_ah attach_mcast detach_mcast "
	"post_send post_recv post_srq_recv poll_cq rdma_create_id rdma_destroy_id "
	"rdma_bind_addr rdma_resolve_addr rdma_resolve_route rdma_listen rdma_connect "
	"rdma_accept rdma_reject rdma_disconnect rdma_init_qp_attr rdma_set_option rdma_notify "
	"rdma_join_multicast rdma_leave_multicast ";

/* Here the library's function does not take what the kernel's command does. */
static const struct verb signatures[] = {
	{ .name = "query_gid_table",
	  .flags = VERB_QUERY,
	  .args = FIELDS({ NUMBER("max_entries") }, { NUMBER("flags") }),
	  .reply = FIELDS({ NUMBER("num_entries") }) },
	{ .name = "rdma_get_cm_event",
	  .flags = VERB_CM,
	  .args = FIELDS({ OBJECT("id", CM_ID) }, { OBJECT("qp", QP) }),
	  .reply = FIELDS({ ENUM("event", cm_event_types), MEMBER(rdma_cm_event, event) },
			  { SIGNED("status"), MEMBER(rdma_cm_event, status) }),
	  .attr_type = "struct rdma_cm_event" },
	/* The kernel sees it as an rdma_accept on the side that connected. */
	{ .name = "rdma_establish", .flags = VERB_CM, .args = FIELDS({ OBJECT("id", CM_ID) }) },
};

const struct verb *scenario_call__named(const char *name)
{
	const struct verb *verb;
	g_autofree char *word = NULL;

	for (verb = signatures; verb < signatures + G_N_ELEMENTS(signatures); verb++)
		if (!strcmp(verb->name, name))
			return verb;
	word = g_strconcat(" ", name, " ", NULL);
	return strstr(names, word) ? verb__named(name) : NULL;
}
