/* Finds the modules that verbs run in, has them analysed, and turns the result into addresses. */
#include "locate/origin/origin_plan.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "locate/binary/image_modules.h"
#include "locate/binary/types.h"
#include "locate/code/built_in.h"
#include "locate/origin/callgraph.h"
#include "locate/origin/origin_cache.h"
#include "model/device.h"
#include "model/kernel_function.h"
#include "model/list.h"
#include "recording/host/ftrace_fs.h"
#include "util/error.h"
#include "util/intern.h"
#include "util/json.h"

/* One file, whose key is inside it: a host has one set of modules at a time. */
#define CACHE_FILE "origins.json"

/* Raise it when the choice of functions changes, to outdate what was cached. */
#define ANALYSIS_REVISION "13"

/* The tracer's hook comes after any landing pad for indirect calls. */
#define HOOK_REACH 16

bool origin_plan__is_entry(const char *function)
{
	const struct kernel_function *known = kernel_function__named(function);

	return known && known < kernel_functions + KERNEL_ENTRY_COUNT;
}

static bool is_front_end(const struct module *module)
{
	return !strcmp(module->name, "ib_uverbs") || !strcmp(module->name, "rdma_ucm");
}

/* Protocols such as NVMe-oF come and go, and change nothing in the plan. Of drivers, few use the
 * CM. */
static bool is_protocol(const GPtrArray *modules, const struct module *module)
{
#define X(id, ...) __VA_ARGS__,
	static const char *const drivers[] = { DRIVER_MODULES(X) NULL };
#undef X
	const struct module *cm = modules__find(modules, "rdma_cm");

	return cm && module__is_held_by(cm, module->name) && !is_front_end(module) &&
	       !g_strv_contains(drivers, module->name);
}

/* The users of ib_core, among which are the front ends and the drivers. */
static GPtrArray *find_users(const GPtrArray *modules)
{
	const struct module *core = modules__find(modules, "ib_core");
	GPtrArray *users = g_ptr_array_new();
	bool built_in = built_in__has_rdma();

	/* Nothing lists the users of a core that is built in. */
	for (guint i = 0; (core || built_in) && i < modules->len; i++) {
		const struct module *module = modules->pdata[i];

		if ((!core || module__is_held_by(core, module->name)) &&
		    strcmp(module->name, "verbtrace") && !is_protocol(modules, module))
			g_ptr_array_add(users, modules->pdata[i]);
	}
	return users;
}

/* Appends to @chosen every module that one of them uses. */
static void add_lower_modules(const GPtrArray *modules, GPtrArray *chosen)
{
	for (guint i = 0; i < chosen->len; i++) {
		const struct module *user = chosen->pdata[i];

		for (guint j = 0; j < modules->len; j++) {
			if (module__is_held_by(modules->pdata[j], user->name) &&
			    !g_ptr_array_find(chosen, modules->pdata[j], NULL))
				g_ptr_array_add(chosen, modules->pdata[j]);
		}
	}
}

static int by_text(gconstpointer left, gconstpointer right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Names the modules by build id, and if @in_place by address too. NULL if one has no build id. */
static char *key_of(const GPtrArray *modules, bool in_place)
{
	g_autoptr(GPtrArray) relevant = find_users(modules);
	g_autoptr(GPtrArray) ids = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *all = NULL;

	add_lower_modules(modules, relevant);
	for_each_pointer(const struct module, module, relevant) {
		g_autofree char *id = module__build_id(module->name);

		if (!id)
			return NULL;
		g_ptr_array_add(ids,
				g_strdup_printf("%s@%" PRIx64, id, in_place ? module->address : 0));
	}
	g_ptr_array_sort(ids, by_text);
	g_ptr_array_add(ids, g_strdup(VERSION "-" ANALYSIS_REVISION));
	g_ptr_array_add(ids, NULL);
	all = g_strjoinv(" ", (char **)ids->pdata);
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, all, -1);
}

