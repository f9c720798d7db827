/* Finds the file and offset of each library function that is to be probed. */
#include "recording/probes/library_sites.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <rdma/rdma_cma.h>
#include <string.h>
#include <unistd.h>

#include "locate/arch/arch.h"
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
#define SIZED .probe.has_sizes = true
#define VERB(text) .name = "ibv_" #text, .verb = #text
#define VARIANT(text, of) .name = "ibv_" #text, .verb = #of
#define CM(text) .name = "rdma_" #text, .verb = "rdma_" #text, DOES(OTHER)
#define CM_ON_DEVICE(text) .name = "rdma_" #text, .verb = "rdma_" #text, DOES(OBJECT)

#define REG_MR .parameters = { NULL, "addr", "length", "iova", "access" }
#define REREG_MR .parameters = { NULL, "flags", "pd", "addr", "length" }

/* These do more than call the provider. */
static const struct library_function exported[] = {
	{ VERB(open_device), MAKES(OTHER) },
	{ VARIANT(reg_mr_iova2, reg_mr), MAKES(OBJECT), REG_MR },
	{ VERB(rereg_mr), .probe.result = RESULT_CODE, .probe.subject = PROBE_ON_OBJECT, REREG_MR },
	{ VERB(reg_dmabuf_mr), MAKES(OBJECT),
	  .parameters = { NULL, "offset", "length", "iova", "fd" } },
	{ CM(create_id), .parameters[3] = "ps" },
	{ CM(bind_addr) },
	{ CM(resolve_addr), .parameters[3] = "timeout_ms" },
	{ CM(resolve_route), .parameters[1] = "timeout_ms" },
	{ .name = "rdma_create_qp_ex",
	  .verb = "create_qp",
	  DOES(OTHER),
	  ATTR(2, ibv_qp_init_attr) },
	{ CM(listen), .parameters[1] = "backlog" },
	{ CM_ON_DEVICE(connect), ATTR(2, rdma_conn_param) },
	{ CM_ON_DEVICE(accept), ATTR(2, rdma_conn_param) },
	{ CM(disconnect) },
	{ CM(join_multicast) },
	{ .name = "rdma_join_multicast_ex", .verb = "rdma_join_multicast", DOES(OTHER) },
	{ CM(leave_multicast) },
	{ CM(migrate_id) },
};

static const struct library_function error_entry = { .name = "a poll's errors",
						     .role = SITE_ERROR_ENTRY };
static const struct library_function status_str = { .name = "ibv_wc_status_str",
						    .role = SITE_STATUS_STR };

/* A function that an inline one of <infiniband/verbs.h> calls through the pointer at @slot. */
struct indirect {
	size_t slot;
	struct library_function function;
};

#define OF_CONTEXT(member) offsetof(struct verbs_context, member)
#define OF_PROVIDER(verb) OF_CONTEXT(context.ops._compat_##verb)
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

