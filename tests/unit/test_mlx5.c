/* The mlx5 model answers a driver rightly, and survives one that gives it nonsense. */
#include <errno.h>

#include "scratch.h"
#include "vm/mlx5/firmware.h"

/* The guest's memory, which repeats throughout the address space. */
enum {
	MEMORY_SIZE = 1 << 20,
	SLOT = 0x1000,
	CQ_PAGE = 0x2000,
	QP_PAGE = 0x3000,
	CQ_RECORD = 0x4000,
	QP_RECORD_AT = 0x4008,
	REQUEST_BLOCK = 0x5000,
	REPLY_BLOCK = 0x6000,
	SEND_DOORBELL = 0x10800,
};

enum {
	CREATE_CQ = 0x400,
	DESTROY_CQ = 0x401,
	CREATE_QP = 0x500,
	DESTROY_QP = 0x501,
	RST2INIT_QP = 0x502,
	INIT2RTR_QP = 0x503,
	RTR2RTS_QP = 0x504,
	QUERY_QP = 0x50b,
	ALLOC_PD = 0x800,
	DEALLOC_PD = 0x801,
	ALLOC_Q_COUNTER = 0x771,
	PROGRAM = 7,
	NUMBER = BITS(0x48, 24),
};

#define QP_BITS(first, count) BITS(0xc0 + (first), count)

static uint8_t memory[MEMORY_SIZE], request_data[528], reply_data[528];
static const struct bytes request = BYTES_OF(request_data), reply = BYTES_OF(reply_data);
static const struct mlx5_config roce;
static struct card *card;

static struct bytes at(size_t address)
{
	return bytes__from(BYTES_OF(memory), address);
}

static void read_memory(G_GNUC_UNUSED void *context, uint64_t address, void *to, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)to)[i] = memory[(address + i) % MEMORY_SIZE];
}

static void write_memory(G_GNUC_UNUSED void *context, uint64_t address, const void *from,
			 size_t size)
{
	for (size_t i = 0; i < size; i++)
		memory[(address + i) % MEMORY_SIZE] = ((const uint8_t *)from)[i];
}

static void plug_in(const struct mlx5_config *config)
{
	memset(memory, 0, sizeof(memory));
	card = card__new(config, &(struct card_bus){ read_memory, write_memory });
	card__write_config(card, 0x10, 4, 0xfd000000);
	card__write_bar(card, 0x14, 4, GUINT32_SWAP_LE_BE(SLOT));
	card__advance(card, 1000000);
}

static void begin(uint16_t opcode, uint16_t user, uint32_t number)
{
	memset(request.data, 0, request.size);
	bytes__set(request, BYTES(0, 4), (uint32_t)opcode << 16 | user);
	bytes__set(request, NUMBER, number);
}

/* Returns the reply's status. */
static unsigned int issue_sized(uint32_t request_size, uint32_t reply_size)
{
	bytes__set(at(SLOT), BYTES(4, 4), request_size);
	bytes__set(at(SLOT), BYTES(8, 8), REQUEST_BLOCK);
	bytes__copy(at(SLOT + 16), request, 16);
	bytes__set(at(SLOT), BYTES(48, 8), REPLY_BLOCK);
	bytes__set(at(SLOT), BYTES(56, 4), reply_size);
	memory[SLOT + 63] = 1;
	bytes__copy(at(REQUEST_BLOCK), bytes__from(request, 16), 512);
	card__write_bar(card, 0x18, 4, GUINT32_SWAP_LE_BE(1));
	assert_int_equal(memory[SLOT + 63], 0);
	bytes__copy(reply, at(SLOT + 32), 16);
	bytes__copy(bytes__from(reply, 16), at(REPLY_BLOCK), 512);
	return reply.data[0];
}

static unsigned int issue(void)
{
	return issue_sized(request.size, reply.size);
}

static unsigned int simple(uint16_t opcode, uint16_t user, uint32_t number)
{
	begin(opcode, user, number);
	return issue();
}

static uint32_t created(void)
{
	assert_int_equal(issue(), STATUS_OK);
	return bytes__get(reply, NUMBER);
}

static void assert_refused(unsigned int status, unsigned int wanted, uint32_t syndrome)
{
	assert_int_equal(status, wanted);
	assert_int_equal(bytes__get(reply, BYTES(4, 4)), syndrome);
}

static void describe_cq(uint16_t user, unsigned int log_count)
{
	begin(CREATE_CQ, user, 0);
	bytes__set(request, BITS(0x80 + 0x63, 5), log_count);
	bytes__set(request, BITS(0x80 + 0x1c0, 64), CQ_RECORD);
	bytes__set(request, BYTES(0x110, 8), CQ_PAGE);
}

