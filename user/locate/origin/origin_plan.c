/* Finds the modules that verbs run in, has them analysed, and turns the result into addresses. */
#include "locate/origin/origin_plan.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "locate/binary/image_modules.h"
#include "locate/binary/types.h"
#include "locate/origin/callgraph.h"
#include "model/kernel_function.h"
#include "model/list.h"
#include "recording/host/ftrace_fs.h"
#include "util/error.h"
#include "util/intern.h"

/* One file, whose key is inside it: a host has one set of modules at a time. */
#define CACHE_DIRECTORY "/var/cache/verbtrace"
#define CACHE_FILE CACHE_DIRECTORY "/origins.json"

/* Raise it when the choice of functions changes, to outdate what was cached. */
#define ANALYSIS_REVISION "5"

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

/* The users of ib_core: front ends, drivers, and protocols such as NVMe-oF. */
static GPtrArray *find_users(const GPtrArray *modules)
{
	const struct module *core = modules__find(modules, "ib_core");
	GPtrArray *users = g_ptr_array_new();

	for (guint i = 0; core && i < modules->len; i++) {
		const struct module *module = modules->pdata[i];

		if (module__is_held_by(core, module->name) && strcmp(module->name, "verbtrace"))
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
static GPtrArray *all_functions(const GPtrArray *images)
{
	g_autofree char *traceable = tracefs__read("available_filter_functions");
	g_auto(GStrv) lines = g_strsplit(traceable ?: "", "\n", 0);
	g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
	GPtrArray *functions = g_ptr_array_new();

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
				g_ptr_array_add(functions, (gpointer)symbol);
		}
	}
	return functions;
}

/* A function in memory is in the section "", and its offset is its address. */
static void add_function(json_t *analysis, const struct symbol *function)
{
	json_t *module = json_object_get(analysis, image__name(function->image));
	const struct section *holder = symbol__section(function);
	uint64_t offset = function->address - (holder ? holder->address : 0);
	const char *section = holder ? holder->name : "";

	if (g_str_has_prefix(section, ".init") || origin_plan__is_entry(function->name))
		return;
	if (!json_object_get(module, section))
		json_object_set_new(module, section, json_array());
	json_array_append_new(json_object_get(module, section), json_integer(offset));
}

/* Gives {module: {section: [offset]}}. It is *@lasting unless it holds an address. */
static int analyse(const GPtrArray *modules, json_t **analysis, bool *lasting)
{
	g_autoptr(GPtrArray) images = g_ptr_array_new();
	g_autoptr(GPtrArray) functions = NULL;
	size_t top_count = 0;
	int err = open_images(modules, images, &top_count);

	if (err)
		return err;
	if (!modules__find(modules, "ib_core") &&
	    g_file_test("/sys/class/infiniband", G_FILE_TEST_EXISTS))
		return fail(-EOPNOTSUPP, "RDMA is built into this kernel, and only modules can be "
					 "analysed (build it with CONFIG_INFINIBAND=m)");
	*analysis = json_object();
	*lasting = images->len;
	if (!images->len)
		return 0;
	for (guint i = 0; i < images->len; i++) {
		json_object_set_new(*analysis, image__name(images->pdata[i]), json_object());
		*lasting &= image__path(images->pdata[i]) != NULL;
	}
	functions = arch__of_host()->decode ?
			    callgraph__error_sources((struct image **)images->pdata, images->len,
						     top_count, true) :
			    all_functions(images);
	for (guint i = 0; i < functions->len; i++)
		add_function(*analysis, functions->pdata[i]);
	return 0;
}

static int add_addresses(struct origin_plan *plan, const char *module, json_t *sections)
{
	const char *section;
	json_t *offsets;

	g_hash_table_add(plan->modules, (gpointer)intern(module));
	json_object_foreach(sections, section, offsets) {
		uint64_t start = *section ? module__section_address(module, section) : 0;

		if (*section && !start)
			return fail(
				-EPERM,
				"the kernel hides where %s is loaded (run as root, with the sysctl "
				"kernel.kptr_restrict below 2)",
				module);
		for (size_t i = 0; i < json_array_size(offsets); i++) {
			uint64_t address = start + json_integer_value(json_array_get(offsets, i));

			g_array_append_val(plan->addresses, address);
		}
	}
	return 0;
}

static int by_value(gconstpointer left, gconstpointer right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return a < b ? -1 : a > b;
}

/* The cache chooses where root puts probes, so it counts only if nobody else can write to it. */
static bool cache_is_safe(void)
{
	struct stat status;

	return !lstat(CACHE_DIRECTORY, &status) && S_ISDIR(status.st_mode) &&
	       status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static json_t *load_cache(const char *key)
{
	g_autofree char *text = NULL;
	json_auto_t *file = NULL;

	if (cache_is_safe() && g_file_get_contents(CACHE_FILE, &text, NULL, NULL))
		file = json_loads(text, 0, NULL);
	return json_incref(json_object_get(file, key));
}

static void save_cache(const char *key, const json_t *value)
{
	json_auto_t *file = json_pack("{sO}", key, value);
	g_autofree char *text = json_dumps(file, JSON_COMPACT);

	mkdir(CACHE_DIRECTORY, 0755);
	if (text && cache_is_safe())
		g_file_set_contents_full(CACHE_FILE, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644,
					 NULL);
}

/* From the cache, or from earlier in this process if it could not go there. A new reference. */
static int find_analysis(json_t **analysis)
{
	static json_t *passing;
	g_autoptr(GPtrArray) modules = modules__list();
	g_autofree char *key = key_of(modules, false), *place = NULL;
	bool lasting = false;
	int err;

	*analysis = key ? load_cache(key) : NULL;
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
		save_cache(key, *analysis);
	json_decref(passing);
	passing = json_pack("{sO}", place, *analysis);
	return 0;
}

int origin_plan__make(struct origin_plan **plan)
{
	json_auto_t *analysis = NULL;
	const char *module;
	json_t *sections;
	int err;

	kernel__refresh();
	err = find_analysis(&analysis);
	if (err)
		return err;
	*plan = g_new(struct origin_plan, 1);
	(*plan)->modules = g_hash_table_new(g_str_hash, g_str_equal);
	(*plan)->addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	json_object_foreach(analysis, module, sections)
		err = err ?: add_addresses(*plan, module, sections);
	g_array_sort((*plan)->addresses, by_value);
	if (err)
		g_clear_pointer(plan, origin_plan__free);
	return err;
}

void origin_plan__free(struct origin_plan *plan)
{
	if (!plan)
		return;
	g_array_unref(plan->addresses);
	g_hash_table_unref(plan->modules);
	g_free(plan);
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
