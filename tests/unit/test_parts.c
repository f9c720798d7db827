/* What the capture keeps and withholds of a call's bytes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <glib.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "drivers/driver.h"
#include "recording/capture/parts.h"
#include "recording/capture/repeats.h"
#include "recording/trace/record_layout.h"
#include "verbs/abi.h"

struct sample {
	struct ring_call record;
	uint8_t bytes[RING_CALL_BYTES];
	size_t used;
	struct raw_call call;
	struct raw_part parts[RAW_MAX_PARTS];
};

static void add(struct sample *sample, uint16_t id, uint16_t direction, uint16_t size)
{
	struct ring_part part = { size, id, size | direction };

	memcpy(sample->bytes + sample->used, &part, sizeof(part));
	sample->used += sizeof(part) + (size_t)(size + 7) / 8 * 8;
}

/* An ioctl's attributes come before any part. */
static void add_attribute(struct sample *sample, uint16_t id, uint16_t size, uint16_t flags)
{
	struct ib_uverbs_attr attribute = { .attr_id = id, .len = size, .flags = flags };

	memcpy(sample->bytes + sample->used, &attribute, sizeof(attribute));
	sample->used += sizeof(attribute);
	sample->record.attribute_count++;
}

static const struct verb *unpack(struct sample *sample)
{
	enum form form;

	return parts__unpack(&sample->record, sizeof(sample->record) + sample->used, &sample->call,
			     sample->parts, &form);
}

static void expect_part(const struct sample *sample, uint16_t id, enum direction direction,
			uint32_t size, uint32_t kept)
{
	const struct raw_part *part = wire__part(&sample->call, id, direction);

	assert_non_null(part);
	assert_int_equal(part->size, size);
	assert_int_equal(part->kept, kept);
}

static void driver_data_of_a_plain_write_keeps_only_its_size(void **state G_GNUC_UNUSED)
{
	const uint32_t request = sizeof(struct ib_uverbs_create_cq);
	const uint32_t reply = sizeof(struct ib_uverbs_create_cq_resp);
	struct sample sample = { .record = { .route = ROUTE_WRITE,
					     .command = IB_USER_VERBS_CMD_CREATE_CQ } };

	add(&sample, PART_REQUEST, 0, request + 40);
	add(&sample, PART_REPLY, RING_PART_OUT, reply + 16);
	assert_string_equal(unpack(&sample)->name, "create_cq");
	expect_part(&sample, PART_REQUEST, DIRECTION_IN, request, request);
	expect_part(&sample, PART_DRIVER_REQUEST, DIRECTION_IN, 40, 0);
	expect_part(&sample, PART_REPLY, DIRECTION_OUT, reply, reply);
	expect_part(&sample, PART_DRIVER_REPLY, DIRECTION_OUT, 16, 0);
}

static void a_method_keeps_only_what_its_fields_name(void **state G_GNUC_UNUSED)
{
	struct sample sample = { .record = { .route = ROUTE_IOCTL,
					     .command = METHOD(UVERBS_OBJECT_CQ,
							       UVERBS_METHOD_CQ_CREATE) } };

	add_attribute(&sample, UVERBS_ATTR_CREATE_CQ_HANDLE, 0, 0);
	add_attribute(&sample, UVERBS_ATTR_CREATE_CQ_CQE, 4, 0);
	add_attribute(&sample, UVERBS_ATTR_CREATE_CQ_RESP_CQE, 64, UVERBS_ATTR_F_VALID_OUTPUT);
	add_attribute(&sample, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, 0, 0);
	add_attribute(&sample, 99, 32, 0);
	add_attribute(&sample, UVERBS_ATTR_UHW_IN, 8, 0);
	add_attribute(&sample, UVERBS_ATTR_UHW_OUT, 16, UVERBS_ATTR_F_VALID_OUTPUT);
	add(&sample, UVERBS_ATTR_CREATE_CQ_RESP_CQE, 0, 64);
	add(&sample, 99, 0, 32);
	add(&sample, UVERBS_ATTR_CREATE_CQ_RESP_CQE, RING_PART_OUT, 64);
	assert_non_null(unpack(&sample));
	expect_part(&sample, UVERBS_ATTR_CREATE_CQ_CQE, DIRECTION_IN, 4, 4);
	expect_part(&sample, UVERBS_ATTR_CREATE_CQ_RESP_CQE, DIRECTION_IN, 64, 0);
	expect_part(&sample, 99, DIRECTION_IN, 32, 0);
	expect_part(&sample, UVERBS_ATTR_UHW_IN, DIRECTION_IN, 8, 0);
	expect_part(&sample, UVERBS_ATTR_UHW_OUT, DIRECTION_OUT, 16, 0);
	expect_part(&sample, UVERBS_ATTR_CREATE_CQ_HANDLE, DIRECTION_OUT, 0, 8);
	assert_null(wire__part(&sample.call, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, DIRECTION_OUT));
	assert_in_range(
		wire__part(&sample.call, UVERBS_ATTR_CREATE_CQ_RESP_CQE, DIRECTION_OUT)->kept, 4,
		8);
}

