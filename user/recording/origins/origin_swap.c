/*
 * A multi-kprobe cannot lose one function, so a swap attaches a new one to all the others. The new
 * probes come first and the old ones go last, so that no error passes unseen in between.
 */
#include "recording/origins/origin_swap.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "locate/origin/origin_exits.h"
#include "model/list.h"
#include "recording/capture/kprobes.h"
#include "recording/host/ftrace_fs.h"
#include "util/clock.h"
#include "util/error.h"
#include "wait_records.h"

#include "origin.skel.h"

/* Each swap costs as much as thousands of verbs, so it takes along what would soon be hot too. */
#define WARM_SAMPLES 8

/* How long the old probes stay for the calls that began under them. An ARP request takes 3 s. */
#define LONGEST_WAIT (10 * NS_PER_S)
#define WAIT_STEP_US 20000

struct exit_probe {
	uint64_t address;
	uint64_t replaces; /* the function whose return probe it does */
	struct exit_place place;
};

/* Calls that began before the first time and ended after the second were cut off. */
struct gap {
	uint64_t attached, detached;
};

struct origin_swap {
	struct origin_bpf *skeleton;
	struct hooks *hooks; /* NULL if it cannot list threads */
	GThread *thread;
	_Atomic bool busy, hurry;

	/* An EXIT_IMPLIED, and since when the exits that go with it have been armed. */
	uint64_t implied, implied_function;
	_Atomic uint64_t implied_since;

	GMutex lock;
	GArray *gaps;

	/* These are the thread's while there is one. */
	GPtrArray *links;
	GPtrArray *kprobes;
	GArray *exits; /* struct exit_probe, to be armed */
	struct kprobes *defined; /* for those, or NULL */
	GHashTable *returns; /* the addresses of the functions that need a return probe */
};

static GPtrArray *new_links(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)(void *)bpf_link__destroy);
}

struct origin_swap *origin_swap__new(void)
{
	struct origin_swap *swap = g_new0(struct origin_swap, 1);

	swap->gaps = g_array_new(false, false, sizeof(struct gap));
	swap->links = new_links();
	swap->kprobes = g_ptr_array_new();
	swap->exits = g_array_new(false, false, sizeof(struct exit_probe));
	swap->returns = g_hash_table_new(NULL, NULL);
	return swap;
}

/* One address that the kernel refuses fails them all, so halves are tried until it is alone. */
static int attach_bisecting(const struct origin_swap *swap, GPtrArray *links,
			    const uint64_t *addresses, size_t count, bool *armed)
{
	LIBBPF_OPTS(bpf_kprobe_multi_opts, options, .addrs = (const unsigned long *)addresses,
		    .cnt = count, .retprobe = true);
	struct bpf_link *link = bpf_program__attach_kprobe_multi_opts(
		swap->skeleton->progs.on_multi_return, NULL, &options);
	int err = link ? 0 : -errno, other;
	size_t half = count / 2;

	if (link)
		g_ptr_array_add(links, link);
	memset(armed, !err, count * sizeof(*armed));
	if ((err != -EINVAL && err != -ENOENT) || !half)
		return err ? fail_errno(err, "cannot attach multi-kprobes") : 0;
	err = attach_bisecting(swap, links, addresses, half, armed);
	other = attach_bisecting(swap, links, addresses + half, count - half, armed + half);
	return err && other ? err : 0;
}

static void finish(struct origin_swap *swap)
{
	swap->hurry = true;
	if (swap->thread)
		g_thread_join(g_steal_pointer(&swap->thread));
	swap->hurry = false;
}

int origin_swap__attach(struct origin_swap *swap, const uint64_t *addresses, size_t count,
			bool *armed)
{
	int err;

	finish(swap);
	err = attach_bisecting(swap, swap->links, addresses, count, armed);
	for (size_t i = 0; i < count; i++)
		if (armed[i])
			g_hash_table_add(swap->returns, GSIZE_TO_POINTER(addresses[i]));
	return err;
}