static int add_built_in(GPtrArray *images)
{
	const struct symbol *known;
	struct image *kernel;
	int err = kernel__image("vmlinux", &kernel);

	if (err)
		return err;
	known = image__symbol(kernel, *kernel_functions[KERNEL_REGISTER_DEVICE].names);
	if (!known || symbol__is_rest_of_kernel(known))
		return fail(-EOPNOTSUPP,
			    "RDMA is built into this kernel, and its code cannot be found "
			    "(build it with CONFIG_PROC_KCORE=y, or CONFIG_INFINIBAND=m)");
	g_ptr_array_add(images, kernel);
	return 0;
}

/* Front ends and drivers, *@top_count of them, and then the modules below. */
static int open_images(const GPtrArray *modules, GPtrArray *images, size_t *top_count)
{
	g_autoptr(GPtrArray) users = find_users(modules);
	g_autoptr(GPtrArray) chosen = g_ptr_array_new();
	struct image *image;
	int err;

	for_each_pointer(struct module, user, users) {
		err = kernel__image(user->name, &image);
		if (err)
			return err;
		if (is_front_end(user) || image__is_driver(image))
			g_ptr_array_add(chosen, user);
	}
	*top_count = chosen->len;
	/* The kernel's own users need no front end. */
	for_each_pointer(struct module, user, users)
		if (g_str_equal(user->name, "rdma_cm") && !g_ptr_array_find(chosen, user, NULL))
			g_ptr_array_add(chosen, user);
	if (built_in__has_rdma()) {
		err = add_built_in(images);
		if (err)
			return err;
		++*top_count;
	}
	add_lower_modules(modules, chosen);
	for_each_pointer(struct module, module, chosen) {
		err = kernel__image(module->name, &image);
		if (err)
			return err;
		g_ptr_array_add(images, image);
	}
	return 0;
}

/* Where instructions cannot be read: every function that can be traced and can return an errno. */
static GArray *all_functions(const GPtrArray *images)
{
	g_autofree char *traceable = tracefs__read("available_filter_functions");
	g_auto(GStrv) lines = g_strsplit(traceable ?: "", "\n", 0);
	g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
	GArray *sources = g_array_new(FALSE, FALSE, sizeof(struct error_source));

	for (char **line = lines; *line; line++)
		g_hash_table_add(listed, *line);
	for (guint i = 0; i < images->len; i++) {
		size_t count;
		const struct symbol *symbols = image__symbols(images->pdata[i], &count);

		for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
			g_autofree char *line = g_strdup_printf("%s [%s]", symbol->name,
								image__name(symbol->image));

			if (symbol->kind == SYMBOL_FUNCTION &&
			    g_hash_table_contains(listed, line) &&
			    !type__rules_out_errno(image__name(symbol->image),
						   symbol__source_name(symbol)))
				g_array_append_val(sources, ((struct error_source){ symbol }));
		}
	}
	return sources;
}

/* As "offset section". Code in memory is in the section "", and its offset is its address. */
static json_t *place_of(const struct symbol *symbol, uint64_t address)
{
	const struct section *holder = symbol__section(symbol);

	return json__format("%" PRIx64 " %s", address - (holder ? holder->address : 0),
			    holder ? holder->name : "");
}

/*
 * A function is [place, role, exits, is common]. One that has no exits has its name there if it is
 * hookable, and else null. An exit is [place, holder, err, kind].
 */
static void add_source(json_t *analysis, const struct error_source *source)
{
	const struct symbol *function = source->function;
	const struct section *holder = symbol__section(function);
	json_t *exits;

	if ((holder && g_str_has_prefix(holder->name, ".init")) ||
	    origin_plan__is_entry(function->name))
		return;
	if (source->exits)
		exits = json_array();
	else
		exits = source->is_hookable ? json_string(function->name) : json_null();
	json_array_append_new(json_object_get(analysis, image__name(function->image)),
			      json_pack("[oiob]", place_of(function, function->address),
					source->role, exits, source->is_common));
	if (!source->exits)
		return;
	for_each_element(const struct error_exit, exit, source->exits) {
		const struct symbol *symbol = image__symbol_at(function->image, exit->address);

		json_array_append_new(exits, json_pack("[oiii]", place_of(symbol, exit->address),
						       exit->holder, exit->err, exit->kind));
	}
}

