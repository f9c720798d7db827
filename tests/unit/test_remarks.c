/* Which log lines and firmware refusals belong to a call or an event. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>

#include "recording/capture/remarks.h"
#include "util/json.h"

enum {
	CALLER = 100,
	NEIGHBOUR,
	WORKER,
	START = 1000,
	END = 2000,
};

static void log_line(struct remarks *remarks, uint32_t tid, uint64_t time, const char *text)
{
	struct ring_log_line line = { { RING_LOG_LINE, sizeof(line), tid, time }, tid != WORKER };

	g_strlcpy(line.text, text, sizeof(line.text));
	remarks__add(remarks, &line.header);
}

static void refuse(struct remarks *remarks, uint32_t tid, uint64_t time, uint16_t opcode)
{
	struct ring_firmware refusal = {
		{ RING_FIRMWARE, sizeof(refusal), tid, time }, opcode, 3, 9
	};

	remarks__add(remarks, &refusal.header);
}

/* Takes @notes, which may be NULL. */
static void expect(json_t *notes, const char *text)
{
	g_autofree char *dumped = json_dumps(notes, JSON_COMPACT);

	assert_string_equal(dumped ?: "", text);
	json_decref(notes);
}

static json_t *notes_of_call(struct remarks *remarks, int err)
{
	struct record call = { .call = { .err = err, .duration_ns = END - START } };

	remarks__note_call(remarks, &call, &(struct ring_header){ .tid = CALLER, .time = START });
	return call.json;
}

static void the_stamps_of_an_older_console_are_dropped(void **state G_GNUC_UNUSED)
{
	struct remarks *remarks = remarks__new();

	log_line(remarks, CALLER, START + 1, "[   19.514466] rdma_rxe: one");
	log_line(remarks, CALLER, START + 2, "[   19.514467][  T167] two");
	log_line(remarks, CALLER, START + 3, "[drm] three");
	expect(notes_of_call(remarks, EINVAL),
	       "{\"kernel_log\":[\"rdma_rxe: one\",\"two\",\"[drm] three\"]}");
	remarks__free(remarks);
}

static void a_call_gets_its_own_lines_and_those_of_rdma_workers(void **state G_GNUC_UNUSED)
{
	struct remarks *remarks = remarks__new();

	log_line(remarks, CALLER, START - 1, "mlx5_core: before");
	log_line(remarks, CALLER, START + 1, "own, at ffff888012345678");
	log_line(remarks, NEIGHBOUR, START + 2, "mlx5_core: of another program");
	log_line(remarks, WORKER, START + 3, "usb 1-1: new device");
	log_line(remarks, WORKER, START + 4, "mlx4_core: of a worker");
	log_line(remarks, CALLER, END + 1, "mlx5_core: after");
	expect(notes_of_call(remarks, 0), "");
	expect(notes_of_call(remarks, EINVAL),
	       "{\"kernel_log\":[\"own, at <address>\",\"mlx4_core: of a worker\"]}");
	remarks__free(remarks);
}

static void of_a_warning_only_the_headline_stays(void **state G_GNUC_UNUSED)
{
	static const char *const lines[] = { "------------[ cut here ]------------",
					     "WARNING: CPU: 0 PID: 100 at a.c:1 f+0x1/0x2",
					     "RAX: 0 RBX: 1",
					     " ib_uverbs_ioctl+0x1/0x2 [ib_uverbs]",
					     "---[ end trace 0 ]---",
					     "later" };
	struct remarks *remarks = remarks__new();

	for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
		log_line(remarks, CALLER, START + i, lines[i]);
	expect(notes_of_call(remarks, EINVAL),
	       "{\"kernel_log\":[\"WARNING: CPU: 0 PID: 100 at a.c:1 f+0x1/0x2\",\"later\"]}");
	remarks__free(remarks);
}

static void a_call_gets_the_first_refusal_of_its_own(void **state G_GNUC_UNUSED)
{
	struct remarks *remarks = remarks__new();

	refuse(remarks, CALLER, START - 1, 1);
	refuse(remarks, NEIGHBOUR, START + 1, 2);
	refuse(remarks, CALLER, START + 2, 3);
	refuse(remarks, CALLER, START + 3, 4);
	expect(notes_of_call(remarks, EINVAL),
	       "{\"firmware\":{\"opcode\":3,\"status\":3,\"syndrome\":9}}");
	remarks__free(remarks);
}

static void an_event_gets_recent_rdma_lines_that_no_call_made(void **state G_GNUC_UNUSED)
{
	struct remarks *remarks = remarks__new();
	json_t *soon = json_object(), *late = json_object();

	log_line(remarks, CALLER, START + 1, "mlx5_core: in a call");
	log_line(remarks, WORKER, END + 1, "mlx5_core: Link down");
	log_line(remarks, WORKER, END + 2, "usb 1-1: new device");
	expect(notes_of_call(remarks, 0), "");
	remarks__note_event(remarks, soon, END + 3);
	remarks__note_event(remarks, late, 2000000000);
	expect(soon, "{\"kernel_log\":[\"mlx5_core: Link down\"]}");
	remarks__start_section(remarks, END + 4);
	remarks__note_event(remarks, late, END + 5);
	expect(late, "{}");
	remarks__free(remarks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_stamps_of_an_older_console_are_dropped),
		cmocka_unit_test(a_call_gets_its_own_lines_and_those_of_rdma_workers),
		cmocka_unit_test(of_a_warning_only_the_headline_stays),
		cmocka_unit_test(a_call_gets_the_first_refusal_of_its_own),
		cmocka_unit_test(an_event_gets_recent_rdma_lines_that_no_call_made),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
