/* Finds the file and offset of each library function that is to be probed. */
#include "recording/probes/library_sites.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "util/error.h"
#include "util/intern.h"

G_STATIC_ASSERT(offsetof(struct ibv_qp, qp_num) == offsetof(struct user_qp, qp_num));
G_STATIC_ASSERT(offsetof(struct ibv_wc, qp_num) == offsetof(struct user_wc, qp_num));
G_STATIC_ASSERT(offsetof(struct ibv_send_wr, wr) == offsetof(struct user_send_wr, wr));
G_STATIC_ASSERT(sizeof(struct ibv_qp_attr) < PROBE_ATTR_BYTES);

#define MAKES(on) .probe.result = RESULT_POINTER, .probe.subject = PROBE_ON_##on
#define DOES(on) .probe.result = RESULT_ERRNO, .probe.subject = PROBE_ON_##on
#define ATTR(parameter, type)                                              \
	.probe.attr = (parameter), .probe.attr_size = sizeof(struct type), \
	.attr_type = "struct " #type
#define VERB(text) .name = "ibv_" #text, .verb = #text
#define VARIANT(text, of) .name = "ibv_" #text, .verb = #of
#define CM(text) .name = "rdma_" #text, .verb = "rdma_" #text, DOES(OTHER)

static const struct library_function exported[] = {
	{ VERB(open_device), MAKES(OTHER) },
	{ VERB(alloc_pd), MAKES(CONTEXT) },
	{ VARIANT(reg_mr_iova2, reg_mr), MAKES(OBJECT),
	  .parameters = { NULL, "addr", "length", "iova", "access" } },
	{ VERB(rereg_mr), .probe.result = RESULT_CODE, .probe.subject = PROBE_ON_OBJECT,
	  .parameters = { NULL, "flags", [3] = "addr", "length" } },
	{ VERB(reg_dmabuf_mr), MAKES(OBJECT), .parameters = { NULL, "offset", "length", "iova" } },
	{ VERB(create_cq), MAKES(CONTEXT), .parameters = { NULL, "cqe", [4] = "comp_vector" } },
	{ VERB(resize_cq), DOES(OBJECT), .parameters = { NULL, "cqe" } },
	{ VERB(create_srq), MAKES(OBJECT), ATTR(2, ibv_srq_init_attr) },
	{ VERB(modify_srq), DOES(OBJECT), ATTR(2, ibv_srq_attr), .parameters[2] = "srq_attr_mask" },
	{ VERB(query_srq), DOES(OBJECT) },
	{ VERB(create_qp), MAKES(OBJECT), ATTR(2, ibv_qp_init_attr) },
	{ VERB(modify_qp), DOES(QP), ATTR(2, ibv_qp_attr), .parameters[2] = "attr_mask" },
	{ VERB(query_qp), DOES(QP), .parameters[2] = "attr_mask" },
	{ VERB(create_ah), MAKES(OBJECT), ATTR(2, ibv_ah_attr) },
	{ VERB(attach_mcast), DOES(QP), .parameters[2] = "lid" },
	{ VERB(detach_mcast), DOES(QP), .parameters[2] = "lid" },
	{ CM(create_id), .parameters[3] = "ps" },
	{ CM(bind_addr) },
	{ CM(resolve_addr), .parameters[3] = "timeout_ms" },
	{ CM(resolve_route), .parameters[1] = "timeout_ms" },
	{ .name = "rdma_create_qp_ex",
	  .verb = "create_qp",
	  DOES(OTHER),
	  ATTR(2, ibv_qp_init_attr) },
	{ CM(listen), .parameters[1] = "backlog" },
	{ CM(connect), ATTR(2, rdma_conn_param) },
	{ CM(accept), ATTR(2, rdma_conn_param) },
	{ CM(disconnect) },
	{ CM(join_multicast) },
	{ .name = "rdma_join_multicast_ex", .verb = "rdma_join_multicast", DOES(OTHER) },
	{ CM(leave_multicast) },
	{ CM(migrate_id) },
};

static const struct library_function status_str = { .name = "ibv_wc_status_str",
						    .role = SITE_STATUS_STR };

/* A function that an inline one of <infiniband/verbs.h> calls through the pointer at @slot. */
struct indirect {
	size_t slot;
	struct library_function function;
};

#define OF_CONTEXT(member) offsetof(struct verbs_context, member)
#define OF_QP(member) offsetof(struct ibv_qp_ex, member)
#define OF_CQ(member) offsetof(struct ibv_cq_ex, member)
#define BUILDS(member, operation)                                   \
	{                                                           \
		OF_QP(member),                                      \
		{                                                   \
			.name = "ibv_" #member, .role = SITE_BUILD, \
			.probe.opcode = IBV_WR_##operation          \
		}                                                   \
	}