struct objects {
	uint32_t pd, cq, qp;
};

/* Four receives of 16 bytes, and then four sends. */
static void describe_qp(uint16_t user, const struct objects *objects)
{
	begin(CREATE_QP, user, 0);
	bytes__set(request, QP_BITS(0x28, 24), objects->pd);
	bytes__set(request, QP_BITS(0x49, 4), 2);
	bytes__set(request, QP_BITS(0x51, 4), 2);
	bytes__set(request, QP_BITS(0x3e8, 24), objects->cq);
	bytes__set(request, QP_BITS(0x4e8, 24), objects->cq);
	bytes__set(request, QP_BITS(0x500, 64), QP_RECORD_AT);
	bytes__set(request, BYTES(0x110, 8), QP_PAGE);
}

static struct objects make_qp(uint16_t user)
{
	struct objects objects;

	begin(ALLOC_PD, user, 0);
	objects.pd = created();
	describe_cq(user, 4);
	objects.cq = created();
	describe_qp(user, &objects);
	objects.qp = created();
	assert_int_equal(simple(RST2INIT_QP, user, objects.qp), STATUS_OK);
	assert_int_equal(simple(INIT2RTR_QP, user, objects.qp), STATUS_OK);
	return objects;
}

static unsigned int make_ready(uint16_t user, uint32_t qp, unsigned int timeout)
{
	begin(RTR2RTS_QP, user, qp);
	bytes__set(request, QP_BITS(0x100, 5), timeout);
	bytes__set(request, QP_BITS(0x38d, 3), 7);
	return issue();
}

static void post_two_sends_and_a_receive(uint32_t qp)
{
	memory[QP_PAGE + 64 + 3] = memory[QP_PAGE + 128 + 3] = 0x0a;
	bytes__set(at(QP_RECORD_AT), BYTES(0, 8), 1ull << 32 | 2);
	card__write_bar(card, SEND_DOORBELL, 8, GUINT64_SWAP_LE_BE((uint64_t)qp << 8));
}

/* The vendor error, the syndrome, and in the last digit the type. */
static unsigned int completion(size_t index)
{
	struct bytes entry = at(CQ_PAGE + 64 * index);

	return bytes__get(entry, BYTES(54, 2)) << 4 | entry.data[63] >> 4;
}

static void refusals_are_parsed(UNUSED_STATE)
{
	static const char *const bad[][2] = {
		{ "", "is not COMMAND:STATUS:SYNDROME" },
		{ "CREATE_QP:3", "is not COMMAND:STATUS:SYNDROME" },
		{ "CREATE_QP:3:4:5", "is not COMMAND:STATUS:SYNDROME" },
		{ "RTR2RST_QP:3:4", "did you mean 'RTR2RTS_QP'" },
		{ "0x10000:3:4", "no command '0x10000'" },
		{ "\033c:3:4", "no command '\\x1bc'" },
		{ "CREATE_QP:0:4", "status '0'" },
		{ "CREATE_QP:0x100:4", "status '0x100'" },
		{ "CREATE_QP:3:", "syndrome ''" },
		{ "CREATE_QP:3:0x100000000", "syndrome '0x100000000'" },
	};
	struct mlx5_refusal refusal;

	assert_int_equal(mlx5_refusal__parse("RTR2RTS_QP:0x3:0x4bb88f", &refusal), 0);
	assert_true(refusal.opcode == RTR2RTS_QP && refusal.status == 3 &&
		    refusal.syndrome == 0x4bb88f);
	assert_int_equal(mlx5_refusal__parse("2err_qp:255:0", &refusal), 0);
	assert_int_equal(refusal.opcode, 0x507);
	assert_int_equal(mlx5_refusal__parse("0x710:1:0xffffffff", &refusal), 0);
	assert_int_equal(refusal.opcode, 0x710);
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
		assert_int_equal(mlx5_refusal__parse(bad[i][0], &refusal), -EINVAL);
		assert_contains(error__text(), bad[i][1]);
	}
}

static void a_chosen_refusal_spares_the_kernel(UNUSED_STATE)
{
	const struct mlx5_refusal refusals[] = { { RTR2RTS_QP, 3, 0x4bb88f }, { QUERY_QP, 1, 2 } };
	const struct mlx5_config config = { false, refusals, G_N_ELEMENTS(refusals) };
	uint32_t kernels, programs;

	plug_in(&config);
	kernels = make_qp(0).qp;
	programs = make_qp(PROGRAM).qp;
	assert_int_equal(make_ready(0, kernels, 14), STATUS_OK);
	assert_refused(make_ready(PROGRAM, programs, 14), 3, 0x4bb88f);
	/* The driver queries a program's QP under its own name. */
	assert_int_equal(simple(QUERY_QP, 0, kernels), STATUS_OK);
	assert_refused(simple(QUERY_QP, 0, programs), 1, 2);
	card__free(card);
}