static void *define_exits(void *context)
{
	struct origin_swap *swap = context;
	const struct exit_probe *exits = (const void *)swap->exits->data;
	size_t count = swap->exits->len;
	g_autofree uint64_t *addresses = g_new(uint64_t, count);
	g_autofree bool *armed = g_new0(bool, count);

	swap->defined = NULL;
	for (size_t i = 0; i < count; i++)
		addresses[i] = exits[i].address;
	if (count && !kprobes__define(&swap->defined, KPROBE_INSTRUCTION, addresses, count, armed))
		g_ptr_array_add(swap->kprobes, swap->defined);
	for (size_t i = 0; i < count; i++)
		if (!armed[i])
			g_hash_table_add(swap->returns, GSIZE_TO_POINTER(exits[i].replaces));
	return NULL;
}

/* An exit reports only once it is in the map, and none of a function is unless all are armed. */
static void enable_exits(struct origin_swap *swap)
{
	const struct arch *arch = arch__of_host();
	bool enabled = swap->defined &&
		       !kprobes__enable(swap->defined, swap->skeleton->progs.on_error_exit);

	for_each_element(const struct exit_probe, exit, swap->exits) {
		void *function = GSIZE_TO_POINTER(exit->replaces);
		uint64_t ip = exit->address + arch->probe_skew;
		uint32_t word = exit->place.err ? UINT32_MAX : exit->place.saved_at;

		if (word != arch->saved_at[arch->result])
			swap->skeleton->bss->other_holders[ip % EXIT_HINTS] |=
				1 << MIN(word, HOLDER_ELSEWHERE);
		if (!enabled || (!g_hash_table_contains(swap->returns, function) &&
				 bpf_map_update_elem(bpf_map__fd(swap->skeleton->maps.exits), &ip,
						     &exit->place, BPF_ANY)))
			g_hash_table_add(swap->returns, function);
	}
	if (swap->implied_since == UINT64_MAX &&
	    !g_hash_table_contains(swap->returns, GSIZE_TO_POINTER(swap->implied_function)))
		swap->implied_since = clock__now();
}

static bool has_older_call(struct hooks *hooks, uint64_t time)
{
	FILE *threads = hooks__list_threads(hooks);
	struct thread_sample sample;
	bool found = false;

	while (threads && !found && fread(&sample, sizeof(sample), 1, threads))
		found = sample.in_call && sample.call_start < time;
	if (threads)
		fclose(threads);
	return found;
}

static void remove_old_links(struct origin_swap *swap)
{
	struct gap gap = { .attached = clock__now() };

	while (swap->hooks && !swap->hurry && clock__now() < gap.attached + LONGEST_WAIT &&
	       has_older_call(swap->hooks, gap.attached))
		g_usleep(WAIT_STEP_US);
	/* The recording is over, and its owner can remove them without waiting. */
	if (!swap->skeleton->data->enabled)
		return;
	gap.detached = clock__now();
	g_mutex_lock(&swap->lock);
	g_array_append_val(swap->gaps, gap);
	g_mutex_unlock(&swap->lock);
	g_ptr_array_set_size(swap->links, 0);
}

static void replace_links(struct origin_swap *swap)
{
	guint count;
	g_autofree void **returns = g_hash_table_get_keys_as_array(swap->returns, &count);
	g_autofree bool *armed = g_new0(bool, count);
	GPtrArray *links = new_links();

	if (count)
		attach_bisecting(swap, links, (const uint64_t *)returns, count, armed);
	if (count && memchr(armed, false, count)) {
		g_ptr_array_unref(links);
		return;
	}
	remove_old_links(swap);
	g_ptr_array_extend_and_steal(swap->links, links);
}

static void *run(void *context)
{
	struct origin_swap *swap = context;

	define_exits(swap);
	enable_exits(swap);
	if (swap->skeleton->data->enabled)
		replace_links(swap);
	swap->busy = false;
	return NULL;
}

bool origin_swap__is_busy(struct origin_swap *swap)
{
	return swap->busy;
}

/* Adds the functions that can be swapped and are warm to @warm. Gives the most samples of any. */
static uint64_t find_warm(const struct origin_swap *swap, const struct origin_plan *plan,
			  GHashTable *probed, GPtrArray *warm)
{
	int map = bpf_map__fd(swap->skeleton->maps.successes);
	uint64_t most = 0;

	for (uint64_t ip = 0, samples; !bpf_map_get_next_key(map, &ip, &ip);) {
		void *function = GSIZE_TO_POINTER(origin_plan__function_at(plan, ip));

		if (bpf_map_lookup_elem(map, &ip, &samples) || samples < WARM_SAMPLES ||
		    !g_hash_table_contains(probed, function) ||
		    !g_hash_table_contains(plan->exits, function))
			continue;
		g_ptr_array_add(warm, function);
		most = MAX(most, samples);
	}
	return most;
}

