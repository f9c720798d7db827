/* The table of verbs is consistent, and every value reads back as it was written. */
#include <errno.h>

#include "scratch.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"
#include "verbs/wire.h"

static const struct field *field_of(const char *verb, const char *name)
{
	return fields__named(verb__named(verb)->args, name);
}

static void every_encoding_names_one_verb(UNUSED_STATE)
{
	for_each_verb(verb) {
		assert_ptr_equal(verb__named(verb->name), verb);
		for (enum form form = 0; form < FORM_COUNT; form++) {
			struct raw_call call = { .route = verb->forms[form].route,
						 .command = verb->forms[form].command };
			enum form found;

			if (!call.route)
				continue;
			assert_ptr_equal(wire__identify(&call, &found), verb);
			assert_int_equal(found, form);
		}
	}
}

static void every_field_is_well_formed(UNUSED_STATE)
{
	for_each_verb(verb) {
		if (verb->flags & VERB_DESTROYS)
			assert_int_equal(verb->args->type, FIELD_OBJECT);
		for_each_field(field, verb->args) {
			assert_ptr_equal(fields__named(verb->args, field->name), field);
			assert_int_equal(field->type == FIELD_ENUM || field->type == FIELD_MASK,
					 !!field->constants);
			assert_true(!field->needs || fields__named(verb->args, verb->mask_field));
			assert_true(!field->member.size || verb->attr_type);
		}
	}
}

/* The kernel implements none of these, though its header numbers them. */
static bool is_unimplemented(uint32_t command)
{
	return command == IB_USER_VERBS_CMD_MODIFY_AH || command == IB_USER_VERBS_CMD_QUERY_AH ||
	       command == IB_USER_VERBS_CMD_REG_SMR || command == IB_USER_VERBS_CMD_QUERY_MR ||
	       command == IB_USER_VERBS_CMD_BIND_MW || command == IB_USER_VERBS_CMD_PEEK_CQ;
}

static void every_command_is_known(UNUSED_STATE)
{
	enum form form;

	for (uint32_t command = 0; command <= IB_USER_VERBS_CMD_OPEN_QP; command++)
		if (!is_unimplemented(command))
			assert_non_null(wire__identify(
				&(struct raw_call){ .route = ROUTE_WRITE, .command = command },
				&form));
	for (uint32_t command = 0; command <= RDMA_USER_CM_CMD_WRITE_CM_EVENT; command++)
		if (command != RDMA_USER_CM_CMD_GET_OPTION)
			assert_non_null(wire__identify(
				&(struct raw_call){ .route = ROUTE_CM, .command = command },
				&form));
}

static void the_methods_of_linux_7_are_named(UNUSED_STATE)
{
	static const struct {
		uint16_t object, method;
		const char *verb;
	} methods[] = {
		{ 0, 7, "query_port_speed" },	  { 0, 8, "query_comp_cntr_caps" },
		{ 4, 2, "qp_attach_comp_cntr" },  { 7, 5, "reg_mr" },
		{ 17, 0, "alloc_dmah" },	  { 17, 1, "dealloc_dmah" },
		{ 18, 0, "dm_export_dmabuf_fd" }, { 19, 0, "create_comp_cntr" },
		{ 19, 1, "destroy_comp_cntr" },	  { 19, 2, "modify_comp_cntr" },
		{ 19, 3, "read_comp_cntr" },
	};
	enum form form;

	for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
		struct raw_call call = { .route = ROUTE_IOCTL,
					 .command = METHOD(methods[i].object, methods[i].method) };

		assert_non_null(wire__identify(&call, &form));
		assert_string_equal(wire__identify(&call, &form)->name, methods[i].verb);
	}
}

static struct value random_value(GRand *random, const struct field *field)
{
	static const sa_family_t families[] = { AF_UNSPEC, AF_INET, AF_INET6, AF_UNIX };
	union {
		struct sockaddr_in6 in6;
		uint32_t words[VALUE_BYTES / 4];
	} noise;
	struct value value = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(noise.words); i++)
		noise.words[i] = g_rand_int(random) >> g_rand_int_range(random, 0, 32);
	if (field->type == FIELD_SOCKADDR) {
		noise.in6.sin6_family =
			families[g_rand_int_range(random, 0, G_N_ELEMENTS(families))];
		noise.in6.sin6_flowinfo *= noise.in6.sin6_family != AF_INET6;
	}
	if (field->type == FIELD_SOCKADDR || field->type == FIELD_GID)
		value__set_bytes(field, &value, &noise, sizeof(noise));
	else if (field->type == FIELD_INT)
		value.number = (uint64_t)(int64_t)(int8_t)noise.words[0];
	else
		value.number = (uint8_t)noise.words[0];
	return value;
}