static const struct indirect control_operations[] = {
	{ OF_CONTEXT(context.ops.alloc_mw),
	  { VERB(alloc_mw), MAKES(OBJECT), .parameters[1] = "type" } },
	{ OF_CONTEXT(create_cq_ex),
	  { VARIANT(create_cq_ex, create_cq), MAKES(CONTEXT), ATTR(2, ibv_cq_init_attr_ex) } },
	{ OF_CONTEXT(modify_cq), { VERB(modify_cq), DOES(OBJECT), ATTR(2, ibv_modify_cq_attr) } },
	{ OF_CONTEXT(create_qp_ex),
	  { VARIANT(create_qp_ex, create_qp), MAKES(CONTEXT), ATTR(2, ibv_qp_init_attr_ex) } },
	{ OF_CONTEXT(open_qp), { VERB(open_qp), MAKES(CONTEXT), ATTR(2, ibv_qp_open_attr) } },
	{ OF_CONTEXT(create_srq_ex),
	  { VARIANT(create_srq_ex, create_srq), MAKES(CONTEXT), ATTR(2, ibv_srq_init_attr_ex) } },
	{ OF_CONTEXT(open_xrcd), { VERB(open_xrcd), MAKES(CONTEXT), ATTR(2, ibv_xrcd_init_attr) } },
	{ OF_CONTEXT(create_wq), { VERB(create_wq), MAKES(CONTEXT), ATTR(2, ibv_wq_init_attr) } },
	{ OF_CONTEXT(create_rwq_ind_table), { VERB(create_rwq_ind_table), MAKES(CONTEXT) } },
	{ OF_CONTEXT(ibv_create_flow), { VERB(create_flow), MAKES(QP), ATTR(2, ibv_flow_attr) } },
	{ OF_CONTEXT(alloc_dm), { VERB(alloc_dm), MAKES(CONTEXT), ATTR(2, ibv_alloc_dm_attr) } },
	{ OF_CONTEXT(create_counters), { VERB(create_counters), MAKES(CONTEXT) } },
	{ OF_CONTEXT(advise_mr), { VERB(advise_mr), DOES(OBJECT) } },
	{ OF_CONTEXT(alloc_td), { VERB(alloc_td), MAKES(CONTEXT) } },
	{ OF_CONTEXT(alloc_parent_domain), { VERB(alloc_parent_domain), MAKES(CONTEXT) } },
	{ OF_CONTEXT(alloc_null_mr), { VERB(alloc_null_mr), MAKES(OBJECT) } },
	{ OF_CONTEXT(modify_qp_rate_limit), { VERB(modify_qp_rate_limit), DOES(QP) } },
	{ 0 },
};

static const struct indirect post_operations[] = {
	{ OF_CONTEXT(context.ops.post_send),
	  { VERB(post_send), DOES(QP), .role = SITE_POST_SEND } },
	{ OF_CONTEXT(context.ops.post_recv),
	  { VERB(post_recv), DOES(QP), .role = SITE_POST_RECV } },
	{ OF_CONTEXT(context.ops.post_srq_recv), { VERB(post_srq_recv), DOES(OBJECT) } },
	{ OF_CONTEXT(context.ops.bind_mw), { VERB(bind_mw), DOES(QP) } },
	{ 0 },
};

static const struct indirect poll_operations[] = {
	{ OF_CONTEXT(context.ops.poll_cq), { .name = "ibv_poll_cq", .role = SITE_POLL } },
	{ 0 },
};

static const struct indirect cq_operations[] = {
	{ OF_CQ(start_poll), { .name = "ibv_start_poll", .role = SITE_POLL_EX } },
	{ OF_CQ(next_poll), { .name = "ibv_next_poll", .role = SITE_POLL_EX } },
	{ 0 },
};

static const struct indirect qp_operations[] = {
	{ OF_QP(wr_complete), { VARIANT(wr_complete, post_send), DOES(QP) } },
	{ OF_QP(wr_set_sge), { .name = "ibv_wr_set_sge", .role = SITE_SET_SGE } },
	BUILDS(wr_send, SEND),
	BUILDS(wr_send_imm, SEND_WITH_IMM),
	BUILDS(wr_send_inv, SEND_WITH_INV),
	BUILDS(wr_rdma_write, RDMA_WRITE),
	BUILDS(wr_rdma_write_imm, RDMA_WRITE_WITH_IMM),
	BUILDS(wr_rdma_read, RDMA_READ),
	BUILDS(wr_atomic_cmp_swp, ATOMIC_CMP_AND_SWP),
	BUILDS(wr_atomic_fetch_add, ATOMIC_FETCH_AND_ADD),
	BUILDS(wr_bind_mw, BIND_MW),
	BUILDS(wr_local_inv, LOCAL_INV),
	{ 0 },
};

struct search {
	uintptr_t address;
	struct library_site site;
};

/* Where the library keeps the address of __errno_location, among its relocated pointers, or 0. */
static uintptr_t find_errno_slot(const struct dl_phdr_info *library)
{
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		const uintptr_t *slots = (const uintptr_t *)(library->dlpi_addr + segment->p_vaddr);

		if (segment->p_type != PT_GNU_RELRO)
			continue;
		for (size_t slot = 0; slot < segment->p_memsz / sizeof(*slots); slot++)
			if (slots[slot] == (uintptr_t)__errno_location)
				return (uintptr_t)&slots[slot];
	}
	return 0;
}

