/* Looks for a binary's DWARF. A file's name only makes it a candidate: its build id decides. */
#include <bpf/btf.h>
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "locate/debuginfo/debuginfo_private.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"
#define MAX_BUILD_ID 64
#define MAX_DEPTH 14
#define MAX_ENTRIES 400000

struct search {
	const char *module;
	uint8_t id[MAX_BUILD_ID];
	size_t id_size;
	unsigned entries;
};

/* libdw's own search would ask debuginfod for every candidate that lacks DWARF. */
static int no_separate_file(Dwfl_Module *module G_GNUC_UNUSED, void **data G_GNUC_UNUSED,
			    const char *name G_GNUC_UNUSED, Dwarf_Addr base G_GNUC_UNUSED,
			    const char *file G_GNUC_UNUSED, const char *link G_GNUC_UNUSED,
			    GElf_Word crc G_GNUC_UNUSED, char **found G_GNUC_UNUSED)
{
	return -1;
}

static const Dwfl_Callbacks callbacks = {
	.find_debuginfo = no_separate_file,
	.section_address = dwfl_offline_section_address,
};

static bool has_dwarf_of(const struct search *search, Dwfl_Module *module)
{
	const unsigned char *id;
	Dwarf_Addr unused;

	return dwfl_module_build_id(module, &id, &unused) == (int)search->id_size &&
	       !memcmp(id, search->id, search->id_size) && dwfl_module_getdwarf(module, &unused);
}

static struct debuginfo *try_file(const struct search *search, const char *path)
{
	struct debuginfo info = {};
	int fd = module_file__open(path);

	if (fd < 0)
		return NULL;
	info.session = dwfl_begin(&callbacks);
	info.module = dwfl_report_offline(info.session, search->module, path, fd);
	/* libdw takes the descriptor only if it succeeds. */
	if (!info.module)
		close(fd);
	if (!info.module || dwfl_report_end(info.session, NULL, NULL) ||
	    !has_dwarf_of(search, info.module)) {
		dwfl_end(info.session);
		return NULL;
	}
	info.path = g_strdup(path);
	info.btf = btf__new_empty();
	info.type_ids = g_hash_table_new(NULL, NULL);
	return g_memdup2(&info, sizeof(info));
}

/* "rdma_rxe.ko", "rdma-rxe.ko.xz", "rdma_rxe.ko.debug", "vmlinux-6.1.0". */
static bool is_candidate(const struct search *search, const char *file)
{
	g_autofree char *name = g_strdelimit(g_strdup(file), "-", '_');

	if (!g_str_has_prefix(name, search->module))
		return false;
	return g_str_equal(search->module, "vmlinux") ||
	       g_str_has_prefix(name + strlen(search->module), ".ko") ||
	       g_str_has_prefix(name + strlen(search->module), ".debug");
}

/* Whether a directory is on the way to where packages and kernel trees keep RDMA drivers and the
 * modules below them. */
static bool is_likely(const char *parent, const char *name)
{
	static const char *const likely[] = { "usr",	    "lib",     "debug",	       "boot",
					      "modules",    "kernel",  "drivers",      "extra",
					      "infiniband", "updates", "weak-updates", "net",
					      "ethernet",   NULL };

	return g_strv_contains(likely, name) || g_str_has_suffix(parent, "/modules") ||
	       strstr(parent, "/infiniband") || strstr(parent, "/ethernet") ||
	       strstr(parent, "/extra") || strstr(parent, "/updates");
}

static struct debuginfo *walk(struct search *search, const char *directory, bool everywhere,
			      unsigned depth)
{
	DIR *entries = depth < MAX_DEPTH ? opendir(directory) : NULL;
	struct debuginfo *info = NULL;
	const struct dirent *entry;

	while (entries && !info && ++search->entries < MAX_ENTRIES && (entry = readdir(entries))) {
		g_autofree char *path = g_build_filename(directory, entry->d_name, NULL);
		bool likely = is_likely(directory, entry->d_name);

		if (entry->d_name[0] == '.')
			continue;
		if (entry->d_type != DT_DIR && is_candidate(search, entry->d_name))
			info = try_file(search, path);
		else if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
			info = everywhere || likely ? walk(search, path, everywhere, depth + 1) :
						      NULL;
	}
	if (entries)
		closedir(entries);
	return info;
}

static struct debuginfo *try_directory(struct search *search, const char *directory,
				       const char *build_id)
{
	g_autofree char *link =
		g_strdup_printf("%s/.build-id/%.2s/%s.debug", directory, build_id, build_id + 2);

	return try_file(search, link) ?: walk(search, directory, false, 0);
}

/* The standard search of libdw ends at debuginfod, and needs only a module with the build id. */
static struct debuginfo *ask_debuginfod(const struct search *search)
{
	const char *servers = g_getenv("DEBUGINFOD_URLS");
	struct debuginfo *info = NULL;
	g_autofree char *path = NULL;
	Dwfl_Module *module;
	char *name = NULL;
	Dwfl *session;
	int fd = -1;

	if (!servers || !*servers)
		return NULL;
	session = dwfl_begin(&callbacks);
	module = dwfl_report_module(session, search->module, 0, 1);
	if (module && !dwfl_module_report_build_id(module, search->id, search->id_size, 0))
		fd = dwfl_standard_find_debuginfo(module, NULL, search->module, 0, NULL, NULL, 0,
						  &name);
	if (fd >= 0) {
		path = g_strdup_printf("/proc/self/fd/%d", fd);
		info = try_file(search, path);
		close(fd);
	}
	free(name);
	dwfl_end(session);
	return info;
}

static bool parse_build_id(struct search *search, const char *text)
{
	for (; g_ascii_isxdigit(text[0]) && g_ascii_isxdigit(text[1]); text += 2) {
		if (search->id_size == MAX_BUILD_ID)
			return false;
		search->id[search->id_size++] =
			g_ascii_xdigit_value(text[0]) << 4 | g_ascii_xdigit_value(text[1]);
	}
	return !*text && search->id_size > 1;
}

static struct debuginfo *look(const char *module, const char *build_id, const char *own_file,
			      const char *debug_dir)
{
	struct search search = { .module = module };
	struct debuginfo *info = NULL;

	if (!parse_build_id(&search, build_id))
		return NULL;
	if (debug_dir)
		info = try_file(&search, debug_dir) ?: try_directory(&search, debug_dir, build_id);
	info = info ?: try_directory(&search, SYSTEM_DEBUG_DIR, build_id);
	if (!info)
		info = own_file ? try_file(&search, own_file) :
				  walk(&search, "/lib/modules", false, 0);
	if (!info && debug_dir)
		info = walk(&search, debug_dir, true, 0);
	return info ?: ask_debuginfod(&search);
}

struct debuginfo *debuginfo__find(const char *module, const char *build_id, const char *own_file,
				  const char *debug_dir)
{
	static GHashTable *found;
	g_autofree char *key = g_strconcat(build_id, " ", debug_dir, NULL);
	struct debuginfo *info;

	if (!found)
		found = g_hash_table_new(g_str_hash, g_str_equal);
	if (g_hash_table_lookup_extended(found, key, NULL, (void **)&info))
		return info;
	info = look(module, build_id, own_file, debug_dir);
	g_hash_table_insert(found, g_steal_pointer(&key), info);
	return info;
}

struct debuginfo *debuginfo__of_image(const struct image *image, const char *debug_dir)
{
	return debuginfo__find(image__name(image), image__build_id(image), image__path(image),
			       debug_dir);
}