/* Gives {module: [function]}. It is *@lasting unless it holds an address. */
static int analyse(const GPtrArray *modules, json_t **analysis, bool *lasting)
{
	g_autoptr(GPtrArray) images = g_ptr_array_new();
	g_autoptr(GArray) sources = NULL;
	size_t top_count = 0;
	int err = open_images(modules, images, &top_count);

	if (err)
		return err;
	*analysis = json_object();
	*lasting = images->len;
	if (!images->len)
		return 0;
	for (guint i = 0; i < images->len; i++) {
		json_object_set_new(*analysis, image__name(images->pdata[i]), json_array());
		*lasting &= image__path(images->pdata[i]) != NULL;
	}
	sources = arch__of_host()->decode ? callgraph__error_sources((struct image **)images->pdata,
								     images->len, top_count, true) :
					    all_functions(images);
	for_each_element(const struct error_source, source, sources)
		add_source(*analysis, source);
	return 0;
}

/* @starts remembers where the sections of @module are. 0 if the kernel does not say. */
static uint64_t address_of(const char *module, GHashTable *starts, const char *place)
{
	char *section;
	uint64_t offset = g_ascii_strtoull(place, &section, 16), start;

	if (!*section || !*++section)
		return offset;
	start = GPOINTER_TO_SIZE(g_hash_table_lookup(starts, section)) ?:
			module__section_address(module, section);
	g_hash_table_insert(starts, section, GSIZE_TO_POINTER(start));
	return start ? start + offset : 0;
}

static GArray *read_exits(const char *module, GHashTable *starts, json_t *listed)
{
	GArray *exits = g_array_new(FALSE, FALSE, sizeof(struct error_exit));

	for_each_json(item, listed) {
		struct error_exit exit = { 0 };
		const char *place = "";
		int kind = 0;

		json_unpack((json_t *)item, "[siii]", &place, &exit.holder, &exit.err, &kind);
		exit.address = address_of(module, starts, place);
		exit.kind = kind;
		g_array_append_val(exits, exit);
	}
	return exits;
}

static int add_module(struct origin_plan *plan, const char *module, json_t *functions)
{
	g_autoptr(GHashTable) starts = g_hash_table_new(g_str_hash, g_str_equal);

	g_hash_table_add(plan->modules, (gpointer)intern(module));
	for_each_json(function, functions) {
		uint64_t address = address_of(module, starts,
					      json_string_value(json_array_get(function, 0)) ?: "");
		enum source_role role = json_integer_value(json_array_get(function, 1));
		json_t *exits = json_array_get(function, 2);
		struct hookable_function hookable = { address, intern(module),
						      intern(json_string_value(exits)) };
		bool is_common = json_is_true(json_array_get(function, 3));

		if (!address)
			return fail(
				-EPERM,
				"the kernel hides where %s is loaded (run as root, with the sysctl "
				"kernel.kptr_restrict below 2)",
				module);
		if (role != SOURCE_STAND_IN)
			g_array_append_val(plan->addresses, address);
		if (role != SOURCE_PER_MESSAGE)
			g_array_append_val(plan->sparing, address);
		if (is_common && hookable.name)
			g_array_append_val(plan->hookable, hookable);
		if (is_common && json_is_array(exits))
			g_ptr_array_add(plan->common, GSIZE_TO_POINTER(address));
		if (json_is_array(exits))
			g_hash_table_insert(plan->exits, GSIZE_TO_POINTER(address),
					    read_exits(module, starts, exits));
	}
	return 0;
}