static int search_library(struct dl_phdr_info *library, size_t size G_GNUC_UNUSED, void *data)
{
	struct search *search = data;

	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		uintptr_t into = search->address - (library->dlpi_addr + segment->p_vaddr);
		uintptr_t slot;

		if (segment->p_type != PT_LOAD || into >= segment->p_filesz)
			continue;
		slot = find_errno_slot(library);
		search->site.path = intern(library->dlpi_name);
		search->site.offset = segment->p_offset + into;
		search->site.errno_slot = slot ? (int64_t)(slot - search->address) : 0;
		return 1;
	}
	return 0;
}

static void add_site(GArray *sites, const struct library_function *function, const void *address)
{
	struct search search = { (uintptr_t)address, { .function = function } };

	if (!address || !dl_iterate_phdr(search_library, &search) || !*search.site.path)
		return;
	for (guint i = 0; i < sites->len; i++) {
		const struct library_site *known = &g_array_index(sites, struct library_site, i);

		if (known->path == search.site.path && known->offset == search.site.offset)
			return;
	}
	if (sites->len < MAX_LIBRARY_PROBES)
		g_array_append_val(sites, search.site);
}

static void add_operations(GArray *sites, const struct indirect *table, const void *holder)
{
	for (; holder && table->function.name; table++) {
		void *address;

		memcpy(&address, (const char *)holder + table->slot, sizeof(address));
		add_site(sites, &table->function, address);
	}
}

/* A provider picks an extended CQ's functions by its flags. */
static void add_cq_operations(GArray *sites, struct ibv_context *context)
{
	for (unsigned variant = 0; variant < 4; variant++) {
		struct ibv_cq_init_attr_ex attr = { .cqe = 1 };
		struct ibv_cq_ex *cq;

		if (variant & 1) {
			attr.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
			attr.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
		}
		if (variant & 2)
			attr.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
		cq = ibv_create_cq_ex(context, &attr);
		add_operations(sites, cq_operations, cq);
		if (cq)
			ibv_destroy_cq(ibv_cq_ex_to_cq(cq));
	}
}

/* It picks an extended QP's by its type, and may fill in only the operations that were asked. */
static void add_qp_operations(GArray *sites, struct ibv_context *context)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);

	for (size_t i = 0; pd && cq && i < G_N_ELEMENTS(types); i++) {
		for (uint64_t operation = 1; operation <= IBV_QP_EX_WITH_SEND_WITH_INV;
		     operation <<= 1) {
			struct ibv_qp_init_attr_ex attr = {
				.send_cq = cq,
				.recv_cq = cq,
				.cap = { .max_send_wr = 1, .max_send_sge = 1 },
				.qp_type = types[i],
				.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
				.pd = pd,
				.send_ops_flags = operation,
			};
			struct ibv_qp *qp = ibv_create_qp_ex(context, &attr);

			if (!qp)
				continue;
			add_operations(sites, qp_operations, ibv_qp_to_qp_ex(qp));
			ibv_destroy_qp(qp);
		}
	}
	if (cq)
		ibv_destroy_cq(cq);
	if (pd)
		ibv_dealloc_pd(pd);
}

static void add_provider(GArray *sites, struct ibv_device *device, const struct site_choice *choice,
			 bool software)
{
	struct ibv_context *context = ibv_open_device(device);
	struct verbs_context *operations = context ? verbs_get_ctx(context) : NULL;

	if (!context) {
		notice("cannot open %s to find its provider's functions, which go unprobed: %s",
		       ibv_get_device_name(device), g_strerror(errno));
		return;
	}
	if (choice->refusals)
		add_operations(sites, control_operations, operations);
	if (choice->data_path || software) {
		add_operations(sites, post_operations, operations);
		add_qp_operations(sites, context);
	}
	if (choice->data_path) {
		add_operations(sites, poll_operations, operations);
		add_cq_operations(sites, context);
	}
	ibv_close_device(context);
}

GArray *library_sites__find(const struct site_choice *choice, const struct qp_tracker *tracker)
{
	GArray *sites = g_array_new(false, false, sizeof(struct library_site));
	/* It brings libibverbs with it, and stays loaded as the providers do. */
	void *libraries = dlopen("librdmacm.so.1", RTLD_NOW);
	struct ibv_device **devices;

	if (choice->status_str)
		add_site(sites, &status_str, dlsym(libraries, status_str.name));
	for (size_t i = 0; choice->refusals && i < G_N_ELEMENTS(exported); i++)
		add_site(sites, &exported[i], dlsym(libraries, exported[i].name));
	if (!choice->refusals && !choice->data_path)
		return sites;

	devices = ibv_get_device_list(NULL);
	for (struct ibv_device **device = devices; device && *device; device++)
		add_provider(sites, *device, choice,
			     qp_tracker__driver(tracker, ibv_get_device_name(*device))->software);
	if (devices)
		ibv_free_device_list(devices);
	return sites;
}
