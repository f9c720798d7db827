/* Finds what the kernel's BPF lacks, and changes the maps and functions that it would reject. */
#include "recording/host/bpf_compat.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>

#include "locate/binary/types.h"
#include "util/error.h"

/* Of a map that stands in for task storage. Its memory is all taken at once. */
#define TASK_MAP_BYTES (16 << 20)
#define MAX_TASKS 65536

static bool lacks_helper(const char *name, enum bpf_func_id helper)
{
	g_auto(GStrv) feigned = g_strsplit(g_getenv("VERBTRACE_BPF_LACKS") ?: "", ",", 0);

	return g_strv_contains((const char *const *)feigned, name) ||
	       !libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, helper, NULL);
}

struct rlimit bpf_compat__lift_memlock(void)
{
	struct rlimit before = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &before);
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	return before;
}

const struct bpf_lacks *bpf_compat__lacks(void)
{
	static struct bpf_lacks lacks;
	static bool known;
	struct rlimit memlock;

	if (known)
		return &lacks;
	known = true;
	memlock = bpf_compat__lift_memlock();
	lacks.task_storage = lacks_helper("task_storage", BPF_FUNC_task_storage_get);
	lacks.task_pt_regs =
		lacks.task_storage || lacks_helper("task_pt_regs", BPF_FUNC_task_pt_regs);
	lacks.find_vma = lacks.task_storage || lacks_helper("find_vma", BPF_FUNC_find_vma);
	lacks.func_ip = lacks_helper("func_ip", BPF_FUNC_get_func_ip);
	lacks.attach_cookie = lacks_helper("attach_cookie", BPF_FUNC_get_attach_cookie);
	setrlimit(RLIMIT_MEMLOCK, &memlock);
	return &lacks;
}

/* The capture empties its own two maps as tasks exit. From any other, old entries have to age out.
 */
static void replace_task_storage(struct bpf_map *map)
{
	bool is_emptied = g_str_equal(bpf_map__name(map), "followed") ||
			  g_str_equal(bpf_map__name(map), "threads");

	bpf_map__set_type(map, is_emptied ? BPF_MAP_TYPE_HASH : BPF_MAP_TYPE_LRU_HASH);
	bpf_map__set_key_size(map, sizeof(uint64_t));
	bpf_map__set_map_flags(map, 0);
	bpf_map__set_max_entries(
		map, is_emptied ? MIN(TASK_MAP_BYTES / bpf_map__value_size(map), MAX_TASKS) : 4096);
}

/* Until BPF had an allocator of its own, a probe with a map that grows made the kernel warn. */
static void preallocate(struct bpf_map *map)
{
	static int can_grow = -1;

	if (can_grow < 0)
		can_grow = kernel__btf("vmlinux") &&
			   btf__find_by_name_kind(kernel__btf("vmlinux"), "bpf_mem_alloc",
						  BTF_KIND_STRUCT) > 0;
	if (!can_grow)
		bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
}

static bool takes_pointer(const struct btf *btf, const struct btf_type *function)
{
	const struct btf_type *prototype = btf__type_by_id(btf, function->type);

	for (int i = 0; i < btf_vlen(prototype); i++)
		if (btf_is_ptr(btf__type_by_id(
			    btf, btf__resolve_type(btf, btf_params(prototype)[i].type))))
			return true;
	return false;
}

/* A static function may take anything, but the verifier goes through it again for every call. */
static void make_functions_static(struct bpf_object *object)
{
	const struct btf *btf = bpf_object__btf(object);

	for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
		struct btf_type *type = (struct btf_type *)btf__type_by_id(btf, id);

		if (btf_is_func(type) && takes_pointer(btf, type) &&
		    !bpf_object__find_program_by_name(object,
						      btf__name_by_offset(btf, type->name_off)))
			type->info = BTF_KIND_FUNC << 24 | BTF_FUNC_STATIC;
	}
}

int bpf_compat__adapt(struct bpf_object *object)
{
	const struct bpf_lacks *lacks = bpf_compat__lacks();
	struct bpf_map *map = bpf_object__find_map_by_name(object, BPF_LACKS_SECTION);
	int err = map ? bpf_map__set_initial_value(map, lacks, sizeof(*lacks)) : 0;

	if (err)
		return fail_errno(err, "cannot tell the BPF programs what the kernel lacks");
	bpf_object__for_each_map(map, object) {
		if (bpf_map__type(map) == BPF_MAP_TYPE_TASK_STORAGE && lacks->task_storage)
			replace_task_storage(map);
		else if (bpf_map__type(map) == BPF_MAP_TYPE_HASH &&
			 bpf_map__map_flags(map) & BPF_F_NO_PREALLOC)
			preallocate(map);
	}
	if (lacks->task_storage)
		make_functions_static(object);
	return 0;
}

/*
 * The verifier rejects a function's address before it looks for dead code, and a function that
 * nothing leads to as well. A call has the same operand, and passes both tests.
 */
void bpf_compat__hide_callbacks(struct bpf_program *program)
{
	struct bpf_insn *insn = (struct bpf_insn *)bpf_program__insns(program);

	if (!bpf_compat__lacks()->task_storage)
		return;
	for (size_t i = 0; i + 1 < bpf_program__insn_cnt(program); i++, insn++) {
		if (insn->code != (BPF_LD | BPF_IMM | BPF_DW) || insn->src_reg != BPF_PSEUDO_FUNC)
			continue;
		insn[0] = (struct bpf_insn){ BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL,
					     .imm = insn->imm };
		insn[1] = (struct bpf_insn){ .code = BPF_JMP | BPF_JA };
	}
}

static int prepare(struct bpf_program *program, struct bpf_prog_load_opts *options,
		   long cookie G_GNUC_UNUSED)
{
	bpf_compat__hide_callbacks(program);
	if (bpf_program__type(program) == BPF_PROG_TYPE_LSM) {
		g_autofree char *hook = g_strconcat(
			"bpf_lsm_", strchr(bpf_program__section_name(program), '/') + 1, NULL);
		int id = libbpf_find_vmlinux_btf_id(hook, BPF_TRACE_FENTRY);

		options->attach_btf_id = MAX(id, 0);
	}
	return 0;
}

static int attach_lsm(const struct bpf_program *program, long cookie G_GNUC_UNUSED,
		      struct bpf_link **link)
{
	*link = bpf_program__attach_lsm(program);
	return *link ? 0 : -errno;
}

/* Besides fexit programs, these are the kinds that finish a call, and so may look for a mapping. */
void bpf_compat__init(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .prog_prepare_load_fn = prepare);

	if (!bpf_compat__lacks()->task_storage)
		return;
	bpf_compat__lift_memlock();
	libbpf_register_prog_handler("kretprobe/", BPF_PROG_TYPE_KPROBE, 0, &handler);
	handler.prog_attach_fn = attach_lsm;
	libbpf_register_prog_handler("lsm/", BPF_PROG_TYPE_LSM, BPF_LSM_MAC, &handler);
}