static void unknown_commands_keep_only_sizes(void **state G_GNUC_UNUSED)
{
	for (enum route route = ROUTE_WRITE; route <= ROUTE_CM; route++) {
		struct sample sample = { .record = { .route = route, .command = 0x7777 } };

		if (route == ROUTE_IOCTL) {
			add_attribute(&sample, PART_REQUEST, 24, 0);
			add_attribute(&sample, PART_REPLY, 8, UVERBS_ATTR_F_VALID_OUTPUT);
		}
		add(&sample, PART_REQUEST, 0, 24);
		add(&sample, PART_REPLY, RING_PART_OUT, 8);
		assert_null(unpack(&sample));
		expect_part(&sample, PART_REQUEST, DIRECTION_IN, 24, 0);
		expect_part(&sample, PART_REPLY, DIRECTION_OUT, 8, 0);
	}
}

static void parts_never_reach_past_the_record(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 5000; round++) {
		struct sample sample = { .record = { .route = g_rand_int_range(random, 1, 7),
						     .command = g_rand_int_range(random, 0, 40) } };

		sample.record.attribute_count = g_rand_int_range(random, 0, 40);
		sample.used = g_rand_int_range(random, 0, sizeof(sample.bytes));
		for (size_t i = 0; i < sample.used; i++)
			sample.bytes[i] = g_rand_int_range(random, 0, 8) ? 0 : g_rand_int(random);
		unpack(&sample);
		assert_in_range(sample.call.part_count, 0, RAW_MAX_PARTS);
		for (size_t i = 0; i < sample.call.part_count; i++)
			assert_true(sample.parts[i].data + sample.parts[i].kept <=
				    sample.bytes + sample.used);
	}
}

/* A DEVX method whose mailboxes are random but for the opcode, and have 'secret' at @secret. */
static const struct verb *unpack_devx(struct sample *sample, enum rdma_driver_id driver,
				      uint16_t method, uint16_t opcode, GRand *random,
				      size_t secret)
{
	const uint16_t size = 288;

	*sample = (struct sample){ .record = { .route = ROUTE_IOCTL,
					       .command = METHOD(0x1001, method) } };
	add_attribute(sample, 0x1000, 0, 0);
	add_attribute(sample, 0x1001, 4000, 0);
	add_attribute(sample, 0x1002, 4000, UVERBS_ATTR_F_VALID_OUTPUT);
	add(sample, PART_DRIVER_ID, 0, sizeof(uint32_t));
	sample->bytes[sample->used - 8] = driver;
	for (int i = 0; i < 3; i++) {
		uint8_t *mailbox;

		add(sample, 0x1001 + !!i, i == 2 ? RING_PART_OUT : 0, size);
		mailbox = sample->bytes + sample->used - size;
		for (size_t at = 0; at < size; at++)
			mailbox[at] = g_rand_int(random);
		memcpy(mailbox, &(uint16_t){ GUINT16_TO_BE(opcode) }, 2);
		memcpy(mailbox + secret, "secret", sizeof("secret"));
	}
	return unpack(sample);
}

