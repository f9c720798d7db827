/*
 * Picks the functions to probe. Every probe that a healthy verb passes costs time, so a function
 * gets one only if verbs can reach it and an error can start in it. One that merely hands on the
 * errors of probed functions needs none: it shows in their stacks.
 */
#include "locate/origin/callgraph.h"

#include <string.h>

#include "drivers/driver.h"
#include "locate/binary/image_private.h"
#include "locate/binary/types.h"
#include "locate/code/built_in.h"
#include "locate/origin/origin_common.h"
#include "model/consumer.h"
#include "model/kernel_function.h"
#include "model/list.h"

/*
 * Drivers name their functions after the operations of the RDMA core and of rdmavt. These are the
 * operations that run for each message, and those that no program calls: MADs and RDMA netdevs.
 */
#define MOVES_MESSAGES "send|recv|wqe|restart|map_mr_sg|(poll|notify|arm)_cq"
#define SERVES_KERNEL "drain|process_mad|_rn(_|$)"

struct node {
	const struct symbol *symbol;
	bool root; /* it is called through a pointer, or from outside */
	bool traceable;
	bool makes_errors; /* or hands on those of code that has no probes */
	bool can_fail;
	bool selected;
	GPtrArray *callees; /* the nodes whose results it uses */
	GPtrArray *handed_on; /* those of them whose result it can return */
};

struct graph {
	struct image *const *images;
	size_t count;
	bool loaded;
	GHashTable *hardware; /* images */
	GPtrArray *movers; /* their operations that move messages */
	GHashTable *spared; /* those, and what they call */
	GHashTable *per_message; /* what a software driver runs for each message */
	GHashTable *nodes; /* by symbol */
	GHashTable *tables; /* data symbols that were searched for pointers */
	GPtrArray *order; /* nodes as they were found */
};

static bool imports(const struct image *image, const char *name)
{
	const struct symbol *symbol = image__symbol(image, name);

	return symbol && symbol->kind == SYMBOL_IMPORT;
}

bool image__is_driver(const struct image *image)
{
	return !image__path(image) || imports(image, "ib_register_device") ||
	       imports(image, "rvt_register_device");
}

/* The symbol as one of the graph's images defines it, or NULL if it is outside them. */
static const struct symbol *resolve(const struct graph *graph, const struct symbol *symbol)
{
	const struct symbol *found = NULL;

	for (size_t i = 0; i < graph->count && symbol->kind != SYMBOL_IMPORT; i++) {
		if (symbol->image == graph->images[i])
			found = symbol;
	}
	for (size_t i = 0; i < graph->count && !found; i++)
		found = image__export(graph->images[i], symbol->name);
	return found && !symbol__is_rest_of_kernel(found) ? found : NULL;
}

static bool drives_a_bus_device(const struct image *image)
{
	for_each_driver(driver)
		if (!driver->software && g_strv_contains(driver->modules, image__name(image)))
			return true;
	return imports(image, "pci_enable_device") ||
	       imports(image, "__auxiliary_driver_register") ||
	       imports(image, "__platform_driver_register");
}

static bool is_hardware(const struct graph *graph, const struct image *image)
{
	size_t count;
	const struct symbol *symbols = image__symbols(image, &count), *definition;

	for (size_t i = 0; i < count; i++) {
		if (symbols[i].kind == SYMBOL_IMPORT &&
		    (definition = resolve(graph, &symbols[i])) &&
		    drives_a_bus_device(definition->image))
			return true;
	}
	return drives_a_bus_device(image);
}

static const struct symbol *callee_of(const struct code *code, const struct insn *insn)
{
	const struct symbol *symbol = code__callee(code, insn);

	return symbol && symbol__function(symbol) != code->function ? symbol : NULL;
}

/* Keeps probes off @function and off all that it calls in a card's modules, short of another verb.
 */
