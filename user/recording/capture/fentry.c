/* Finds the targets of fentry and fexit programs on libbpf's behalf. */
#include "recording/capture/fentry.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "locate/binary/types.h"
#include "recording/capture/probe_set.h"
#include "recording/host/bpf_compat.h"

/* A descriptor of the kernel's own copy of @module's BTF, or -1. */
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

/* The id of @function, or 0. A module that is built in has its types among the kernel's. */
static uint32_t find(const struct kernel_function *function)
{
	const struct btf *btf = kernel__btf(function->module) ?: kernel__btf("vmlinux");
	const struct btf *base = btf ? btf__base_btf(btf) : NULL;

	for (const char *const *name = function->names; btf && *name; name++) {
		for (uint32_t id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(btf); id++) {
			const struct btf_type *type = btf__type_by_id(btf, id);

			if (btf_is_func(type) &&
			    !strcmp(btf__name_by_offset(btf, type->name_off), *name))
				return id;
		}
	}
	return 0;
}

bool fentry__can_find(const struct kernel_function *function)
{
	return find(function);
}

static int aim(struct bpf_prog_load_opts *options, const struct kernel_function *function)
{
	/* Nothing tells when libbpf is done with it, so it stays open until the next program. */
	static int module_btf = -1;

	if (module_btf >= 0)
		close(module_btf);
	module_btf = strcmp(function->module, "vmlinux") ? open_kernel_copy(function->module) : -1;
	options->attach_btf_obj_fd = MAX(module_btf, 0);
	options->attach_btf_id = find(function);
	return options->attach_btf_id ? 0 : -ESRCH;
}

static int prepare(struct bpf_program *program, struct bpf_prog_load_opts *options,
		   long cookie G_GNUC_UNUSED)
{
	bpf_compat__hide_callbacks(program);
	return aim(options, program__function(program));
}

int fentry__load_copy(const struct bpf_program *program, const struct kernel_function *function)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .expected_attach_type = bpf_program__expected_attach_type(program));

	return aim(&options, function) ?:
		       bpf_prog_load(BPF_PROG_TYPE_TRACING, bpf_program__name(program),
				     "Dual BSD/GPL", bpf_program__insns(program),
				     bpf_program__insn_cnt(program), &options);
}

void fentry__init(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = prepare);
	static bool done;

	if (done)
		return;
	done = true;
	bpf_compat__init();
	libbpf_register_prog_handler("fentry/", BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, &handler);
	libbpf_register_prog_handler("fexit/", BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, &handler);
}