/* The longest field that is copied out is the peer's GID, at byte 64 of INIT2RTR_QP. */
static void no_mailbox_is_stored(void **state G_GNUC_UNUSED)
{
	static const uint16_t opcodes[] = { 0x200, 0x500, 0x502, 0x503, 0x504, 0xa00 };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct sample sample;

	for (int round = 0; round < 3000; round++) {
		uint16_t opcode = opcodes[round % G_N_ELEMENTS(opcodes)];
		size_t secret = g_rand_int_range(random, 8, 281);

		assert_non_null(unpack_devx(&sample, RDMA_DRIVER_MLX5,
					    0x1000 + g_rand_int_range(random, 0, 5), opcode, random,
					    secret));
		expect_part(&sample, 0x1001, DIRECTION_IN, 4000, 0);
		expect_part(&sample, 0x1002, DIRECTION_OUT, 4000, 0);
		for (size_t i = 0; i < sample.call.part_count; i++)
			if (memmem(sample.parts[i].data, sample.parts[i].kept, "secret", 6))
				assert_true(opcode == 0x503 && secret >= 64 && secret <= 74);
	}
}

static void the_same_method_of_another_vendor_is_unknown(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct sample sample;

	assert_null(unpack_devx(&sample, RDMA_DRIVER_BNXT_RE, 0x1000, 0x500, random, 8));
	for (size_t i = 0; i < sample.call.part_count; i++)
		assert_true(sample.parts[i].id == PART_DRIVER_ID || !sample.parts[i].kept);
}

static void a_question_for_capabilities_is_a_probe(void **state G_GNUC_UNUSED)
{
	static const struct {
		uint16_t opcode, modifier;
		int err;
		bool is_probe;
	} cases[] = { { 0x100, 1, EINVAL, true },
		      { 0x100, 0x41, EREMOTEIO, true },
		      { 0x100, 1, EREMOTEIO, false },
		      { 0x754, 0, EINVAL, false } };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct sample sample = { .record = { .route = ROUTE_IOCTL,
						     .command = METHOD(0x1000, 0x1000),
						     .err = cases[i].err } };
		uint16_t mailbox[8] = { GUINT16_TO_BE(cases[i].opcode), 0, 0,
					GUINT16_TO_BE(cases[i].modifier) };

		add_attribute(&sample, 0x1000, sizeof(mailbox), 0);
		add(&sample, PART_DRIVER_ID, 0, sizeof(uint32_t));
		sample.bytes[sample.used - 8] = RDMA_DRIVER_MLX5;
		add(&sample, 0x1000, 0, sizeof(mailbox));
		memcpy(sample.bytes + sample.used - sizeof(mailbox), mailbox, sizeof(mailbox));
		assert_string_equal(unpack(&sample)->name, "mlx5dv_devx_general_cmd");
		assert_int_equal(mlx5_driver.is_probe(&sample.call, NULL), cases[i].is_probe);
	}
}

