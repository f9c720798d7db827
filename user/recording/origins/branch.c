/* The user-space half of bpf/branch.bpf.c. */
#include "recording/origins/branch.h"

#include <errno.h>

#include "branch_records.h"
#include "recording/capture/kprobes.h"
#include "recording/capture/probe_set.h"
#include "recording/host/features.h"
#include "util/each.h"
#include "util/error.h"

#include "branch.skel.h"

/* Of one call. A loop over the pages of a huge region can pass more. */
#define MAX_HITS 40000

struct branches {
	const struct arch *arch;
	struct branch_bpf *bpf;
	GPtrArray *attachments;
	GHashTable *probes; /* by the instruction pointer that their handler sees */
	GHashTable *threads; /* arrays of hits, by kernel tid */
	uint64_t dropped; /* when the last arming was done */
};

int branches__open(struct branches **out, struct capture *capture)
{
	const struct arch *arch = arch__of_host();
	struct branch_bpf *bpf = branch_bpf__open();
	struct branches *branches;
	int err;

	if (!bpf)
		return fail_errno(-errno, "cannot open the BPF program for branches");
	bpf->rodata->ip_at = arch->ip_at;
	bpf->rodata->saved_words = arch->saved_words;
	err = capture__share_maps(capture, bpf->obj);
	if (!err && branch_bpf__load(bpf))
		err = features__blame(
			fail_errno(-errno, "cannot load the BPF program for branches"));
	if (err) {
		branch_bpf__destroy(bpf);
		return err;
	}
	*out = branches = g_new0(struct branches, 1);
	branches->arch = arch;
	branches->bpf = bpf;
	branches->attachments = g_ptr_array_new_with_free_func((GDestroyNotify)kprobes__detach);
	branches->probes = g_hash_table_new(NULL, NULL);
	branches->threads = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	return 0;
}

void branches__close(struct branches *branches)
{
	if (!branches)
		return;
	g_ptr_array_unref(branches->attachments);
	g_hash_table_unref(branches->probes);
	g_hash_table_unref(branches->threads);
	branch_bpf__destroy(branches->bpf);
	g_free(branches);
}

/* Where something that @image has at @address is in the running kernel, or 0. */
static uint64_t running_address(const struct image *image, uint64_t address)
{
	const struct symbol *symbol = image__symbol_at(image, address);
	uint64_t start = symbol ? kernel__address(symbol) : 0;

	return start ? start + (address - symbol->address) : 0;
}

static int16_t saved_at(const struct branches *branches, int number)
{
	return number == REGISTER_NONE ? BRANCH_NO_REGISTER : branches->arch->saved_at[number];
}

static int set_read(struct branches *branches, const struct probe *probe, uint64_t ip)
{
	const struct image *image = probe->code->function->image;
	const struct insn_operand *memory = insn__memory_source(probe->reads);
	struct branch_read read = { running_address(image, memory->value) ?:
									    (uint64_t)memory->value,
				    saved_at(branches, memory->base),
				    saved_at(branches, memory->index), memory->scale };

	/*
	 * A table without a symbol has no known place, and its image address would read elsewhere.
	 */
	if (image__path(image) && read.displacement == (uint64_t)memory->value &&
	    (image__symbol_at(image, memory->value) ||
	     image__read(image, memory->value, &(char){ 0 }, 1)))
		return 0;
	if (bpf_map__update_elem(branches->bpf->maps.reads, &ip, sizeof(ip), &read, sizeof(read),
				 0))
		return fail_errno(-errno, "cannot set up a probe in %s",
				  probe->code->function->name);
	return 0;
}