static void an_unknown_command_is_refused_and_reported_once(UNUSED_STATE)
{
	plug_in(&roce);
	for (int i = 0; i < 2; i++)
		assert_refused(simple(0x710, PROGRAM, 0), STATUS_BAD_OPERATION,
			       REFUSED_UNKNOWN_COMMAND);
	assert_string_equal(notices->str,
			    "the mlx5 model does not know command 0x710, and refuses it\n");
	card__free(card);
}

static void sizes_and_numbers_are_checked(UNUSED_STATE)
{
	struct objects objects;

	plug_in(&roce);
	objects = make_qp(PROGRAM);
	begin(ALLOC_PD, 0, 0);
	assert_refused(issue_sized(UINT32_MAX, 16), STATUS_BAD_INPUT_LENGTH, REFUSED_REQUEST_SIZE);
	assert_refused(issue_sized(1024, 16), STATUS_BAD_INPUT_LENGTH, REFUSED_REQUEST_SIZE);
	assert_refused(issue_sized(16, UINT32_MAX), STATUS_BAD_OUTPUT_LENGTH, REFUSED_REPLY_SIZE);
	describe_cq(0, 23);
	assert_refused(issue(), STATUS_BAD_PARAMETER, REFUSED_OUT_OF_RANGE);
	describe_cq(0, 22);
	assert_refused(issue(), STATUS_BAD_INPUT_LENGTH, REFUSED_TOO_FEW_PAGES);
	describe_qp(0, &(struct objects){ objects.pd, objects.cq + 1 });
	assert_refused(issue(), STATUS_BAD_RESOURCE, REFUSED_NO_SUCH_OBJECT);
	assert_refused(simple(RST2INIT_QP, 0, objects.qp), STATUS_BAD_QP_STATE, REFUSED_QP_STATE);
	assert_refused(simple(DESTROY_CQ, 0, objects.cq), STATUS_BAD_RESOURCE_STATE,
		       REFUSED_IN_USE);
	assert_int_equal(simple(DESTROY_QP, 0, objects.qp), STATUS_OK);
	assert_refused(simple(DESTROY_QP, 0, objects.qp), STATUS_BAD_RESOURCE,
		       REFUSED_NO_SUCH_OBJECT);
	assert_int_equal(simple(DESTROY_CQ, 0, objects.cq), STATUS_OK);
	assert_int_equal(simple(DEALLOC_PD, 0, objects.pd), STATUS_OK);
	for (int i = 0; i < 255; i++)
		assert_int_equal(simple(ALLOC_Q_COUNTER, 0, 0), STATUS_OK);
	assert_refused(issue(), STATUS_OVER_LIMIT, REFUSED_TOO_MANY);
	card__free(card);
}

static void a_send_fails_when_its_retries_are_spent(UNUSED_STATE)
{
	/* Eight tries of 4.096 us * 2^14. */
	const int64_t deadline = 1000000 + 536870;
	uint32_t qp;

	plug_in(&roce);
	qp = make_qp(PROGRAM).qp;
	assert_int_equal(make_ready(PROGRAM, qp, 14), STATUS_OK);
	assert_int_equal(card__patience(card), -1);
	post_two_sends_and_a_receive(qp);
	card__advance(card, deadline - 1);
	assert_int_equal(completion(0), 0);
	card__advance(card, deadline + card__patience(card) * 1000L);
	assert_int_equal(completion(0), 0x8115d);
	assert_int_equal(completion(1), 0xf905d);
	assert_int_equal(completion(2), 0xf905e);
	assert_int_equal(completion(3), 0);
	assert_int_equal(simple(QUERY_QP, 0, qp), STATUS_OK);
	assert_int_equal(bytes__get(reply, QP_BITS(0, 4)), 6);
	assert_int_equal(simple(DESTROY_QP, 0, qp), STATUS_OK);
	assert_int_equal(card__patience(card), -1);
	card__free(card);
}

static void a_send_without_a_timeout_waits_for_ever(UNUSED_STATE)
{
	uint32_t qp;

	plug_in(&roce);
	qp = make_qp(PROGRAM).qp;
	assert_int_equal(make_ready(PROGRAM, qp, 0), STATUS_OK);
	post_two_sends_and_a_receive(qp);
	card__advance(card, INT64_MAX / 2);
	assert_int_equal(completion(0), 0);
	card__free(card);
}