static void spare(struct graph *graph, const struct symbol *function)
{
	g_autofree struct code *code = NULL;
	struct node *node;

	function = function ? resolve(graph, function) : NULL;
	node = g_hash_table_lookup(graph->nodes, function);
	if (!function || (node && node->root) ||
	    !g_hash_table_contains(graph->hardware, function->image) ||
	    !g_hash_table_add(graph->spared, (gpointer)function) || code__decode(&code, function))
		return;
	if (node)
		node->traceable = false;
	for (size_t i = 0; i < code->count; i++)
		spare(graph, callee_of(code, &code->insns[i]));
}

static bool is_ruled_out(const struct graph *graph, const char *module, const char *function)
{
	return graph->loaded && type__rules_out_errno(module, function);
}

/* The node of a function of the graph, or NULL if its result cannot be an error that we seek. */
static struct node *node_of(struct graph *graph, const struct symbol *function)
{
	struct node *node;

	if (g_hash_table_lookup_extended(graph->nodes, function, NULL, (gpointer *)&node))
		return node;
	node = NULL;
	if (!function->hot &&
	    !is_ruled_out(graph, image__name(function->image), symbol__source_name(function))) {
		node = g_new(struct node, 1);
		*node = (struct node){ .symbol = function,
				       .callees = g_ptr_array_new(),
				       .handed_on = g_ptr_array_new() };
		g_ptr_array_add(graph->order, node);
	}
	g_hash_table_insert(graph->nodes, (gpointer)function, node);
	return node;
}

static void node_free(gpointer data)
{
	struct node *node = data;

	g_ptr_array_unref(node->callees);
	g_ptr_array_unref(node->handed_on);
	g_free(node);
}

static void add_root(struct graph *graph, const struct symbol *function)
{
	bool hardware = g_hash_table_contains(graph->hardware, function->image) &&
			image__is_driver(function->image);
	struct node *node;

	if (hardware && g_regex_match_simple(MOVES_MESSAGES, function->name, 0, 0))
		g_ptr_array_add(graph->movers, (gpointer)function);
	else if ((!hardware || !g_regex_match_simple(SERVES_KERNEL, function->name, 0, 0)) &&
		 (node = node_of(graph, function)))
		node->root = true;
}

/* What the constant @address in @image points to within the graph, or NULL. */
static const struct symbol *pointee(const struct graph *graph, const struct image *image,
				    uint64_t address)
{
	const struct symbol *symbol =
		address >= image__arch(image)->kernel_start && address < (uint64_t)-4096 ?
			image__symbol_at(image, address) :
			NULL;
	const struct symbol *target = symbol ? resolve(graph, symbol) : NULL;

	if (target && target->kind == SYMBOL_FUNCTION && address != symbol->address)
		return NULL;
	return target;
}

/* Makes roots of the functions in the table @first, and in the tables that it leads to. */
static void add_tables(struct graph *graph, const struct symbol *first)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();

	g_ptr_array_add(pending, (gpointer)first);
	while (pending->len) {
		const struct symbol *table =
			g_ptr_array_steal_index_fast(pending, pending->len - 1);
		g_autofree uint64_t *words = NULL;

		/* The module's own struct leads only to the code that loads and unloads it. */
		if (!g_hash_table_add(graph->tables, (gpointer)table) ||
		    g_str_has_prefix(table->name, "__this_module"))
			continue;
		words = g_malloc(table->size);
		if (!image__read(table->image, table->address, words, table->size))
			continue;
		for (size_t i = 0; i < table->size / sizeof(*words); i++) {
			const struct symbol *target = pointee(graph, table->image, words[i]);

			if (target && target->kind == SYMBOL_FUNCTION)
				add_root(graph, target);
			else if (target)
				g_ptr_array_add(pending, (gpointer)target);
		}
	}
}

/*
 * A function whose address is stored in a struct is an operation. One that is passed in a register
 * is a worker, a timer or the like, which runs the data path and never answers a verb.
 */
static void add_pointer(struct graph *graph, const struct code *code, const struct insn *insn,
			uint64_t address, bool stores)
{
	const struct symbol *target = pointee(graph, code->function->image, address);

	if (target && target->kind == SYMBOL_DATA)
		add_tables(graph, target);
	else if (target && stores && insn->writes_memory &&
		 !(insn->writes & 1u << code->arch->stack))
		add_root(graph, target);
}