static void add_exits(struct origin_swap *swap, uint64_t function, const GArray *exits)
{
	uint64_t holder = function;

	for_each_element(const struct error_exit, exit, exits) {
		struct exit_probe probe = { exit->address, function, { holder, exit->err } };

		if (exit->kind == EXIT_IMPLIED) {
			swap->implied = holder = exit->address;
			swap->implied_function = function;
			swap->implied_since = UINT64_MAX;
			continue;
		}
		if (!exit->err)
			probe.place.saved_at =
				arch__of_host()->saved_at[exit->holder % REGISTER_COUNT];
		g_array_append_val(swap->exits, probe);
	}
}

void origin_swap__prepare(struct origin_swap *swap, const struct origin_plan *plan)
{
	for_each_pointer(void, function, plan->common)
		add_exits(swap, GPOINTER_TO_SIZE(function),
			  g_hash_table_lookup(plan->exits, function));
	/* Only its first call changes anything. */
	tracefs__root();
	swap->thread = g_thread_new("exits", define_exits, swap);
}

void origin_swap__begin(struct origin_swap *swap, struct origin_bpf *skeleton,
			const GPtrArray *prepared, GHashTable *swapped)
{
	finish(swap);
	swap->skeleton = skeleton;
	if (prepared)
		enable_exits(swap);
	else
		swap->implied_since = swap->implied = swap->implied_function = 0;
	for_each_pointer(void, function, prepared)
		if (!g_hash_table_remove(swap->returns, function))
			g_hash_table_insert(swapped, function,
					    (void *)kernel__module_at(GPOINTER_TO_SIZE(function)));
}

void origin_swap__start(struct origin_swap *swap, const struct origin_plan *plan,
			GHashTable *probed, GHashTable *swapped, struct hooks *hooks)
{
	g_autoptr(GPtrArray) warm = g_ptr_array_new();
	FILE *threads;

	if (find_warm(swap, plan, probed, warm) < HOT_SAMPLES)
		return;
	finish(swap);
	g_array_set_size(swap->exits, 0);
	for_each_pointer(void, function, warm) {
		add_exits(swap, GPOINTER_TO_SIZE(function),
			  g_hash_table_lookup(plan->exits, function));
		g_hash_table_insert(swapped, function, g_hash_table_lookup(probed, function));
		g_hash_table_remove(probed, function);
		g_hash_table_remove(swap->returns, function);
	}
	/* Only the first listing changes @hooks. */
	threads = hooks__list_threads(hooks);
	swap->hooks = threads ? hooks : NULL;
	if (threads)
		fclose(threads);
	swap->busy = true;
	swap->thread = g_thread_new("swap", run, swap);
}

uint64_t origin_swap__implied(const struct origin_swap *swap, GHashTable *swapped, uint64_t began)
{
	bool holds = began > swap->implied_since &&
		     g_hash_table_contains(swapped, GSIZE_TO_POINTER(swap->implied_function));

	return holds ? swap->implied : 0;
}

bool origin_swap__cut_off(struct origin_swap *swap, uint64_t began, uint64_t ended)
{
	bool found = false;

	g_mutex_lock(&swap->lock);
	for_each_element(const struct gap, gap, swap->gaps)
		found |= began < gap->attached && ended > gap->detached;
	g_mutex_unlock(&swap->lock);
	return found;
}

void origin_swap__free(struct origin_swap *swap, struct probe_set *set)
{
	finish(swap);
	while (swap->links->len)
		probe_set__add(set, g_ptr_array_steal_index_fast(swap->links, 0));
	for_each_pointer(struct kprobes, kprobes, swap->kprobes)
		probe_set__add_kprobes(set, kprobes);
	g_ptr_array_unref(swap->links);
	g_ptr_array_unref(swap->kprobes);
	g_array_unref(swap->exits);
	g_array_unref(swap->gaps);
	g_hash_table_unref(swap->returns);
	g_free(swap);
}
