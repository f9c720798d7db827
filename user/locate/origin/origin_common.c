/*
 * Works out how often each function runs when a job sets up and tears down a connection, and picks
 * those whose exits save the most for the time that the kernel takes to arm them.
 */
#include "locate/origin/origin_common.h"

#include "model/kernel_function.h"
#include "model/list.h"

/* The core's handlers and drivers' operations are named after the verbs. Then come the handles. */
#define COMMON_OPERATIONS                                                      \
	"(?<!uverbs|_ex)_create_qp$|(?<!_ex)_(modify|query|destroy|free)_qp$|" \
	"METHOD_(QP_CREATE|QP_DESTROY|INVOKE_WRITE)$|_mmap$|_post_send$|_idr_uobject$|get_fd_uobject$"

/* Enough for the sums of most loops to settle. */
#define ROUNDS 24
#define RARE 0.2
/* The dispatcher's ways for each kind of attribute lie behind many tests, yet all are common. */
#define DISPATCHES 1e4
/* At some 14 instructions each, they take about as long as the loading of the BPF programs. */
#define MOST_ARMING_STEPS 54e6

struct guess {
	symbol_resolver *resolve;
	void *context;
	GHashTable *runs; /* from a function to a double */
};

struct candidate {
	struct error_source *source;
	double runs, steps;
};

static bool any_callee(void *context G_GNUC_UNUSED, const struct symbol *callee G_GNUC_UNUSED)
{
	return true;
}

static int by_ends(gconstpointer left, gconstpointer right)
{
	const struct passage *a = left, *b = right;

	return (a->to > b->to) - (a->to < b->to) ?: (a->from > b->from) - (a->from < b->from);
}

/* Leaves one passage for each way that a successful call can take outside the .cold part. */
static void keep_successful_ways(const struct code *code, GArray *passages)
{
	g_autofree uint32_t *returned = NULL;
	g_autofree bool *succeeds = g_new0(bool, code->count);
	g_autoptr(GArray) open = g_array_new(false, false, sizeof(struct passage));
	const struct passage *last = NULL;

	g_array_sort(passages, by_ends);
	while (passages->len && !g_array_index(passages, struct passage, 0).to)
		g_array_remove_index(passages, 0);
	returned = code__returned_registers(code, passages);
	for_each_element(const struct passage, way, passages) {
		uint32_t holder = returned[way->to - code->insns];

		if ((!holder || holder & way->success) && !code__part(code, way->to)->hot &&
		    (!last || by_ends(last, way)))
			g_array_append_vals(open, last = way, 1);
	}
	for (size_t i = 0; i < code->count; i++)
		succeeds[i] = code->insns[i].kind == INSN_RETURN ||
			      (code->insns[i].kind == INSN_JUMP &&
			       !code__at(code, code->insns[i].target));
	for (bool changed = true; changed;) {
		changed = false;
		for (guint i = open->len; i--;) {
			const struct passage *way = &g_array_index(open, struct passage, i);
			bool *from = &succeeds[way->from - code->insns];

			changed |= !*from && succeeds[way->to - code->insns];
			*from |= succeeds[way->to - code->insns];
		}
	}
	g_array_set_size(passages, 0);
	for_each_element(const struct passage, way, open)
		if (succeeds[way->to - code->insns])
			g_array_append_vals(passages, way, 1);
}

/* How often a successful call runs each instruction, if every way on is as likely as another. */
static double *count_visits(const struct code *code)
{
	g_autoptr(GArray) ways = code__passages(code, any_callee, NULL);
	g_autofree unsigned *choices = g_new0(unsigned, code->count);
	double *visits = g_new0(double, code->count);

	keep_successful_ways(code, ways);
	for_each_element(const struct passage, way, ways)
		choices[way->from - code->insns]++;
	visits[code__at(code, code->function->address) - code->insns] = 1;
	for (int round = 0; round < ROUNDS; round++) {
		const struct insn *to = NULL;

		for_each_element(const struct passage, way, ways) {
			size_t from = way->from - code->insns;

			if (way->to != to)
				visits[(to = way->to) - code->insns] = 0;
			visits[to - code->insns] += visits[from] / choices[from];
		}
	}
	return visits;
}

static void add_runs(struct guess *guess, const struct symbol *function, double runs)
{
	double *known = g_hash_table_lookup(guess->runs, function);
	g_autofree struct code *code = NULL;
	g_autofree double *visits = NULL;

	if (runs < RARE || (known && *known >= runs) || code__decode(&code, function))
		return;
	g_hash_table_insert(guess->runs, (gpointer)function, g_memdup2(&runs, sizeof(runs)));
	visits = count_visits(code);
	for (size_t i = 0; i < code->count; i++) {
		const struct symbol *callee = code__callee(code, &code->insns[i]);

		if (callee && (callee = guess->resolve(guess->context, symbol__function(callee))))
			add_runs(guess, callee, runs * MIN(visits[i], 1));
	}
}

/*
 * To place a kprobe, x86 decodes the function up to the place and then all of it, and searches the
 * module's symbols for each instruction.
 */
static double arming_steps(const struct error_source *source)
{
	const struct image *image = source->function->image;
	double bytes = 0;
	size_t symbols;

	image__symbols(image, &symbols);
	for_each_element(const struct error_exit, exit, source->exits) {
		const struct symbol *part = image__symbol_at(image, exit->address);

		if (exit->kind != EXIT_IMPLIED)
			bytes += (double)(exit->address - part->address + part->size);
	}
	return bytes * (double)symbols;
}

/*
 * Each fexit program is slow to remove, so only these two modules get them. The kernel finds the
 * function by its name, and the compiler's clones have no types. By frame pointers, an unwinder
 * that passes the program's trampoline can miss the function's caller.
 */
static bool can_hook(const struct symbol *function)
{
	const char *module = image__name(function->image);

	return (g_str_equal(module, "ib_uverbs") || g_str_equal(module, "ib_core")) &&
	       image__has_orc(function->image) && !strchr(function->name, '.') &&
	       !image__symbol(function->image, function->name)->namesake;
}

static int by_worth(gconstpointer left, gconstpointer right)
{
	const struct candidate *a = left, *b = right;
	double difference = b->runs * a->steps - a->runs * b->steps;

	return (difference > 0) - (difference < 0);
}

void error_sources__mark_common(GArray *sources, const GPtrArray *operations,
				symbol_resolver *resolve, void *context)
{
	g_autoptr(GRegex) common = g_regex_new(COMMON_OPERATIONS, G_REGEX_RAW, 0, NULL);
	g_autoptr(GHashTable) runs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
	struct guess guess = { resolve, context, runs };
	double steps = 0;

	for_each_pointer(const struct symbol, operation, operations)
		if (g_str_equal(operation->name, *kernel_functions[KERNEL_UVERBS_IOCTL].names))
			add_runs(&guess, operation, DISPATCHES);
		else if (g_regex_match(common, operation->name, 0, NULL))
			add_runs(&guess, operation, 1);
	for_each_element(struct error_source, source, sources) {
		const double *known = g_hash_table_lookup(runs, source->function);
		double often = known ? *known : source->role == SOURCE_PER_MESSAGE ? RARE : 0;

		source->is_hookable = !source->exits && can_hook(source->function);
		source->is_common = often && source->is_hookable;
		if (often && source->exits)
			g_array_append_val(
				candidates,
				((struct candidate){ source, often, arming_steps(source) }));
	}
	g_array_sort(candidates, by_worth);
	for_each_element(const struct candidate, candidate, candidates)
		candidate->source->is_common = (steps += candidate->steps) <= MOST_ARMING_STEPS;
}
