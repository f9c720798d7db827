/*
 * Compares the registered ranges with the pages that processes drop and map. Every mapping is
 * dropped in the end, so a range that loses its pages a second time had come back too, as by brk().
 */
#include <infiniband/verbs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "context_records.h"
#include "model/list.h"
#include "model/lost_pages.h"
#include "recording/stacks/mappings.h"
#include "recording/watch/context.h"
#include "util/clock.h"
#include "util/json.h"
#include "verbs/wire.h"
#include "wait_records.h"

/* Ranges of about one length are kept together, so a search need look back only that far. */
struct range {
	uint32_t pid;
	unsigned order; /* its length is below 1 << @order */
	uint64_t start, end;
	uintptr_t serial;
};

struct ranges {
	GTree *tree;
	uint64_t orders; /* a bit for each that was ever used */
};

struct region {
	struct range range; /* its pages, and later the first of them that were dropped */
	struct ranges *in; /* or NULL, once there is no more to say of it */
	uint32_t file, handle;
	uint64_t time_ns, shared;
	struct lost_pages lost;
};

struct region_watch {
	struct instrument instrument;
	struct capture *capture;
	GHashTable *files; /* number -> handle -> struct region */
	struct ranges whole, dropped, stale; /* the stages through which a region may pass */
	struct ring_pages mapping; /* the latest that was made */
	uint32_t last_child;
};

static int compare(const void *first, const void *second)
{
	const struct range *a = first, *b = second;

#define BY(member) ((a->member > b->member) - (a->member < b->member))
	return BY(pid) ?: BY(order) ?: BY(start) ?: BY(serial);
}

/* Moves @region to @ranges, which may be NULL, with this range. */
static void place(struct region *region, struct ranges *ranges, uint64_t start, uint64_t end)
{
	if (region->in)
		g_tree_remove(region->in->tree, region);
	region->in = ranges;
	if (!ranges)
		return;
	region->range = (struct range){ region->lost.owner, MIN(g_bit_storage(end - start), 63),
					start, end, (uintptr_t)region };
	ranges->orders |= 1ULL << region->range.order;
	g_tree_insert(ranges->tree, region, region);
}

static void free_region(void *region)
{
	place(region, NULL, 0, 0);
	g_free(region);
}

/* The regions of @pid that overlap the range, or NULL for none. The caller unrefs the array. */
static GPtrArray *find(const struct ranges *ranges, uint32_t pid, uint64_t start, uint64_t end)
{
	GPtrArray *found = NULL;

	for (uint64_t orders = ranges->orders; orders; orders &= orders - 1) {
		unsigned order = (unsigned)__builtin_ctzll(orders);
		struct range from = { pid, order, start - MIN(start, 1ULL << order) };
		struct range to = { pid, order, end };

		for (GTreeNode *node = g_tree_lower_bound(ranges->tree, &from);
		     node && compare(g_tree_node_key(node), &to) < 0; node = g_tree_node_next(node))
			if (((struct range *)g_tree_node_key(node))->end > start)
				g_ptr_array_add(found = found ?: g_ptr_array_new(),
						g_tree_node_value(node));
	}
	return found;
}

static void store(struct region_watch *watch, const struct region *region,
		  const struct lost_pages *lost, uint32_t pid, uint64_t when)
{
	json_t *event = lost_pages__write(lost);

	json_object_update_new(event,
			       json_pack("{sI ss sI sI ss*}", "pid", (json_int_t)pid, "object_kind",
					 "mr", "file", (json_int_t)region->file, "handle",
					 (json_int_t)region->handle, "device",
					 capture__file_device(watch->capture, region->file)));
	capture__add_event(watch->capture, when, event);
}

/* UCX, libfabric and Open MPI. */
static bool has_cache(struct region_watch *watch, uint32_t pid)
{
	static const char *const libraries[] = { "libucm", "libfabric", "libopen-pal" };

	for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++)
		if (mappings__has_file(capture__mappings(watch->capture), pid, false,
				       libraries[i]) == MAPPED)
			return true;
	return false;
}

/* Stores @region, which may be NULL, if it is stale and nothing more can change that. */
static void settle(struct region_watch *watch, struct region *region, uint64_t when)
{
	if (!region || region->in != &watch->stale)
		return;
	region->lost.has_cache = has_cache(watch, region->lost.owner);
	store(watch, region, &region->lost, region->lost.owner, when);
	place(region, NULL, 0, 0);
}

