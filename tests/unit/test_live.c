/* A running trace shows what a report would, soon and within bounded memory. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>

#include "forge.h"
#include "live/instruments.h"
#include "live/live.h"
#include "recording/trace/reader.h"
#include "render/line.h"
#include "scratch.h"
#include "util/clock.h"
#include "util/json.h"

#define FEED(viewer, ...) feed(viewer, RECORD_CALL, (const char *[]){ __VA_ARGS__, NULL })

static GString *shown;
static uint64_t now;

static void keep_line(struct display *display G_GNUC_UNUSED, const struct event *event)
{
	text_writer_auto writer = text_writer__for(NULL);

	line__add_event(&writer, event);
	g_string_append_printf(shown, "%s\n", writer.text->str);
}

static bool stay_open(struct display *display G_GNUC_UNUSED)
{
	return true;
}

static int forget_lines(struct display *display G_GNUC_UNUSED, bool interrupted G_GNUC_UNUSED)
{
	g_string_free(g_steal_pointer(&shown), TRUE);
	return 0;
}

static struct viewer *view(const struct filter *filter)
{
	static struct display lines = { keep_line, stay_open, forget_lines };

	shown = g_string_new(NULL);
	now = NS_PER_S;
	return live__new(&lines, filter, (struct live_options){ 0 });
}

/* Feeds the forged recording, with its calls as records of @type, on behalf of @pid and its file.
 */
static void feed_as(struct viewer *viewer, enum record_type type, uint32_t pid)
{
	struct trace_reader *reader;
	struct record record;

	assert_int_equal(trace_reader__open(&reader, "forged.data"), 0);
	while (trace_reader__next(reader, &record) > 0) {
		json_auto_t *json = json_copy(record.json);

		if (record.type == RECORD_PROCESS || record.type == RECORD_FILE)
			json__put(json, record.type == RECORD_FILE ? "file" : "pid",
				  json_integer(pid));
		record.type = record.type == RECORD_CALL ? type : record.type;
		record.call.pid = record.call.tid = record.call.file = pid;
		record.time_ns = now;
		record.json = json;
		viewer->take(viewer, &record);
	}
	trace_reader__close(reader);
}

static void feed(struct viewer *viewer, enum record_type type, const char *const *lines)
{
	forge__write("forged.data", lines);
	feed_as(viewer, type, 1);
}

static void assert_shown(const char *lines)
{
	assert_string_equal(shown->str, lines);
	g_string_truncate(shown, 0);
}

static void a_failure_waits_briefly_for_its_retry(UNUSED_STATE)
{
	struct viewer *viewer = view(&(struct filter){ 0 });

	FEED(viewer, "alloc_pd => pd=0", "create_cq cqe=99 channel=4294967295 => EINVAL");
	viewer->catch_up(viewer, now += 100 * NS_PER_MS);
	assert_shown("pd1 = alloc_pd\n");
	FEED(viewer, "create_cq cqe=9 channel=4294967295 => cq=1 cqe=9",
	     "alloc_mw pd=0 type=3 => EINVAL");
	viewer->catch_up(viewer, now + 150 * NS_PER_MS);
	assert_shown("create_cq cqe=99 => EINVAL  # recovered\ncq1 = create_cq cqe=9 => cqe=9\n");
	viewer->catch_up(viewer, now + 250 * NS_PER_MS);
	assert_shown("alloc_mw pd=pd1 type=3 => EINVAL\n");
	viewer->close(viewer, false);
}

static void a_full_look_ahead_ends_the_wait(UNUSED_STATE)
{
	struct viewer *viewer = view(&(struct filter){ .failed = true });

	FEED(viewer, "alloc_pd => ENOMEM");
	forge__write("forged.data", (const char *[]){ "query_port port_num=1", NULL });
	for (int i = 0; i < 4096; i++)
		feed_as(viewer, RECORD_CALL, 1);
	assert_shown("alloc_pd => ENOMEM\n");
	viewer->close(viewer, false);
}

static void an_unfinished_call_changes_nothing(UNUSED_STATE)
{
	struct viewer *viewer = view(&(struct filter){ 0 });

	FEED(viewer, "open_device", "alloc_pd => pd=0");
	feed(viewer, RECORD_UNFINISHED, (const char *[]){ "dealloc_pd pd=0", NULL });
	FEED(viewer, "dealloc_pd pd=0");
	assert_shown(
		"open_device\npd1 = alloc_pd\ndealloc_pd pd=pd1 <unfinished>\ndealloc_pd pd=pd1\n");
	viewer->close(viewer, false);
}