static uint32_t below(GRand *random, uint32_t end)
{
	return g_rand_int(random) % end;
}

static void spoil(GRand *random, struct bytes bytes, size_t size)
{
	for (uint32_t left = below(random, 6); left--;)
		bytes.data[below(random, size)] = g_rand_int(random) >> below(random, 8) * 4;
}

/* Starts from requests that are nearly right, since random ones would all be refused early. */
static void issue_nonsense(GRand *random, const struct objects *objects)
{
	static const uint16_t opcodes[] = { 0x100, 0x200, 0x301, 0x302, 0x401, 0x403, 0x501,
					    0x502, 0x503, 0x504, 0x505, 0x507, 0x50a, 0x50b,
					    0x50d, 0x705, 0x760, 0x761, 0x801, 0x805, 0x904,
					    0x905, 0x906, 0xa08, 0xa08, 0xa0a };
	const uint32_t numbers[] = { 1, objects->pd, objects->cq, objects->qp, 0x400000 };
	bool in_umem = below(random, 2);

	switch (below(random, 4)) {
	case 0:
		describe_cq(PROGRAM, below(random, 8));
		bytes__set(request, BITS(0x2c0, 33), 2 | in_umem);
		break;
	case 1:
		describe_qp(PROGRAM, objects);
		bytes__set(request, BITS(0x840, 33), 2 | in_umem);
		bytes__set(request, QP_BITS(0x683, 1), in_umem);
		bytes__set(request, QP_BITS(0x720, 32), 1);
		break;
	default:
		begin(opcodes[below(random, G_N_ELEMENTS(opcodes))], PROGRAM,
		      numbers[below(random, G_N_ELEMENTS(numbers))] + below(random, 3));
		request.data[7] = below(random, 2);
		/* A umem's count of pages, and an SQ's CQ. */
		bytes__set(request, BITS(0x148, 24), objects->cq * !in_umem);
		bytes__set(request, BITS(0x178, 8), below(random, 4));
	}
	spoil(random, request, below(random, 2) ? 0x118 : 0x30);
	issue_sized(below(random, 8) ? request.size : below(random, 2000),
		    below(random, 8) ? reply.size : below(random, 2000));
}

static void ring_nonsense(GRand *random, const struct objects *objects)
{
	uint64_t queue = (below(random, 4) ? objects->qp : 0x400000) + below(random, 3);
	uint64_t cq = (uint64_t)g_rand_int(random) << 32 | (objects->cq + below(random, 3));

	spoil(random, at(QP_PAGE), 512);
	spoil(random, at(CQ_RECORD), 4);
	memory[QP_RECORD_AT + 3] += below(random, 3);
	memory[QP_RECORD_AT + 7] += below(random, 3);
	card__write_bar(card, SEND_DOORBELL, 8, GUINT64_SWAP_LE_BE(queue << 8));
	card__write_bar(card, 0x10020, 8, GUINT64_SWAP_LE_BE(cq));
	card__write_bar(card, 0x20 + below(random, 0x3200), 1 << below(random, 4), cq);
	card__read_bar(card, below(random, 0x3200), 1 << below(random, 4));
	card__read_config(card, below(random, 300), below(random, 6));
	card__write_config(card, 0x14 + below(random, 300), below(random, 6), cq >> 32);
	card__advance(card, card->now_us + below(random, 100000));
}

/* The sanitizers judge most of this. */
static void nonsense_leaves_the_card_working(UNUSED_STATE)
{
	for (uint32_t seed = 0; seed < 100; seed++) {
		const struct mlx5_config config = { .infiniband = seed % 2 };
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct objects objects;

		plug_in(&config);
		objects = make_qp(PROGRAM);
		make_ready(PROGRAM, objects.qp, 1 + seed % 14);
		for (int i = 0; i < 200; i++) {
			issue_nonsense(random, &objects);
			ring_nonsense(random, &objects);
		}
		assert_int_equal(simple(ALLOC_PD, PROGRAM, 0), STATUS_OK);
		card__free_objects(card);
		assert_int_equal(card->held_bytes, 0);
		assert_int_equal(card__patience(card), -1);
		card__free(card);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(refusals_are_parsed),
		cmocka_unit_test(a_chosen_refusal_spares_the_kernel),
		SCRATCH_TEST(an_unknown_command_is_refused_and_reported_once),
		cmocka_unit_test(sizes_and_numbers_are_checked),
		cmocka_unit_test(a_send_fails_when_its_retries_are_spent),
		cmocka_unit_test(a_send_without_a_timeout_waits_for_ever),
		cmocka_unit_test(nonsense_leaves_the_card_working),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