static void values_read_back(UNUSED_STATE)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for_each_verb(verb) {
		for_each_field(field, verb->args) {
			for (int i = 0; field->type != FIELD_OBJECT && i < 100; i++) {
				struct value value = random_value(random, field), back;
				g_autofree char *text = value__text(field, &value);
				g_autofree char *lower = g_ascii_strdown(text, -1);

				if (value__parse(field, i % 2 ? text : lower, &back))
					fail_msg("%s %s: %s", verb->name, field->name,
						 error__text());
				assert_memory_equal(&back, &value, sizeof(value));
			}
		}
	}
}

static void assert_reads(const char *verb, const char *name, const char *text, const char *printed)
{
	g_autofree char *result = NULL;
	struct value value;

	assert_int_equal(value__parse(field_of(verb, name), text, &value), 0);
	result = value__text(field_of(verb, name), &value);
	assert_string_equal(result, printed);
}

static void other_spellings_are_read(UNUSED_STATE)
{
	assert_reads("create_qp", "qp_type", "ibv_qpt_rc", "RC");
	assert_reads("create_qp", "cap.max_inline_data", "0x201", "513");
	assert_reads("modify_qp", "attr_mask", "IBV_QP_PORT|state|0x800000", "STATE|PORT|0x800000");
	assert_reads("modify_qp", "path_mtu", "3", "1024");
	assert_reads("modify_qp", "path_mtu", "0x100", "0x100");
	assert_reads("modify_qp", "ah_attr.grh.dgid", "192.0.2.1", "::ffff:192.0.2.1");
	assert_reads("create_cq", "cqe", "0xffffffff", "-1");
	assert_reads("rdma_bind_addr", "addr", "fe80::1%2", "[fe80::1%2]:0");
	assert_reads("rdma_bind_addr", "addr", "IB[fe80::1]:0x10", "ib[fe80::1]:0x10");
}

static void assert_refused(const char *verb, const char *name, const char *text, const char *why)
{
	struct value value;

	assert_true(value__parse(field_of(verb, name), text, &value) < 0);
	assert_contains(error__text(), why);
}

static void mistakes_are_named(UNUSED_STATE)
{
	const struct field *field;
	const struct verb *verb;
	int err;

	assert_refused("modify_qp", "port_num", "256", "does not fit the 8 bits of port_num");
	assert_refused("modify_qp", "attr_mask", "STATE|PROT", "did you mean 'PORT'");
	assert_refused("create_qp", "cap.max_send_wr", "-1", "not a number from 0 up");
	assert_refused("rdma_bind_addr", "addr", "192.0.2.1:65536", "not an address");
	assert_int_equal(verb__parse("IBV_Create_QP_ex", &verb), 0);
	assert_true(fields__parse(verb, verb->args, "max_inlin_data", &field) < 0);
	assert_string_equal(
		error__text(),
		"unknown field 'max_inlin_data' for create_qp (did you mean 'cap.max_inline_data'?)");
	assert_true(verb__parse("bind_addr", &verb) < 0);
	assert_contains(error__text(), "did you mean 'rdma_bind_addr'");
	assert_true(errno__parse("EINVALL", &err) < 0);
	assert_contains(error__text(), "did you mean 'EINVAL'");
}

static void a_short_part_yields_nothing(UNUSED_STATE)
{
	struct ib_uverbs_create_cq request = { .cqe = 32 };
	struct raw_part part = { .size = sizeof(request), .data = (uint8_t *)&request };
	struct raw_call call = { .part_count = 1, .parts = &part };
	const struct field *cqe = field_of("create_cq", "cqe");
	struct value value;

	for (part.kept = 0; part.kept <= sizeof(request); part.kept++)
		assert_int_equal(wire__read(&call, FORM_PLAIN, DIRECTION_IN, cqe, &value),
				 part.kept >= offsetof(struct ib_uverbs_create_cq, comp_vector));
	assert_int_equal(value.number, 32);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_encoding_names_one_verb),
		cmocka_unit_test(every_field_is_well_formed),
		cmocka_unit_test(every_command_is_known),
		cmocka_unit_test(the_methods_of_linux_7_are_named),
		cmocka_unit_test(values_read_back),
		cmocka_unit_test(other_spellings_are_read),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(a_short_part_yields_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