static void a_handle_that_may_have_been_reused_has_no_name(UNUSED_STATE)
{
	json_auto_t *unseen = json_pack("{si si}", "file", 1, "object_kind", OBJECT_CQ);
	struct viewer *viewer = view(&(struct filter){ .failed = true });

	FEED(viewer, "alloc_pd => pd=0", "create_cq cqe=1 => cq=1 cqe=1");
	viewer->take(viewer, &(struct record){ .type = RECORD_UNSEEN, .json = unseen });
	FEED(viewer, "create_cq cqe=1 => cq=2 cqe=1",
	     "create_qp pd=0 send_cq=1 recv_cq=2 => EINVAL");
	viewer->catch_up(viewer, UINT64_MAX);
	assert_shown("create_qp pd=pd1 send_cq=1 recv_cq=cq2 => EINVAL\n");
	viewer->close(viewer, false);
}

#define QP_EVENT(kind, number, rest)                                                      \
	("event {\"kind\": \"" kind "\", \"text\": \"" #number "\", \"qp_num\": " #number \
	 ", " rest "}")

static void an_error_that_stops_two_qps_is_shown_once(UNUSED_STATE)
{
	struct viewer *viewer = view(&(struct filter){ .failed = true });

	FEED(viewer, "create_qp => qp=1 qp_num=19",
	     QP_EVENT("completion", 17, "\"failed\": true, \"peer\": {\"qp_num\": 18}"),
	     QP_EVENT("qp_error", 18, "\"source\": \"driver\""),
	     QP_EVENT("qp_error", 22, "\"source\": \"driver\""),
	     QP_EVENT("completion", 21, "\"failed\": true, \"peer\": {\"qp_num\": 22}"),
	     QP_EVENT("qp_error", 19, "\"source\": \"qp_state\", \"device\": \"dev0\""),
	     QP_EVENT("qp_error", 20, "\"source\": \"qp_state\", \"device\": \"dev0\""));
	viewer->catch_up(viewer, UINT64_MAX);
	assert_shown("completion: 17\ncompletion: 21\nqp_error qp1: 19\n");
	viewer->close(viewer, false);
}

static bool may_drop(const struct filter *filter, const char *verb, bool polls_qps)
{
	return sieve__rule(filter, verb__named(verb), polls_qps).unwanted;
}

static void the_kernel_keeps_what_a_line_depends_on(UNUSED_STATE)
{
	g_autoptr(GHashTable) verbs = g_hash_table_new(g_str_hash, g_str_equal);
	const struct filter failed = { .failed = true }, regions = { .verbs = verbs };

	g_hash_table_add(verbs, "reg_mr");
	assert_true(may_drop(&failed, "create_qp", false) && may_drop(&failed, "reg_mr", true));
	assert_false(may_drop(&failed, "modify_qp", true) ||
		     may_drop(&failed, "get_context", false) ||
		     may_drop(&failed, "rdma_create_id", false));
	assert_true(may_drop(&failed, "mmap", true));
	assert_true(may_drop(&regions, "create_cq", true) && may_drop(&regions, "query_gid", true));
	assert_false(may_drop(&regions, "reg_mr", false) || may_drop(&regions, "dereg_mr", false) ||
		     may_drop(&regions, "alloc_pd", false));
}

/* ASan's allocator stands in for the C library's. */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak)); // NOLINT

static size_t heap_in_use(void)
{
	return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes() :
							 mallinfo2().uordblks;
}

static void processes_that_come_and_go_leave_nothing(UNUSED_STATE)
{
	struct viewer *viewer = view(&(struct filter){ 0 });
	size_t before = 0;

	forge__write("forged.data",
		     (const char *[]){ "process {\"comm\": \"app\"}", "open_device",
				       "alloc_pd => pd=0", "create_cq cqe=9 => cq=1 cqe=1",
				       "destroy_cq cq=1", "create_qp pd=0 => qp=1 qp_num=17",
				       "modify_qp qp=1 => EINVAL", "rdma_create_id => id=0",
				       "rdma_get_cm_event => id=0 event=ADDR_RESOLVED",
				       "process {\"exited\": true}", "close_device", NULL });
	for (uint32_t pid = 1; pid <= 2000; pid++) {
		feed_as(viewer, RECORD_CALL, pid);
		viewer->catch_up(viewer, now += NS_PER_S);
		assert_contains(shown->str, "close_device");
		g_string_truncate(shown, 0);
		before = pid == 100 ? heap_in_use() : before;
	}
	/* The allocators keep some freed blocks. One block for each process would be more. */
	assert_in_range(heap_in_use(), 1, before + 32768);
	viewer->close(viewer, false);
}