/* Follows the tables that @code refers to, and with @stores the functions that it stores. */
static void add_pointers(struct graph *graph, const struct code *code, bool stores)
{
	for (const struct insn *insn = code->insns; insn < code->insns + code->count; insn++) {
		for_each_effect(effect, insn) {
			add_pointer(graph, code, insn, effect->to.value, stores);
			add_pointer(graph, code, insn, effect->a.value, stores);
			add_pointer(graph, code, insn, effect->b.value, stores);
		}
	}
}

static void add_result(struct graph *graph, struct node *node, const struct symbol *callee)
{
	const struct symbol *definition = callee ? resolve(graph, callee) : NULL;
	struct node *other = definition ? node_of(graph, definition) : NULL;

	if (other)
		g_ptr_array_add(node->handed_on, other);
	else if (!definition)
		node->makes_errors |= !callee || !is_ruled_out(graph, "vmlinux", callee->name);
}

static void study(struct graph *graph, struct node *node)
{
	g_autoptr(GPtrArray) returned = g_ptr_array_new();
	g_autoptr(GPtrArray) used = g_ptr_array_new();
	g_autofree struct code *code = NULL;

	if (code__decode(&code, node->symbol))
		return;
	node->traceable = code->traceable;
	/* What a card's driver stores during a verb is called when a completion or a packet comes.
	 */
	add_pointers(graph, code, !g_hash_table_contains(graph->hardware, node->symbol->image));
	node->makes_errors = code__makes_errors(code, returned, used);
	for (guint i = 0; i < returned->len; i++)
		add_result(graph, node, callee_of(code, returned->pdata[i]));
	for (guint i = 0; i < used->len; i++) {
		const struct symbol *callee = callee_of(code, used->pdata[i]);
		struct node *other;

		if (callee && (callee = resolve(graph, callee)) && (other = node_of(graph, callee)))
			g_ptr_array_add(node->callees, other);
	}
}

/* Whether it hands operations to the RDMA core, or does nothing but give a table of them. */
static bool registers_operations(const struct code *code, bool imported)
{
	static const char *const takers[] = { "ib_set_device_ops", "ib_register_device",
					      "rvt_register_device", NULL };

	for (const struct insn *insn = code->insns; insn < code->insns + code->count; insn++) {
		const struct symbol *callee = callee_of(code, insn);

		if (callee && g_strv_contains(takers, callee->name))
			return true;
		imported &= !callee;
	}
	return imported;
}

/*
 * A card's driver also serves interrupts, netdevs and device files of its own, some of them for
 * each packet. Verbs reach only what it registers.
 */
static void add_operations(struct graph *graph, const struct symbol *symbol)
{
	const struct symbol *function = resolve(graph, symbol);
	g_autofree struct code *code = NULL;

	if (function && function->kind == SYMBOL_FUNCTION && !function->hot &&
	    !code__decode(&code, function) && registers_operations(code, function != symbol))
		add_pointers(graph, code, true);
}

static void add_top(struct graph *graph, const struct image *image)
{
	size_t count;
	const struct symbol *symbols = image__symbols(image, &count);
	bool has_tables = false;

	/* An image from memory shows no tables without CONFIG_KALLSYMS_ALL, nor whose they are in
	 * vmlinux. */
	for (size_t i = 0; i < count; i++)
		has_tables |= symbols[i].kind == SYMBOL_DATA && !symbols[i].global &&
			      !symbol__is_rest_of_kernel(&symbols[i]);
	for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		if (symbol__is_rest_of_kernel(symbol))
			continue;
		if (has_tables && g_hash_table_contains(graph->hardware, image))
			add_operations(graph, symbol);
		else if (symbol->kind == SYMBOL_DATA &&
			 !g_str_has_prefix(symbol->name, "__UNIQUE_ID"))
			add_tables(graph, symbol);
		else if (symbol->kind == SYMBOL_FUNCTION && !symbol->hot &&
			 (symbol->global || !has_tables))
			add_root(graph, symbol);
		else if (symbol->kind == SYMBOL_FUNCTION)
			node_of(graph, symbol); /* it may store an operation */
	}
}