static void make_call(struct sample *sample, int kind)
{
	const uint64_t command = IB_USER_VERBS_CMD_QUERY_QP;

	*sample = (struct sample){ .record = { .route = kind ? ROUTE_IOCTL : ROUTE_WRITE } };
	if (!kind) {
		sample->record.command = IB_USER_VERBS_CMD_CREATE_CQ;
		add(sample, PART_REQUEST, 0, sizeof(struct ib_uverbs_create_cq) + 40);
		add(sample, PART_REPLY, RING_PART_OUT,
		    sizeof(struct ib_uverbs_create_cq_resp) + 12);
	} else if (kind == 1) {
		sample->record.command = METHOD(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
		add_attribute(sample, UVERBS_ATTR_CREATE_CQ_HANDLE, 0, 0);
		add_attribute(sample, UVERBS_ATTR_CREATE_CQ_CQE, 4, 0);
		add_attribute(sample, UVERBS_ATTR_CREATE_CQ_RESP_CQE, 20,
			      UVERBS_ATTR_F_VALID_OUTPUT);
		add_attribute(sample, UVERBS_ATTR_UHW_IN, 8, 0);
		add(sample, UVERBS_ATTR_CREATE_CQ_RESP_CQE, 0, 20);
		add(sample, UVERBS_ATTR_CREATE_CQ_RESP_CQE, RING_PART_OUT, 20);
	} else {
		sample->record.command = METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
		add_attribute(sample, UVERBS_ATTR_CORE_IN, 20, 0);
		add_attribute(sample, UVERBS_ATTR_WRITE_CMD, 8, 0);
		memcpy(sample->bytes + sample->used - 8, &command, 8);
		add(sample, UVERBS_ATTR_CORE_IN, 0, 20);
	}
}

static void expect_image(const struct repeat *repeat, const struct raw_call *call,
			 const uint64_t *earlier, uint8_t *scratch)
{
	const struct call_image *image = repeat->record.image;

	assert_int_equal(record_layout__build(scratch, call, NULL), image->size);
	assert_memory_equal(scratch, image->bytes, image->size);
	record_layout__build(scratch, &repeat->record.call, NULL);
	assert_memory_equal(scratch, image->bytes, image->size);
	for (size_t i = 0; earlier && image->changes.before && i < image->size / 8; i++)
		if (i < image->changes.from || i >= image->changes.to)
			assert_int_equal(((const uint64_t *)image->bytes)[i], earlier[i]);
}

/* Whichever bytes change, a repeat stores no more and no less than the call would by itself. */
static void a_repeat_is_stored_as_any_call(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(20);
	g_autofree uint8_t *scratch = g_malloc(RECORD_LAYOUT_MAX_SIZE);
	struct repeats *repeats = repeats__new();
	uint64_t earlier[256], version = 0;
	unsigned matched = 0;

	for (int round = 0; round < 20000; round++) {
		struct sample sample;
		struct wire_call call = { &sample.call };
		const struct repeat *repeat;
		size_t size;

		make_call(&sample, round / 4 % 3);
		size = sizeof(sample.record) + sample.used;
		for (int i = g_rand_int_range(random, 0, 3); i; i--)
			sample.bytes[g_rand_int_range(random, 0, sample.used)] = g_rand_int(random);
		sample.record.file = g_rand_int_range(random, 1, 3);
		sample.record.err = g_rand_int_range(random, 0, 20) ? 0 : EINVAL;
		sample.call.pid = sample.call.tid = g_rand_int_range(random, 1, 3);
		call.verb =
			parts__unpack(&sample.record, size, &sample.call, sample.parts, &call.form);
		repeat = repeats__match(repeats, &sample.record, size, sample.call.pid,
					sample.call.tid);
		if (!repeat) {
			repeats__learn(repeats, &sample.record, size, &call);
			continue;
		}
		matched++;
		assert_ptr_equal(repeat->call.verb, call.verb);
		expect_image(repeat, &sample.call,
			     repeat->record.image->changes.before == version ? earlier : NULL,
			     scratch);
		version = repeat->record.image->changes.version;
		memcpy(earlier, repeat->record.image->bytes, repeat->record.image->size);
	}
	assert_in_range(matched, 5000, 19000);
	repeats__free(repeats);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(driver_data_of_a_plain_write_keeps_only_its_size),
		cmocka_unit_test(a_method_keeps_only_what_its_fields_name),
		cmocka_unit_test(unknown_commands_keep_only_sizes),
		cmocka_unit_test(parts_never_reach_past_the_record),
		cmocka_unit_test(a_question_for_capabilities_is_a_probe),
		cmocka_unit_test(a_repeat_is_stored_as_any_call),
		cmocka_unit_test(no_mailbox_is_stored),
		cmocka_unit_test(the_same_method_of_another_vendor_is_unknown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