static void metrics_are_escaped_bounded_and_public(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events = FORGE(
		"alloc_pd @file=2 => ENOMEM {\"device\": \"a\\\"b\\\\c\\nd\"}", "alloc_pd => pd=0",
		"query_gid => ENODATA", "event {\"kind\": \"lost\", \"count\": 7}");
	mode_t mask = umask(077);
	g_autofree char *text = NULL;
	g_auto(GStrv) lines = NULL;
	struct display *metrics;
	struct stat status;

	assert_int_equal(metrics__new(&metrics, "m.prom"), 0);
	assert_false(g_file_test("m.prom", G_FILE_TEST_EXISTS));
	assert_true(metrics->flush(metrics) && g_file_test("m.prom", G_FILE_TEST_EXISTS));
	for_each_pointer(const struct event, event, events)
		metrics->show(metrics, event);
	for (int i = 0; i < 2000; i++) {
		g_autofree char *device = g_strdup_printf("dev%d", i);

		event_at(events, 1)->device = device;
		metrics->show(metrics, event_at(events, 1));
	}
	assert_int_equal(metrics->close(metrics, false), 0);
	umask(mask);
	assert_true(g_file_get_contents("m.prom", &text, NULL, NULL) && !stat("m.prom", &status));
	assert_int_equal(status.st_mode & 0777, 0644);
	assert_contains(
		text,
		"failures_total{verb=\"alloc_pd\",device=\"a\\\"b\\\\c\\nd\",errno=\"ENOMEM\"} 1\n#");
	assert_contains(text, "calls_total{verb=\"alloc_pd\",device=\"dev0\",errno=\"\"} 2\n");
	assert_contains(text,
			"calls_total{verb=\"other\",device=\"other\",errno=\"other\"} 1502\n");
	assert_contains(text, "\nverbtrace_lost_total 7\n");
	lines = g_strsplit(text, "\n", -1);
	assert_in_range(g_strv_length(lines), 500, 520);
}

static void *read_all(void *fd)
{
	GString *text = g_string_new(NULL);
	char piece[4096];

	for (ssize_t size; (size = read(*(int *)fd, piece, sizeof(piece))) > 0;)
		g_string_append_len(text, piece, size);
	return text;
}

static void a_stalled_reader_costs_counted_successes(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events = FORGE("alloc_pd => pd=0", "alloc_pd => ENOMEM");
	g_autoptr(GString) text = NULL;
	const unsigned long calls = 400000;
	unsigned long printed = 0;
	struct display *printer;
	GThread *reader;
	int ends[2];
	FILE *out;

	assert_int_equal(pipe(ends), 0);
	out = fdopen(ends[1], "w");
	printer = printer__new(out, false);
	for (unsigned long i = 0; i <= calls; i++)
		printer->show(printer, event_at(events, i == calls));
	assert_true(printer->flush(printer));
	reader = g_thread_new("reader", read_all, &ends[0]);
	assert_int_equal(printer->close(printer, false), 0);
	fclose(out);
	text = g_thread_join(reader);
	close(ends[0]);
	for (gsize i = 0; i < text->len; i++)
		printed += text->str[i] == '\n';
	assert_true(g_str_has_suffix(text->str, "alloc_pd => ENOMEM <0 us>\n"));
	assert_contains(text->str, "lost: ");
	assert_int_equal(printed - 2 +
				 strtoul(strstr(text->str, "lost: ") + strlen("lost: "), NULL, 10),
			 calls);
}

static void a_closed_pipe_is_no_error_and_a_full_disk_is(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events = FORGE("alloc_pd => ENOMEM");
	FILE *outs[2] = { fopen("/dev/full", "w") };
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	close(ends[0]);
	outs[1] = fdopen(ends[1], "w");
	for (int is_pipe = 0; is_pipe < 2; is_pipe++) {
		struct display *printer = printer__new(outs[is_pipe], true);

		assert_int_equal(printer->flush(printer), !is_pipe);
		printer->show(printer, event_at(events, 0));
		assert_int_equal(printer->close(printer, false), is_pipe ? 0 : -ENOSPC);
		fclose(outs[is_pipe]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(a_failure_waits_briefly_for_its_retry),
		SCRATCH_TEST(a_full_look_ahead_ends_the_wait),
		SCRATCH_TEST(an_unfinished_call_changes_nothing),
		SCRATCH_TEST(a_handle_that_may_have_been_reused_has_no_name),
		SCRATCH_TEST(an_error_that_stops_two_qps_is_shown_once),
		cmocka_unit_test(the_kernel_keeps_what_a_line_depends_on),
		SCRATCH_TEST(processes_that_come_and_go_leave_nothing),
		SCRATCH_TEST(metrics_are_escaped_bounded_and_public),
		SCRATCH_TEST(a_stalled_reader_costs_counted_successes),
		SCRATCH_TEST(a_closed_pipe_is_no_error_and_a_full_disk_is),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