/* Where a provider lacks an operation, the pointer is to a function of libibverbs that refuses. */
static const struct indirect control_operations[] = {
	{ OF_PROVIDER(alloc_pd), { VERB(alloc_pd), MAKES(CONTEXT) } },
	{ OF_PROVIDER(reg_mr), { VERB(reg_mr), MAKES(OBJECT), REG_MR } },
	{ OF_PROVIDER(rereg_mr), { VERB(rereg_mr), DOES(OBJECT), REREG_MR } },
	{ OF_PROVIDER(create_cq),
	  { VERB(create_cq), MAKES(CONTEXT), SIZED,
	    .parameters = { NULL, "cqe", "channel", "comp_vector" } } },
	{ OF_PROVIDER(resize_cq),
	  { VERB(resize_cq), DOES(OBJECT), SIZED, .parameters[1] = "cqe" } },
	{ OF_PROVIDER(create_srq),
	  { VERB(create_srq), MAKES(OBJECT), SIZED, ATTR(2, ibv_srq_init_attr) } },
	{ OF_PROVIDER(modify_srq),
	  { VERB(modify_srq), DOES(OBJECT), ATTR(2, ibv_srq_attr),
	    .parameters[2] = "srq_attr_mask" } },
	{ OF_PROVIDER(query_srq), { VERB(query_srq), DOES(OBJECT) } },
	{ OF_PROVIDER(create_qp),
	  { VERB(create_qp), MAKES(OBJECT), SIZED, ATTR(2, ibv_qp_init_attr) } },
	{ OF_PROVIDER(modify_qp),
	  { VERB(modify_qp), DOES(QP), ATTR(2, ibv_qp_attr), .parameters[2] = "attr_mask" } },
	{ OF_PROVIDER(query_qp), { VERB(query_qp), DOES(QP), .parameters[2] = "attr_mask" } },
	{ OF_PROVIDER(create_ah), { VERB(create_ah), MAKES(OBJECT), ATTR(2, ibv_ah_attr) } },
	{ OF_PROVIDER(attach_mcast), { VERB(attach_mcast), DOES(QP), .parameters[2] = "lid" } },
	{ OF_PROVIDER(detach_mcast), { VERB(detach_mcast), DOES(QP), .parameters[2] = "lid" } },
	{ OF_CONTEXT(context.ops.alloc_mw),
	  { VERB(alloc_mw), MAKES(OBJECT), .parameters[1] = "type" } },
	{ OF_CONTEXT(create_cq_ex),
	  { VARIANT(create_cq_ex, create_cq), MAKES(CONTEXT), SIZED,
	    ATTR(2, ibv_cq_init_attr_ex) } },
	{ OF_CONTEXT(modify_cq), { VERB(modify_cq), DOES(OBJECT), ATTR(2, ibv_modify_cq_attr) } },
	{ OF_CONTEXT(create_qp_ex),
	  { VARIANT(create_qp_ex, create_qp), MAKES(CONTEXT), SIZED,
	    ATTR(2, ibv_qp_init_attr_ex) } },
	{ OF_CONTEXT(open_qp), { VERB(open_qp), MAKES(CONTEXT), ATTR(2, ibv_qp_open_attr) } },
	{ OF_CONTEXT(create_srq_ex),
	  { VARIANT(create_srq_ex, create_srq), MAKES(CONTEXT), SIZED,
	    ATTR(2, ibv_srq_init_attr_ex) } },
	{ OF_CONTEXT(open_xrcd), { VERB(open_xrcd), MAKES(CONTEXT), ATTR(2, ibv_xrcd_init_attr) } },
	{ OF_CONTEXT(create_wq),
	  { VERB(create_wq), MAKES(CONTEXT), SIZED, ATTR(2, ibv_wq_init_attr) } },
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

GPtrArray *library_sites__verbs(void)
{
	const struct indirect *const tables[] = { control_operations, post_operations };
	GPtrArray *verbs = g_ptr_array_new();

	for (size_t i = 0; i < G_N_ELEMENTS(exported); i++)
		g_ptr_array_add(verbs, (char *)exported[i].verb);
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		for (const struct indirect *at = tables[i]; at->function.name; at++)
			g_ptr_array_add(verbs, (char *)at->function.verb);
	return verbs;
}

#define LONGEST_POLL 8192
#define DECODED_AT_ONCE 256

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

/*
 * Moves @site from the start of a poll function to where that first loads the byte at @syndrome of
 * a struct. Only an error entry has a byte of its own there. The code is read from the file, since
 * the one in memory may hold another recorder's breakpoints.
 */
static bool find_error_path(struct library_site *site, size_t syndrome)
{
	g_autoptr(GArray) insns = g_array_new(false, true, sizeof(struct insn));
	const struct arch *arch = arch__of_host();
	int fd = open(site->path, O_RDONLY | O_CLOEXEC);
	uint8_t code[LONGEST_POLL];
	ssize_t length = pread(fd, code, sizeof(code), (off_t)site->offset);

	close(fd);
	for (ssize_t at = 0; arch->decode && at < length; g_array_set_size(insns, 0)) {
		arch->decode(code + at, MIN(length - at, DECODED_AT_ONCE), at, insns);
		if (!insns->len)
			break;
		for_each_element(const struct insn, insn, insns) {
			const struct insn_operand *from = &insn->effects->a;

			at = (ssize_t)insn->address + insn->size;
			if (!insn->effect_count || insn->effects->operation != OP_MOVE ||
			    from->kind != OPERAND_MEMORY || from->size != 1 ||
			    from->value != (int64_t)syndrome || from->index != REGISTER_NONE ||
			    from->base == REGISTER_NONE || from->base == arch->stack)
				continue;
			site->offset += insn->address;
			site->entry_register = arch->saved_at[from->base];
			return true;
		}
	}
	return false;
}

/* With a @syndrome, the site is the function's path for error entries. */
static void add_site(GArray *sites, const struct library_function *function, const void *address,
		     size_t syndrome)
{
	struct search search = { (uintptr_t)address,
				 { .function = syndrome ? &error_entry : function } };

	if (!address || !dl_iterate_phdr(search_library, &search) || !*search.site.path)
		return;
	if (syndrome && !find_error_path(&search.site, syndrome)) {
		static bool told;

		if (!told)
			notice("some error completions go unrecorded: %s was compiled in an unknown way (--data-path sees them)",
			       search.site.path);
		told = true;
		return;
	}
	for (guint i = 0; i < sites->len; i++) {
		const struct library_site *known = &g_array_index(sites, struct library_site, i);

		if (known->path == search.site.path && known->offset == search.site.offset)
			return;
	}
	if (sites->len < MAX_LIBRARY_PROBES)
		g_array_append_val(sites, search.site);
}

static void add_operations(GArray *sites, const struct indirect *table, const void *holder,
			   size_t syndrome)
{
	for (; holder && table->function.name; table++) {
		void *address;

		memcpy(&address, (const char *)holder + table->slot, sizeof(address));
		add_site(sites, &table->function, address, syndrome);
	}
}

/* A provider picks an extended CQ's functions by its flags. */
static void add_polls(GArray *sites, struct ibv_context *context, size_t syndrome)
{
	add_operations(sites, poll_operations, verbs_get_ctx(context), syndrome);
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
		add_operations(sites, cq_operations, cq, syndrome);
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
			add_operations(sites, qp_operations, ibv_qp_to_qp_ex(qp), 0);
			ibv_destroy_qp(qp);
		}
	}
	if (cq)
		ibv_destroy_cq(cq);
	if (pd)
		ibv_dealloc_pd(pd);
}

