/* Reads from BTF which functions cannot return an errno. */
#include <bpf/btf.h>
#include <string.h>

#include "locate/origin/callgraph.h"

struct result_types {
	struct btf *vmlinux;
	GPtrArray *modules; /* struct btf */
	GHashTable *by_image; /* tables from a function's name to whether it can fail */
	GHashTable *of_vmlinux;
};

static bool can_hold_errno(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);

	while (btf_is_mod(type) || btf_is_typedef(type))
		type = btf__type_by_id(btf, type->type);
	return btf_is_ptr(type) || (btf_is_int(type) && type->size >= sizeof(int));
}

static GHashTable *read_functions(const struct btf *btf)
{
	const struct btf *base = btf__base_btf(btf);
	GHashTable *functions = g_hash_table_new(g_str_hash, g_str_equal);

	for (uint32_t id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);
		char *name;

		if (!btf_is_func(type))
			continue;
		name = (char *)btf__name_by_offset(btf, type->name_off);
		if (can_hold_errno(btf, btf__type_by_id(btf, type->type)->type))
			g_hash_table_insert(functions, name, GINT_TO_POINTER(true));
		else if (!g_hash_table_contains(functions, name))
			g_hash_table_insert(functions, name, GINT_TO_POINTER(false));
	}
	return functions;
}

struct result_types *result_types__load(struct image *const *images, size_t count)
{
	struct result_types *types = g_new0(struct result_types, 1);

	types->modules = g_ptr_array_new_with_free_func((GDestroyNotify)btf__free);
	types->by_image =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	types->vmlinux = btf__parse_raw("/sys/kernel/btf/vmlinux");
	if (!types->vmlinux)
		return types;
	types->of_vmlinux = read_functions(types->vmlinux);
	g_hash_table_insert(types->by_image, NULL, types->of_vmlinux);

	for (size_t i = 0; i < count; i++) {
		g_autofree char *path =
			g_strconcat("/sys/kernel/btf/", image__name(images[i]), NULL);
		struct btf *btf;

		if (!strcmp(image__name(images[i]), "vmlinux") ||
		    !(btf = btf__parse_raw_split(path, types->vmlinux)))
			continue;
		g_ptr_array_add(types->modules, btf);
		g_hash_table_insert(types->by_image, images[i], read_functions(btf));
	}
	return types;
}

bool result_types__rule_out(const struct result_types *types, const struct image *image,
			    const char *function)
{
	GHashTable *functions;
	gpointer can_fail;

	if (!types)
		return false;
	functions = image && strcmp(image__name(image), "vmlinux") ?
			    g_hash_table_lookup(types->by_image, image) :
			    types->of_vmlinux;
	return functions && g_hash_table_lookup_extended(functions, function, NULL, &can_fail) &&
	       !can_fail;
}

void result_types__free(struct result_types *types)
{
	g_hash_table_unref(types->by_image);
	g_ptr_array_unref(types->modules);
	btf__free(types->vmlinux);
	g_free(types);
}
