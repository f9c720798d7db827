/* Objects keep their names, and only the failures of healthy programs are called harmless. */
#include <errno.h>

#include "forge.h"
#include "recording/decode/decoder.h"
#include "render/line.h"
#include "scratch.h"
#include "util/json.h"

#define QP(rest) ("create_qp pd=0 qp_type=RC " rest)

static void assert_line(const GPtrArray *events, guint index, const char *expected)
{
	text_writer_auto writer = text_writer__for(NULL);

	line__add_event(&writer, event_at(events, index));
	assert_string_equal(writer.text->str, expected);
}

/* One letter for each failed call: Real, Harmless or recoVered. */
static void assert_harmless(GPtrArray *events, const char *expected)
{
	g_autoptr(GString) letters = g_string_new(NULL);

	for (guint i = 0; i < events->len; i++) {
		const struct event *event = event_at(events, i);

		if (event->call.err)
			g_string_append_c(letters, "RHV"[event->harmless + event->recovered]);
	}
	g_ptr_array_unref(events);
	assert_string_equal(letters->str, expected);
}

static void reused_handles_get_new_names(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events =
		FORGE("open_device", "alloc_pd => pd=0", "dealloc_pd pd=0", "alloc_pd => pd=0",
		      "alloc_pd @file=2 => pd=0", "alloc_mw pd=0 type=3 => EINVAL",
		      "dealloc_pd pd=7 => EINVAL", "dereg_mr @file=2 mr=9");

	assert_line(events, 2, "dealloc_pd pd=pd1");
	assert_line(events, 4, "pd3 = alloc_pd");
	assert_line(events, 5, "alloc_mw pd=pd2 type=3 => EINVAL");
	assert_line(events, 6, "dealloc_pd pd=7 => EINVAL");
	assert_line(events, 7, "dereg_mr mr=mr1");
}

static void closing_a_file_ends_its_objects(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events =
		FORGE("alloc_pd => pd=0", "alloc_pd @file=2 => pd=0", "close_device");
	g_autoptr(GPtrArray) live = decoder__live_objects(forge__decoder());

	assert_int_equal(event_at(events, 0)->object->destroyed_seq, 3);
	assert_int_equal(live->len, 1);
	assert_string_equal(((struct object *)live->pdata[0])->name, "pd2");
}

static void a_failure_has_its_history_and_only_masked_fields(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events = FORGE(
		QP("=> qp=1 qp_num=17"), "modify_qp qp=1 attr_mask=STATE qp_state=INIT",
		"query_qp qp=1",
		"modify_qp qp=1 attr_mask=STATE|AV qp_state=RTR ah_attr.grh.hop_limit=4 qkey=5 => EINVAL");
	json_auto_t *json = event__json(event_at(events, 3));

	assert_string_equal(json__text(json, "args.qp_state", ""), "IBV_QPS_RTR");
	assert_int_equal(json__number(json, "args.ah_attr.grh.hop_limit", 0), 4);
	assert_null(json__at(json, "args.qkey"));
	assert_string_equal(json__text(json, "device", ""), "dev0");
	assert_int_equal(json_array_size(json__at(json, "history")), 2);
}

#define LACKING "library EOPNOTSUPP {\"verb\":\"create_counters\"}"

static void a_providers_refusal_may_be_a_probe(UNUSED_STATE)
{
	assert_harmless(FORGE("reg_dmabuf_mr fd=-1 => EBADF", "reg_dmabuf_mr fd=9 => EBADF"), "HR");
	assert_harmless(FORGE(LACKING, "alloc_pd => pd=0", LACKING, "dealloc_pd pd=0"), "VR");
	assert_harmless(
		FORGE("library EINVAL {\"verb\":\"create_srq\",\"args\":{\"pd\":0,\"attr\":{\"max_wr\":20}}}",
		      "create_srq attr.max_wr=31 => srq=1 {\"args\":{\"attr\":{\"max_wr\":16}}}"),
		"V");
}

static void the_programs_numbers_come_before_the_providers(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events =
		FORGE("create_cq cqe=63 => cq=1 cqe=63 {\"args\":{\"cqe\":32}}",
		      "create_cq cqe=63 => EINVAL {\"args\":{\"cqe\":[{}]}}");
	json_auto_t *json = event__json(event_at(events, 0));

	assert_int_equal(json__number(json, "args.cqe", 0), 32);
	assert_int_equal(json__number(json, "sent.cqe", 0), 63);
	assert_int_equal(event__arg_number(event_at(events, 1), "cqe", 0), 63);
}

static void probes_and_fallbacks_are_harmless(UNUSED_STATE)
{
	assert_harmless(FORGE("query_gid index=3 => ENODATA", "query_gid index=9999 => EINVAL"),
			"HR");
	assert_harmless(FORGE("query_device @form=1 => EOPNOTSUPP", "query_device => EOPNOTSUPP"),
			"HR");
	assert_harmless(FORGE("rdma_get_cm_event => EAGAIN", "alloc_pd => EAGAIN"), "HR");
	assert_harmless(FORGE("create_cq @form=2 cqe=1 => EPROTONOSUPPORT", "alloc_pd @tid=2",
			      "create_cq cqe=1 => EINVAL"),
			"HR");
	assert_harmless(FORGE("create_cq @form=2 cqe=1 => EPROTONOSUPPORT", "alloc_pd"), "R");
	assert_harmless(FORGE("rdma_bind_addr @form=1 addr=ib[fe80::1]:0x10 => ENODEV"), "R");
	assert_harmless(FORGE("rdma_get_cm_event => EAGAIN {\"injected\":true}"), "R");
}

