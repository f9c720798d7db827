/* What is made of the kernel stacks that the module reports. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "reproduction/inject/inside.h"

static void check(enum step_kind kind, struct inside_site description, const char *step,
		  const char *module, const char *callers)
{
	struct site *site = site__parse(kind, &description);
	g_autofree char *described = site__describe(site);
	g_autofree char *chain = site__callers(site);

	assert_string_equal(described, step);
	assert_string_equal(site->module ?: "", module);
	assert_string_equal(chain, callers);
	assert_int_equal(site__is_within(site, module), *module != 0);
	assert_int_equal(site__is_within(site, "create_qp"), !strcmp(module, "ib_core"));
	site__free(site);
}

static void names_the_first_function_in_a_module(void **state G_GNUC_UNUSED)
{
	check(STEP_ALLOCATION,
	      (struct inside_site){ .allocator = "__kmalloc_noprof",
				    .frames = "kmemdup+0x1/0x9\n"
					      "create_qp.part.0+0x153/0x1f0 [ib_core]\n"
					      "ib_uverbs_ioctl+0xbf/0x130 [ib_uverbs]\n"
					      "ib_uverbs_ioctl+0x9/0x130 [ib_uverbs]\n"
					      "bpf_trampoline_6442+0x4c/0xa3 [bpf]\n"
					      "do_syscall_64+0x82/0x190\n" },
	      "__kmalloc under create_qp", "ib_core", "kmemdup < create_qp < ib_uverbs_ioctl");
}

static void leaves_out_the_frames_of_fexit_programs(void **state G_GNUC_UNUSED)
{
	check(STEP_ALLOCATION,
	      (struct inside_site){ .allocator = "kmalloc",
				    .frames = "create_qp+0x153/0x1f0 [ib_core]\n"
					      "ib_create_qp_user+0x31/0x130 [ib_core]\n"
					      "bpf_trampoline_5368+0x4c/0xa3\n"
					      "ib_create_qp_user+0x9/0x130 [ib_core]\n"
					      "handler+0x59/0x130 [ib_uverbs]\n" },
	      "kmalloc in create_qp", "ib_core", "create_qp < ib_create_qp_user < handler");
}

static void names_the_sender_of_a_command(void **state G_GNUC_UNUSED)
{
	check(STEP_FIRMWARE,
	      (struct inside_site){ .opcode = 0x500,
				    .frames = "kprobe_ftrace_handler+0x1/0x9\n"
					      "cmd_exec+0x5/0xb00 [mlx5_core]\n"
					      "mlx5_cmd_do+0x1e/0x40 [mlx5_core]\n"
					      "mlx5_qpc_create_qp+0x6a/0x140 [mlx5_ib]\n" },
	      "CREATE_QP in mlx5_qpc_create_qp", "mlx5_ib", "mlx5_qpc_create_qp");
}

static void takes_stacks_without_modules_or_frames(void **state G_GNUC_UNUSED)
{
	check(STEP_ALLOCATION,
	      (struct inside_site){ .allocator = "vmalloc_user",
				    .frames = "rxe_queue_init+0x1/0x9\nrxe_create_cq+0x1/0x9\n" },
	      "vmalloc_user under rxe_queue_init", "", "rxe_queue_init < rxe_create_cq");
	check(STEP_ALLOCATION, (struct inside_site){ 0 }, "an allocator under unknown", "", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_the_first_function_in_a_module),
		cmocka_unit_test(leaves_out_the_frames_of_fexit_programs),
		cmocka_unit_test(names_the_sender_of_a_command),
		cmocka_unit_test(takes_stacks_without_modules_or_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