static void settle_process(struct region_watch *watch, uint32_t pid, uint64_t when, bool then_sent)
{
	g_autoptr(GPtrArray) stale = find(&watch->stale, pid, 0, UINT64_MAX);

	for_each_pointer(struct region, region, stale) {
		region->lost.then_sent = then_sent;
		region->lost.abandoned = !then_sent;
		settle(watch, region, when);
	}
}

static void forget(const struct ranges *ranges, uint32_t pid, uint64_t start, uint64_t end)
{
	g_autoptr(GPtrArray) found = find(ranges, pid, start, end);

	for_each_pointer(struct region, region, found)
		place(region, NULL, 0, 0);
}

static void add_region(struct region_watch *watch, const struct wire_call *call, uint32_t handle,
		       uint64_t time_ns)
{
	const struct raw_call *raw = call->raw;
	uint64_t address = wire_call__number(call, DIRECTION_IN, "addr"), page = getpagesize();
	uint64_t length = wire_call__number(call, DIRECTION_IN, "length");
	uint64_t start = address & -page, end = (address + length + page - 1) & -page;
	GHashTable *regions = g_hash_table_lookup(watch->files, GUINT_TO_POINTER(raw->file));
	struct region *region;

	/* With on-demand paging the device follows the mapping. */
	if (!length || wire_call__number(call, DIRECTION_IN, "access") & IBV_ACCESS_ON_DEMAND)
		return;
	/* A program that registers the range again knows that it has changed. */
	forget(&watch->dropped, raw->pid, start, end);
	forget(&watch->stale, raw->pid, start, end);
	if (!regions) {
		regions = g_hash_table_new_full(NULL, NULL, NULL, free_region);
		g_hash_table_insert(watch->files, GUINT_TO_POINTER(raw->file), regions);
	}
	region = g_new(struct region, 1);
	*region = (struct region){
		.file = raw->file,
		.handle = handle,
		.time_ns = time_ns,
		.lost = { .address = address, .length = length, .owner = raw->pid }
	};
	g_hash_table_insert(regions, GUINT_TO_POINTER(handle), region);
	place(region, &watch->whole, start, end);
}

static void on_call(struct instrument *instrument, struct record *record,
		    uint32_t kernel_tid G_GNUC_UNUSED)
{
	struct region_watch *watch = (struct region_watch *)instrument;
	uint64_t when = capture__start_time(watch->capture) + record->time_ns;
	struct wire_call call = { &record->call };
	void *file = GUINT_TO_POINTER(record->call.file), *handle;
	GHashTable *regions = g_hash_table_lookup(watch->files, file);
	bool moves;

	if (record->call.route == ROUTE_CLOSE && regions) {
		for_each_value(struct region, region, regions) {
			region->lost.abandoned = true;
			settle(watch, region, when);
		}
		g_hash_table_remove(watch->files, file);
		return;
	}
	call.verb = record->call.err ? NULL : wire__identify(call.raw, &call.form);
	if (!call.verb || !call.verb->args)
		return;
	if (verb__creates(call.verb) == OBJECT_MR && g_str_equal(call.verb->name, "reg_mr"))
		add_region(watch, &call, wire_call__number(&call, DIRECTION_OUT, "mr"),
			   record->time_ns);
	if (call.verb->args->object != OBJECT_MR || !regions)
		return;
	handle = GUINT_TO_POINTER(wire_call__number(&call, DIRECTION_IN, "mr"));
	moves = wire_call__number(&call, DIRECTION_IN, "flags") & IBV_REREG_MR_CHANGE_TRANSLATION;
	if (call.verb->flags & VERB_DESTROYS) {
		settle(watch, g_hash_table_lookup(regions, handle), when);
		g_hash_table_remove(regions, handle);
	} else if (moves && g_hash_table_remove(regions, handle)) {
		add_region(watch, &call, GPOINTER_TO_UINT(handle), record->time_ns);
	}
}

static bool can_skip(const struct verb *verb)
{
	return verb__creates(verb) != OBJECT_MR && (!verb->args || verb->args->object != OBJECT_MR);
}

static const char *system_call_name(unsigned number)
{
	switch (number) {
	case SYS_munmap:
		return "munmap()";
	case SYS_mmap:
		return "mmap(MAP_FIXED)";
	case SYS_mremap:
		return "mremap()";
	case SYS_brk:
		return "brk()";
	case SYS_madvise:
		return "madvise()";
	case SYS_shmdt:
		return "shmdt()";
	default:
		return NULL;
	}
}