static void add_consumer_entries(struct graph *graph, const struct image *image)
{
	for (enum consumer_entry entry = 0; entry < CONSUMER_ENTRY_COUNT; entry++) {
		for (const char *const *name = consumer_functions[entry].function.names; *name;
		     name++) {
			const struct symbol *function = image__export(image, *name);

			if (function)
				add_root(graph, function);
		}
	}
}

static void add_per_message(struct graph *graph, const struct symbol *function)
{
	g_autofree struct code *code = NULL;

	function = function ? resolve(graph, function) : NULL;
	if (!function || !g_hash_table_add(graph->per_message, (gpointer)function) ||
	    code__decode(&code, function))
		return;
	for (size_t i = 0; i < code->count; i++)
		add_per_message(graph, callee_of(code, &code->insns[i]));
}

/* They start at its posts and polls, and at the workers and socket callbacks that carry those out.
 */
static void add_message_paths(struct graph *graph, const struct image *image)
{
	g_autoptr(GRegex) moves = g_regex_new(MOVES_MESSAGES, G_REGEX_RAW, 0, NULL);
	size_t count;
	const struct symbol *symbols = image__symbols(image, &count);

	if (!image__is_driver(image) || g_hash_table_contains(graph->hardware, image))
		return;
	for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++)
		if (symbol->kind == SYMBOL_FUNCTION && !symbol->hot &&
		    g_regex_match(moves, symbol->name, 0, NULL))
			add_per_message(graph, symbol);
}

static bool settle(struct node *node)
{
	bool could_fail = node->can_fail, made_errors = node->makes_errors;

	for_each_pointer(const struct node, callee, node->handed_on) {
		node->can_fail |= callee->can_fail;
		node->makes_errors |= callee->makes_errors && !callee->traceable;
	}
	node->can_fail |= node->makes_errors;
	return node->can_fail != could_fail || node->makes_errors != made_errors;
}

static bool is_watched(void *context, const struct symbol *callee)
{
	static const char *const give_argument[] = { "memcpy", "memmove", "memset", NULL };
	struct graph *graph = context;
	const struct symbol *definition = callee ? resolve(graph, callee) : NULL;
	const struct node *node = g_hash_table_lookup(graph->nodes, definition);

	if (!definition)
		return callee && (g_strv_contains(give_argument, callee->name) ||
				  is_ruled_out(graph, "vmlinux", callee->name));
	return !node || node->traceable || !node->makes_errors;
}

/* Code in memory does not show which of its instructions the kernel patches. */
static GArray *exits_of(struct graph *graph, const struct symbol *function)
{
	g_autofree struct code *code = NULL;

	if (!image__path(function->image) || code__decode(&code, function))
		return NULL;
	return code__error_exits(code, !image__has_orc(function->image), is_watched, graph);
}

static bool has_other_callers(const struct graph *graph, const struct node *node,
			      const struct node *caller)
{
	for_each_pointer(const struct node, other, graph->order)
		if (other != caller && g_ptr_array_find(other->callees, node, NULL))
			return true;
	return node->root;
}

/*
 * The capture sees what the entry of ioctls returns. So if that hands on the errors of @node and
 * of nothing else, probes on the entry's own failures tell the two apart. Else NULL.
 */
static GArray *exits_by_elimination(struct graph *graph, const struct node *node)
{
	const struct symbol *symbol =
		image__symbol(node->symbol->image, *kernel_functions[KERNEL_UVERBS_IOCTL].names);
	const struct node *entry = g_hash_table_lookup(graph->nodes, symbol);
	g_autofree struct code *code = NULL;
	g_autoptr(GArray) exits = NULL;

	if (!entry || entry->handed_on->len != 1 || entry->handed_on->pdata[0] != node ||
	    has_other_callers(graph, node, entry) || !(exits = exits_of(graph, symbol)) ||
	    code__decode(&code, symbol))
		return NULL;
	for_each_element(const struct error_exit, exit, exits)
		if (exit->kind == EXIT_SHARED)
			return NULL;
	for (const struct insn *insn = code->insns; insn < code->insns + code->count; insn++) {
		struct error_exit back = { insn->address + insn->size, .kind = EXIT_IMPLIED };

		if (insn->kind == INSN_CALL && callee_of(code, insn) == node->symbol &&
		    back.address - symbol->address < symbol->size)
			return g_array_prepend_val(g_steal_pointer(&exits), back);
	}
	return NULL;
}

