/* Kernel log lines are sorted rightly, and lose their addresses. */
#include "scratch.h"
#include "util/kernel_log.h"

static void lines_are_sorted(UNUSED_STATE)
{
	static const struct {
		enum kernel_line_kind kind;
		const char *text;
	} lines[] = {
		{ KERNEL_LINE_TROUBLE,
		  "WARNING: CPU: 1 PID: 9 at rxe_pool.c:116 rxe_pool_cleanup+0x1/0x2" },
		{ KERNEL_LINE_TROUBLE,
		  "BUG: kernel NULL pointer dereference, address: 0000000000000008" },
		{ KERNEL_LINE_TROUBLE, "watchdog: BUG: soft lockup - CPU#0 stuck for 22s!" },
		{ KERNEL_LINE_TROUBLE, "INFO: task app:77 blocked for more than 120 seconds." },
		{ KERNEL_LINE_FRAME, " ib_uverbs_ioctl+0x9c/0x110 [ib_uverbs]" },
		{ KERNEL_LINE_FRAME, "RIP: 0010:rxe_pool_cleanup+0x1/0x2 [rdma_rxe]" },
		{ KERNEL_LINE_RDMA, "infiniband rxe0: set active" },
		{ KERNEL_LINE_RDMA, "mlx5_core 0000:3b:00.0: CREATE_QP(0x500) op_mod(0x0) failed" },
		{ KERNEL_LINE_RDMA,
		  "[qedr_check_qp_attrs:1213(qedr0)]create qp: unsupported inline size" },
		{ KERNEL_LINE_OTHER, " ? rxe_requester+0x11/0x22 [rdma_rxe]" },
		{ KERNEL_LINE_OTHER, "Modules linked in: rdma_rxe ib_core" },
		{ KERNEL_LINE_OTHER, "RAX: 0000000000000001 RBX: ffff888004a1b2c0" },
		{ KERNEL_LINE_OTHER, "systemd: using default process limits for fib_trie" },
		{ KERNEL_LINE_OTHER, "trace_kprobe: Could not probe notrace function rxe_post" },
	};
	struct kernel_line line;

	for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
		g_autofree char *record = g_strdup_printf("4,1,2,-;%s\n", lines[i].text);

		assert_true(kernel_line__parse(&line, record));
		if (line.kind != lines[i].kind)
			fail_msg("'%s' is of kind %d", lines[i].text, line.kind);
	}
}

static void a_record_is_read(UNUSED_STATE)
{
	struct kernel_line line;

	assert_true(kernel_line__parse(
		&line,
		"11,7,1500,-;siw: qp 0xffff888004a1b2c0, len 4096; at FFFFFFFFC0123456\n DEVICE=x\n"));
	assert_string_equal(line.text, "siw: qp <address>, len 4096; at <address>");
	assert_true(line.level == 3 && line.time_ns == 1500000);
	assert_false(kernel_line__parse(&line, "no header"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_sorted),
		cmocka_unit_test(a_record_is_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