static void add_provider(GArray *sites, struct ibv_device *device, const struct site_choice *choice,
			 const struct driver *driver)
{
	struct ibv_context *context = ibv_open_device(device);
	struct verbs_context *operations = context ? verbs_get_ctx(context) : NULL;

	if (!context) {
		notice("cannot open %s to find its provider's functions, which go unprobed: %s",
		       ibv_get_device_name(device), g_strerror(errno));
		return;
	}
	if (choice->refusals || !driver->software)
		add_operations(sites, control_operations, operations, 0);
	if (choice->data_path || (choice->refusals && driver->software)) {
		add_operations(sites, post_operations, operations, 0);
		add_qp_operations(sites, context);
	}
	if (choice->data_path || driver->error_syndrome)
		add_polls(sites, context, choice->data_path ? 0 : driver->error_syndrome);
	ibv_close_device(context);
}

GArray *library_sites__find(const struct site_choice *choice, const struct qp_tracker *tracker)
{
	GArray *sites = g_array_new(false, false, sizeof(struct library_site));
	/* It brings libibverbs with it, and stays loaded as the providers do. */
	void *libraries = dlopen("librdmacm.so.1", RTLD_NOW);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	bool every_device = choice->refusals || choice->data_path;
	bool hardware = qp_tracker__has_hardware(tracker);
	struct ibv_device **devices;

	if (choice->status_str)
		add_site(sites, &status_str, dlsym(libraries, status_str.name), 0);
	for (size_t i = 0; i < G_N_ELEMENTS(exported); i++)
		if (choice->refusals || (hardware && g_str_has_prefix(exported[i].name, "ibv_")))
			add_site(sites, &exported[i], dlsym(libraries, exported[i].name), 0);

	devices = every_device || hardware ? ibv_get_device_list(NULL) : NULL;
	for (struct ibv_device **device = devices; device && *device; device++) {
		const struct driver *driver =
			qp_tracker__driver(tracker, ibv_get_device_name(*device));

		/* Opening a card is slow, and a host may have hundreds of its virtual functions. */
		if ((every_device || !driver->software) &&
		    (g_hash_table_add(seen, (void *)driver) || driver == &generic_driver))
			add_provider(sites, *device, choice, driver);
	}
	if (devices)
		ibv_free_device_list(devices);
	return sites;
}