static void a_retry_with_less_recovers(UNUSED_STATE)
{
	assert_harmless(FORGE(QP("cap.max_inline_data=2048 => EINVAL"),
			      QP("cap.max_inline_data=1024 => EINVAL"),
			      QP("cap.max_inline_data=512 => qp=1")),
			"VV");
	assert_harmless(FORGE(QP("cap.max_inline_data=1024 => EINVAL"), QP("@tid=2 => qp=1")), "R");
	assert_harmless(
		FORGE(QP("cap.max_inline_data=1024 => EINVAL"), QP("cap.max_send_wr=8 => qp=1")),
		"R");
	assert_harmless(FORGE(QP("=> EINVAL"), "create_qp qp_type=UD => qp=1"), "R");
	assert_harmless(FORGE(QP("=> EINVAL"), "alloc_pd", QP("=> qp=1")), "R");
}

#define TRIAL(bytes) QP("cap.max_inline_data=" #bytes " => qp=1"), "destroy_qp qp=1"

static void a_search_may_end_on_a_failure(UNUSED_STATE)
{
	assert_harmless(FORGE(TRIAL(128), TRIAL(256), TRIAL(512),
			      QP("cap.max_inline_data=1024 => EINVAL"),
			      QP("cap.max_inline_data=514 => EINVAL")),
			"VV");
	assert_harmless(FORGE(TRIAL(512), QP("cap.max_inline_data=513 => EINVAL")), "R");
	assert_harmless(
		FORGE(TRIAL(512), TRIAL(512), TRIAL(512), QP("cap.max_inline_data=513 => EINVAL")),
		"R");
}

static void a_driver_may_raise_other_sizes_during_a_search(UNUSED_STATE)
{
	assert_harmless(FORGE(TRIAL(128), TRIAL(256),
			      QP("cap.max_send_sge=16 cap.max_inline_data=512 => qp=1"),
			      "destroy_qp qp=1",
			      QP("cap.max_send_sge=32 cap.max_inline_data=1024 => EINVAL")),
			"V");
}

#define BIND(rest) ("rdma_bind_addr id=1 addr=" rest), "rdma_destroy_id id=1"

static void a_survey_of_addresses_must_find_one(UNUSED_STATE)
{
	assert_harmless(
		FORGE(BIND("192.0.2.9 => ENODEV"), BIND("192.0.2.1"), BIND("192.0.2.8 => ENODEV")),
		"VV");
	assert_harmless(FORGE(BIND("192.0.2.9 => ENODEV"), BIND("192.0.2.8 => ENODEV")), "RR");
	assert_harmless(FORGE(BIND("192.0.2.1"), BIND("192.0.2.9:4420 => ENODEV")), "R");
}

static void a_connection_request_makes_an_id(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events = FORGE(
		"rdma_create_id ps=TCP => id=4", "rdma_get_cm_event => event=CONNECT_REQUEST id=5",
		"rdma_migrate_id @file=2 id=5", "rdma_destroy_id @file=2 id=5");

	assert_string_equal(event_at(events, 1)->object->name, "id2");
	assert_string_equal(event__arg_object(event_at(events, 1), "listen_id")->name, "id1");
	assert_line(events, events->len - 1, "rdma_destroy_id id=id2");
}

struct slow_stream {
	struct record_source source;
	json_t *json;
	unsigned polls;
};

/* Two events, with a pause before each. */
static int next_slowly(struct record_source *source, struct record *record)
{
	struct slow_stream *stream = (struct slow_stream *)source;

	*record = (struct record){ RECORD_EVENT, .seq = ++stream->polls / 2, .json = stream->json };
	return stream->polls > 4 ? 0 : stream->polls % 2 ? -EAGAIN : 1;
}

static void close_stream(struct record_source *source)
{
	json_decref(((struct slow_stream *)source)->json);
}

static void a_stream_goes_on_after_a_pause(UNUSED_STATE)
{
	struct slow_stream stream = { { "live", next_slowly, close_stream },
				      json_pack("{ss}", "kind", "finding") };
	decoder_autoptr *decoder = decoder__new(&stream.source);
	struct event *event;

	for (uint64_t seq = 1; seq <= 2; seq++) {
		assert_int_equal(decoder__next(decoder, &event), -EAGAIN);
		assert_int_equal(decoder__next(decoder, &event), 1);
		assert_int_equal(event->seq, seq);
		event__unref(event);
	}
	assert_int_equal(decoder__next(decoder, &event), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stream_goes_on_after_a_pause),
		cmocka_unit_test(reused_handles_get_new_names),
		cmocka_unit_test(closing_a_file_ends_its_objects),
		cmocka_unit_test(a_failure_has_its_history_and_only_masked_fields),
		cmocka_unit_test(probes_and_fallbacks_are_harmless),
		cmocka_unit_test(a_providers_refusal_may_be_a_probe),
		cmocka_unit_test(the_programs_numbers_come_before_the_providers),
		cmocka_unit_test(a_retry_with_less_recovers),
		cmocka_unit_test(a_search_may_end_on_a_failure),
		cmocka_unit_test(a_driver_may_raise_other_sizes_during_a_search),
		cmocka_unit_test(a_survey_of_addresses_must_find_one),
		cmocka_unit_test(a_connection_request_makes_an_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