static int attach(struct branches *branches, const GPtrArray *probes, const GArray *addresses)
{
	g_autofree bool *armed = g_new0(bool, probes->len);
	struct kprobes *kprobes;
	int err = kprobes__attach(&kprobes, branches->bpf->progs.on_instruction, KPROBE_INSTRUCTION,
				  (const uint64_t *)addresses->data, addresses->len, armed);

	if (err)
		return err;
	g_ptr_array_add(branches->attachments, kprobes);
	for (guint i = 0; i < probes->len; i++)
		((struct probe *)probes->pdata[i])->armed = armed[i];
	return 0;
}

static uint64_t count_dropped(const struct branches *branches)
{
	return branches->bpf->bss->dropped + program__skips(branches->bpf->progs.on_instruction);
}

int branches__arm(struct branches *branches, struct plan *plan, bool in_any_thread)
{
	g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(GPtrArray) fresh = g_ptr_array_new();
	GPtrArray *pending = plan__pending(plan);
	int err = 0;

	for (guint i = 0; i < pending->len && !err; i++) {
		struct probe *probe = pending->pdata[i];
		uint64_t address =
			running_address(probe->code->function->image, probe->insn->address);
		uint64_t ip = address + branches->arch->probe_skew;

		if (probe->reads)
			err = set_read(branches, probe, ip);
		if (probe->armed)
			continue;
		g_hash_table_insert(branches->probes, GSIZE_TO_POINTER(ip), probe);
		g_ptr_array_add(fresh, probe);
		g_array_append_val(addresses, address);
	}
	g_ptr_array_set_size(pending, 0);
	g_hash_table_remove_all(branches->threads);
	branches->bpf->bss->in_any_thread = in_any_thread;
	branches->dropped = count_dropped(branches);
	if (err || !fresh->len)
		return err;
	err = attach(branches, fresh, addresses);
	/* The few probes of a later round may all be at places that the kernel keeps for itself. */
	return branches->attachments->len ? 0 : err;
}

void branches__add_record(struct branches *branches, const void *data, size_t size)
{
	const struct arch *arch = branches->arch;
	const struct ring_branch *record = data;
	struct hit hit = {};
	GArray *hits;

	if (size < RING_BRANCH_SIZE(arch->saved_words) || record->header.type != RING_BRANCH)
		return;
	hit.probe = g_hash_table_lookup(branches->probes, GSIZE_TO_POINTER(record->address));
	hits = g_hash_table_lookup(branches->threads, GUINT_TO_POINTER(record->header.tid));
	if (!hits) {
		hits = g_array_new(false, false, sizeof(hit));
		g_hash_table_insert(branches->threads, GUINT_TO_POINTER(record->header.tid), hits);
	}
	if (!hit.probe || hits->len > MAX_HITS)
		return;
	hit.address = record->address - arch->probe_skew;
	for (int i = 0; i < arch->register_count; i++)
		hit.registers[i] = record->saved[arch->saved_at[i]];
	hit.flags = record->saved[arch->flags_at];
	memcpy(hit.window, record->window, sizeof(hit.window));
	hit.window_size = record->window_size;
	hit.window_offset = record->window_offset;
	g_array_append_val(hits, hit);
}

GArray *branches__take_hits(struct branches *branches, uint32_t kernel_tid)
{
	GArray *hits = NULL;

	if (!g_hash_table_steal_extended(branches->threads, GUINT_TO_POINTER(kernel_tid), NULL,
					 (void **)&hits))
		hits = g_array_new(false, false, sizeof(struct hit));
	if (hits->len > MAX_HITS || count_dropped(branches) != branches->dropped)
		g_clear_pointer(&hits, g_array_unref);
	return hits;
}

GArray *branches__take_all_hits(struct branches *branches)
{
	GArray *all = g_array_new(false, false, sizeof(struct hit));

	branches->bpf->bss->in_any_thread = false;
	for_each_value(const GArray, hits, branches->threads)
		if (all->len <= MAX_HITS)
			g_array_append_vals(all, hits->data, hits->len);
	if (all->len > MAX_HITS || count_dropped(branches) != branches->dropped)
		g_clear_pointer(&all, g_array_unref);
	return all;
}