static int by_value(gconstpointer left, gconstpointer right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return a < b ? -1 : a > b;
}

/* From the cache, or from earlier in this process if it could not go there. A new reference. */
static int find_analysis(const GPtrArray *modules, const char *key, json_t **analysis)
{
	static json_t *passing;
	g_autofree char *place = NULL;
	bool lasting = false;
	int err;

	*analysis = key ? origin_cache__load(CACHE_FILE, key) : NULL;
	if (*analysis)
		return 0;
	place = key_of(modules, true);
	*analysis = place ? json_incref(json_object_get(passing, place)) : NULL;
	if (*analysis)
		return 0;
	err = analyse(modules, analysis, &lasting);
	if (err || !key || !place)
		return err;
	if (lasting)
		origin_cache__save(CACHE_FILE, key, *analysis);
	json_decref(passing);
	passing = json_pack("{sO}", place, *analysis);
	return 0;
}

int origin_plan__make(struct origin_plan **plan)
{
	json_auto_t *analysis = NULL;
	g_autoptr(GPtrArray) modules = NULL;
	g_autofree char *key = NULL;
	const char *module;
	json_t *functions;
	int err;

	kernel__refresh();
	modules = modules__list();
	key = key_of(modules, false);
	err = find_analysis(modules, key, &analysis);
	if (err)
		return err;
	*plan = g_new(struct origin_plan, 1);
	(*plan)->sparing = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	(*plan)->common = g_ptr_array_new();
	(*plan)->hookable = g_array_new(FALSE, FALSE, sizeof(struct hookable_function));
	(*plan)->modules = g_hash_table_new(g_str_hash, g_str_equal);
	(*plan)->addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	(*plan)->exits = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	json_object_foreach(analysis, module, functions)
		err = err ?: add_module(*plan, module, functions);
	g_array_sort((*plan)->addresses, by_value);
	if (err)
		g_clear_pointer(plan, origin_plan__free);
	return err;
}

int origin_plan__find_modules(GHashTable **names)
{
	g_autoptr(GPtrArray) images = g_ptr_array_new();
	g_autoptr(GPtrArray) modules = NULL;
	int err;

	kernel__refresh();
	modules = modules__list();
	err = open_images(modules, images, &(size_t){ 0 });
	if (err)
		return err;
	*names = g_hash_table_new(g_str_hash, g_str_equal);
	for_each_pointer(const struct image, image, images)
		g_hash_table_add(*names, (gpointer)intern(image__name(image)));
	return 0;
}

void origin_plan__free(struct origin_plan *plan)
{
	if (!plan)
		return;
	g_ptr_array_unref(plan->common);
	g_array_unref(plan->hookable);
	g_array_unref(plan->sparing);
	g_hash_table_unref(plan->exits);
	g_array_unref(plan->addresses);
	g_hash_table_unref(plan->modules);
	g_free(plan);
}

uint64_t origin_plan__stamp(const struct origin_plan *plan)
{
	g_autoptr(GList) modules = g_hash_table_get_keys(plan->modules);
	uint64_t stamp = 0;

	for (const GList *module = modules; module; module = module->next) {
		g_autofree char *directory = g_build_filename("/sys/module", module->data, NULL);
		struct stat status;

		stamp += stat(directory, &status) ? 0 : status.st_ino;
	}
	return stamp;
}

static int by_reach(gconstpointer key, gconstpointer element)
{
	uint64_t address = *(const uint64_t *)key, function = *(const uint64_t *)element;

	return address < function ? -1 : address - function >= HOOK_REACH;
}

uint64_t origin_plan__function_at(const struct origin_plan *plan, uint64_t address)
{
	const uint64_t *found = NULL;

	if (plan->addresses->len)
		found = bsearch(&address, plan->addresses->data, plan->addresses->len,
				sizeof(address), by_reach);
	return found ? *found : 0;
}