static void note_dropped(struct region_watch *watch, const struct ring_pages *pages)
{
	g_autoptr(GPtrArray) found = find(&watch->whole, pages->pid, pages->start, pages->end);
	bool discards = pages->system_call == SYS_madvise;

	/* Shared memory keeps its pages. */
	for_each_pointer(struct region, region, discards && pages->shared ? NULL : found) {
		struct lost_pages *lost = &region->lost;

		lost->loss = discards ? LOSS_DISCARDED : LOSS_UNMAPPED;
		lost->by = system_call_name(pages->system_call);
		lost->start = MAX(pages->start, lost->address);
		lost->end = MIN(pages->end, lost->address + lost->length);
		region->shared = pages->shared;
		place(region, discards ? &watch->stale : &watch->dropped, lost->start, lost->end);
	}
}

static void note_mapped(struct region_watch *watch, const struct ring_pages *pages)
{
	g_autoptr(GPtrArray) found = find(&watch->dropped, pages->pid, pages->start, pages->end);

	for_each_pointer(struct region, region, pages->is_memory ? found : NULL)
		if (!pages->shared || pages->shared != region->shared)
			place(region, &watch->stale, region->lost.start, region->lost.end);
}

static void take_pages(struct region_watch *watch, const struct ring_pages *pages)
{
	const struct ring_pages *mapping = &watch->mapping;

	if (pages->change == PAGES_THEN_SENT) {
		settle_process(watch, pages->pid, pages->header.time, true);
	} else if (pages->change == PAGES_MAPPED) {
		watch->mapping = *pages;
		note_mapped(watch, pages);
	} else if (pages->system_call != SYS_mmap || pages->change == PAGES_EXITED) {
		note_mapped(watch, pages);
		if (pages->change == PAGES_DROPPED)
			note_dropped(watch, pages);
	} else {
		/* An mmap() on top is seen to begin before it drops what was there. */
		note_dropped(watch, pages);
		if (mapping->header.tid == pages->header.tid)
			note_mapped(watch, mapping);
	}
}

static void take_fault(struct region_watch *watch, const struct ring_child_fault *fault)
{
	struct mappings *mappings = capture__mappings(watch->capture);
	uint64_t forked;
	uint32_t owner;

	for (int depth = 0; fault->pid != watch->last_child &&
			    mappings__ancestor(mappings, fault->pid, depth, &owner, &forked);
	     depth++) {
		g_autoptr(GPtrArray) found =
			find(&watch->whole, owner, fault->address, fault->address + 1);

		for_each_pointer(const struct region, region, found) {
			struct lost_pages lost = region->lost;

			if (region->time_ns > capture__time(watch->capture, forked))
				continue;
			lost.loss = LOSS_IN_CHILD;
			lost.start = fault->address;
			lost.end = fault->address + 1;
			store(watch, region, &lost, fault->pid, fault->header.time);
			watch->last_child = fault->pid;
			return;
		}
	}
}

static void on_record(struct instrument *instrument, const void *record, size_t size G_GNUC_UNUSED)
{
	struct region_watch *watch = (struct region_watch *)instrument;
	const struct ring_header *header = record;
	const struct ring_end *end = record;

	if (header->type == RING_PAGES)
		take_pages(watch, record);
	else if (header->type == RING_CHILD_FAULT)
		take_fault(watch, record);
	else if (header->type == RING_END && end->stage == END_DONE)
		settle_process(watch, end->pid, header->time, false);
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct region_watch *watch = (struct region_watch *)instrument;

	watch->capture = capture;
	watch->files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	watch->whole.tree = g_tree_new(compare);
	watch->dropped.tree = g_tree_new(compare);
	watch->stale.tree = g_tree_new(compare);
	return 0;
}

static void disarm(struct instrument *instrument)
{
	struct region_watch *watch = (struct region_watch *)instrument;

	while (g_tree_nnodes(watch->stale.tree))
		settle(watch, g_tree_node_value(g_tree_node_first(watch->stale.tree)),
		       clock__now());
	g_hash_table_unref(watch->files);
	g_tree_unref(watch->stale.tree);
	g_tree_unref(watch->whole.tree);
	g_tree_unref(watch->dropped.tree);
}

struct instrument *region_watch__new(void)
{
	struct region_watch watch = { { .arm = arm,
					.on_record = on_record,
					.on_call = on_call,
					.can_skip = can_skip,
					.disarm = disarm } };

	return g_memdup2(&watch, sizeof(watch));
}