static void clear_source(void *source)
{
	g_clear_pointer(&((struct error_source *)source)->exits, g_array_unref);
}

/* No error passes through a function that cannot fail, so the search ends at one. */
static void select_sources(struct graph *graph, enum source_role role, GArray *sources)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);

	for (bool changed = true; changed;) {
		changed = false;
		for (guint i = graph->order->len; i--;)
			changed |= settle(graph->order->pdata[i]);
	}
	for_each_pointer(struct node, node, graph->order)
		if (node->root)
			g_ptr_array_add(pending, node);
	while (pending->len) {
		struct node *node = g_ptr_array_steal_index_fast(pending, pending->len - 1);
		struct error_source source = { node->symbol, .role = role };

		if (!node->can_fail || !g_hash_table_add(reached, node))
			continue;
		g_ptr_array_extend(pending, node->callees, NULL, NULL);
		if (node->selected || !node->makes_errors || !node->traceable)
			continue;
		node->selected = true;
		if (role != SOURCE_STAND_IN)
			source.exits =
				exits_by_elimination(graph, node) ?: exits_of(graph, node->symbol);
		if (g_hash_table_contains(graph->per_message, node->symbol))
			source.role = SOURCE_PER_MESSAGE;
		g_array_append_val(sources, source);
	}
}

static const struct symbol *resolve_in(void *graph, const struct symbol *symbol)
{
	return resolve(graph, symbol);
}

static void mark_common(struct graph *graph, GArray *sources)
{
	g_autoptr(GPtrArray) operations = g_ptr_array_new();

	for_each_pointer(const struct node, node, graph->order)
		if (node->root)
			g_ptr_array_add(operations, (gpointer)node->symbol);
	error_sources__mark_common(sources, operations, resolve_in, graph);
}

GArray *callgraph__error_sources(struct image *const *images, size_t count, size_t top_count,
				 bool loaded)
{
	g_autoptr(GHashTable) hardware = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) movers = g_ptr_array_new();
	g_autoptr(GHashTable) spared = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) per_message = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) tables = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) order = g_ptr_array_new_with_free_func(node_free);
	struct graph graph = { images, count,	    loaded, hardware, movers,
			       spared, per_message, nodes,  tables,   order };
	GArray *sources = g_array_new(FALSE, FALSE, sizeof(struct error_source));
	bool any_hardware = false;

	for (size_t i = 0; i < count; i++)
		any_hardware |= drives_a_bus_device(images[i]);
	for (size_t i = 0; i < count && any_hardware; i++) {
		if (is_hardware(&graph, images[i]))
			g_hash_table_add(hardware, images[i]);
	}
	for (size_t i = 0; i < top_count; i++)
		add_top(&graph, images[i]);
	for (size_t i = top_count; i < count; i++)
		add_consumer_entries(&graph, images[i]);
	for (guint i = 0; i < order->len; i++)
		study(&graph, order->pdata[i]);
	for (guint i = 0; i < movers->len; i++)
		spare(&graph, movers->pdata[i]);
	for (size_t i = 0; i < top_count; i++)
		add_message_paths(&graph, images[i]);
	g_array_set_clear_func(sources, clear_source);
	select_sources(&graph, SOURCE_PLAIN, sources);
	mark_common(&graph, sources);
	for_each_pointer(struct node, node, order)
		node->traceable &= !g_hash_table_contains(per_message, node->symbol);
	select_sources(&graph, SOURCE_STAND_IN, sources);
	return sources;
}
