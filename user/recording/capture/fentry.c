/* Finds the targets of fentry and fexit programs on libbpf's behalf. */
#include "recording/capture/fentry.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "recording/capture/probe_set.h"

#define BTF_DIRECTORY "/sys/kernel/btf"

struct kernel_part {
	struct btf *btf;
	int fd; /* of the kernel's copy; 0 for vmlinux, as the system call wants it */
};

/* By module name. A part lives as long as the process does. */
static GHashTable *parts;

static int open_kernel_copy(const char *module)
{
	for (uint32_t id = 0; !bpf_btf_get_next_id(id, &id);) {
		char name[64] = "";
		struct bpf_btf_info info = { .name = (uintptr_t)name, .name_len = sizeof(name) };
		uint32_t size = sizeof(info);
		int fd = bpf_btf_get_fd_by_id(id);

		if (fd < 0)
			continue;
		if (!bpf_obj_get_info_by_fd(fd, &info, &size) && info.kernel_btf &&
		    !strcmp(name, module))
			return fd;
		close(fd);
	}
	return -1;
}

static const struct kernel_part *part_named(const char *module, struct btf *base)
{
	struct kernel_part *part = g_hash_table_lookup(parts, module);
	g_autofree char *path = g_build_filename(BTF_DIRECTORY, module, NULL);
	struct btf *btf = part ? NULL : btf__parse_raw_split(path, base);

	if (!btf)
		return part;
	part = g_new(struct kernel_part, 1);
	*part = (struct kernel_part){ btf, base ? open_kernel_copy(module) : 0 };
	g_hash_table_insert(parts, g_strdup(module), part);
	return part;
}

/* The id of @function among the types that @part adds to its base, or 0. */
static uint32_t find_in(const struct kernel_part *part, const char *function)
{
	const struct btf *base = part ? btf__base_btf(part->btf) : NULL;
	uint32_t end = part ? btf__type_cnt(part->btf) : 0;

	for (uint32_t id = base ? btf__type_cnt(base) : 1; id < end; id++) {
		const struct btf_type *type = btf__type_by_id(part->btf, id);

		if (btf_is_func(type) &&
		    !strcmp(btf__name_by_offset(part->btf, type->name_off), function))
			return id;
	}
	return 0;
}

/* A module that is built in has its types among the kernel's. */
static uint32_t find(const struct kernel_function *function, int *fd)
{
	const struct kernel_part *vmlinux = part_named("vmlinux", NULL);
	const struct kernel_part *part =
		vmlinux ? part_named(function->module, vmlinux->btf) ?: vmlinux : NULL;
	uint32_t id = 0;

	for (const char *const *name = function->names; part && !id && *name; name++)
		id = find_in(part, *name);
	*fd = part ? part->fd : 0;
	return id;
}

bool fentry__can_find(const struct kernel_function *function)
{
	int fd;

	return find(function, &fd);
}

static int prepare(struct bpf_program *program, struct bpf_prog_load_opts *options,
		   long cookie G_GNUC_UNUSED)
{
	int fd;

	options->attach_btf_id = find(program__function(program), &fd);
	options->attach_btf_obj_fd = fd;
	return options->attach_btf_id ? 0 : -ESRCH;
}

static int attach(const struct bpf_program *program, long cookie G_GNUC_UNUSED,
		  struct bpf_link **link)
{
	*link = bpf_program__attach_trace(program);
	return *link ? 0 : -errno;
}

void fentry__init(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = prepare,
		    .prog_attach_fn = attach);

	if (parts)
		return;
	parts = g_hash_table_new(g_str_hash, g_str_equal);
	libbpf_register_prog_handler("fentry/", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, &handler);
	libbpf_register_prog_handler("fexit/", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, &handler);
}
