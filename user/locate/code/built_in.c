/*
 * The running kernel does not say which file a function came from, but it is linked in a fixed
 * order: all of drivers/infiniband lies together, its core first, and net/ comes later.
 */
#include "locate/code/built_in.h"

#include "locate/code/code.h"
#include "util/sysfs.h"

/* The first global functions of drivers/infiniband and of net/. */
#define FIRST_OF_RDMA "ib_pack"
#define FIRST_OF_NET "move_addr_to_kernel"
/* A driver's last functions may not call the core. A few of a neighbour's do no harm. */
#define TRAILING_SYMBOLS 64

struct range {
	const struct symbol *first, *last;
};

struct layout {
	struct range all, core, cm, uverbs;
};

bool built_in__has_rdma(void)
{
	static int has = -1;

	if (has < 0)
		has = sysfs__exists("/sys/class/infiniband") &&
		      !sysfs__exists("/sys/module/ib_core/initstate");
	return has;
}

const char *built_in__home_of(const char *name)
{
	return built_in__has_rdma() && !sysfs__exists("/sys/module/%s/initstate", name) ?
		       "vmlinux" :
		       name;
}

static bool holds(struct range range, const struct symbol *symbol)
{
	return range.first && symbol->image == range.first->image && symbol >= range.first &&
	       symbol <= range.last;
}

static bool calls_core(const struct symbol *first, const struct symbol *function)
{
	g_autofree struct code *code = NULL;

	if (function->kind != SYMBOL_FUNCTION || code__decode(&code, function))
		return false;
	for (size_t i = 0; i < code->count; i++) {
		const struct symbol *callee = code__callee(code, &code->insns[i]);

		if (callee && holds((struct range){ first, function }, callee) &&
		    (g_str_has_prefix(callee->name, "ib_") ||
		     g_str_has_prefix(callee->name, "rdma_")))
			return true;
	}
	return false;
}

/* From the first to the last static function of @range whose name starts with @prefix. */
static struct range named(struct range range, const char *prefix)
{
	struct range found = { 0 };

	for (const struct symbol *symbol = range.first; symbol <= range.last; symbol++) {
		if (symbol->global || !g_str_has_prefix(symbol->name, prefix))
			continue;
		found.first = found.first ?: symbol;
		found.last = symbol;
	}
	return found;
}

static struct layout find_layout(void)
{
	const struct symbol *first, *net, *last;
	struct layout layout = { 0 };
	struct image *kernel;

	if (!built_in__has_rdma() || kernel__image("vmlinux", &kernel))
		return layout;
	first = image__export(kernel, FIRST_OF_RDMA);
	net = image__export(kernel, FIRST_OF_NET);
	if (!first || !net || net < first)
		return layout;
	for (last = net - 1; last > first && !calls_core(first, last); last--)
		continue;
	layout.all =
		(struct range){ first,
				net - last > TRAILING_SYMBOLS ? last + TRAILING_SYMBOLS : net - 1 };
	layout.cm = named(layout.all, "cma_");
	layout.uverbs = named(layout.all, "ib_uverbs_");
	/* The IB CM comes right after ib_core. */
	layout.core = (struct range){ first, named(layout.all, "cm_").first ?:
						     named(layout.all, "ib_").last };
	return layout;
}

static const struct layout *layout(void)
{
	static struct layout found;
	static bool known;

	if (!known)
		found = find_layout();
	known = true;
	return &found;
}

bool symbol__is_rest_of_kernel(const struct symbol *symbol)
{
	return g_str_equal(image__name(symbol->image), "vmlinux") &&
	       !holds(layout()->all, symbol__function(symbol));
}

const char *built_in__module_of(const struct symbol *function)
{
	if (symbol__is_rest_of_kernel(function) || !built_in__has_rdma())
		return NULL;
	if (holds(layout()->uverbs, function))
		return "ib_uverbs";
	if (holds(layout()->cm, function))
		return "rdma_cm";
	return holds(layout()->core, function) ? "ib_core" : NULL;
}
