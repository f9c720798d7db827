/* The rule parser, the choice of back ends and the compiler: all that needs no kernel. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "reproduction/inject/backend.h"
#include "reproduction/inject/compile.h"
#include "reproduction/rule/fault_support.h"
#include "util/error.h"
#include "verbs/abi.h"

#include <cmocka.h>

#define SEED 20240607
#define ROUNDS 3000

static struct rule *parsed(const char *text)
{
	struct rule *rule;

	if (rule__parse(&rule, text))
		fail_msg("%s", error__text());
	return rule;
}

static void assert_says(const char *reason)
{
	if (!strstr(error__text(), reason))
		fail_msg("'%s' lacks '%s'", error__text(), reason);
}

static void reads_every_clause(void **state G_GNUC_UNUSED)
{
	struct rule *rule = parsed("ibv_modify_qp:error=enetunreach:delay=50ms:device=rxe0:"
				   "if=qp_state==RTR:when=2..9+3:prob=0.25:seed=7");

	assert_string_equal(rule->verb->name, "modify_qp");
	assert_int_equal(rule->err, ENETUNREACH);
	assert_int_equal(rule->delay_ns, 50000000);
	assert_string_equal(rule->device, "rxe0");
	assert_string_equal(rule->conditions[0].field->name, "qp_state");
	assert_int_equal(rule->conditions[0].value.number, IBV_QPS_RTR);
	assert_true(rule->first == 2 && rule->last == 9 && rule->step == 3);
	assert_true(rule->probability == 0.25 && rule->seed == 7);
	g_free(rule);
}

static void faults_a_consumer_only_by_name(void **state G_GNUC_UNUSED)
{
	static const char *const refused[][2] = {
		{ "alloc_mr:error=ENOMEM", "name one with consumer=" },
		{ "rdma_connect:error=EIO:consumer=nvme_rdma", "not with rdma_connect" },
		{ "reg_mr:error=EIO:consumer=nvme_rdma", "not with reg_mr" },
		{ "modify_qp:qp=error:consumer=nvme_rdma", "only with error= and delay=" },
		{ "create_qp:error=EIO:consumer=", "no name of a kernel module" },
	};
	g_autofree struct rule *named = parsed("create_qp:error=ENOMEM:consumer=nvme-rdma");
	g_autofree struct rule *plain = parsed("create_qp:error=ENOMEM");
	struct inject_rule compiled;
	struct rule *rule;

	rule__compile(named, true, &compiled);
	assert_string_equal((char *)compiled.consumer, "nvme_rdma");
	assert_int_equal(compiled.forms[FORM_PLAIN].route, ROUTE_KERNEL);
	assert_int_equal(compiled.forms[FORM_PLAIN].command, CONSUMER_CREATE_QP);
	assert_int_equal(compiled.forms[FORM_EXTENDED].route | compiled.forms[FORM_METHOD].route,
			 0);
	assert_int_not_equal(backend__check(BACKEND_LSM, named), 0);
	rule__compile(plain, true, &compiled);
	assert_string_equal((char *)compiled.consumer, "");
	for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
		assert_int_equal(rule__parse(&rule, refused[i][0]), -EINVAL);
		assert_says(refused[i][1]);
	}
}

static void reads_rules_as_people_type_them(void **state G_GNUC_UNUSED)
{
	static const char *const forms[] = {
		"modify_qp:error=-22:delay=0.5s:if=ah_attr.grh.dgid==fe80::1",
		"MODIFY_QP:ERROR=EINVAL:DELAY=500MS:IF=AH_ATTR.GRH.DGID==FE80::1\r",
		" modify_qp : if = ah_attr.grh.dgid == fe80::1 : error = -EINVAL : delay = .5 s\n",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
		struct rule *rule = parsed(forms[i]);

		assert_int_equal(rule->err, EINVAL);
		assert_int_equal(rule->delay_ns, 500000000);
		assert_int_equal(rule->conditions[0].value.bytes[15], 1);
		assert_null(strpbrk(rule->text, "\r\n"));
		g_free(rule);
	}
}

static void counts_as_strace_does(void **state G_GNUC_UNUSED)
{
	static const struct {
		const char *when;
		uint32_t first, last, step;
	} cases[] = {
		{ "3", 3, 3, 1 },    { "3+", 3, UINT32_MAX, 1 }, { "3+2", 3, UINT32_MAX, 2 },
		{ "3..5", 3, 5, 1 }, { "3..5+", 3, 5, 1 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text =
			g_strconcat("alloc_pd:error=EIO:when=", cases[i].when, NULL);
		struct rule *rule = parsed(text);

		assert_int_equal(rule->first, cases[i].first);
		assert_int_equal(rule->last, cases[i].last);
		assert_int_equal(rule->step, cases[i].step);
		g_free(rule);
	}
}

static void refuses_with_the_reason(void **state G_GNUC_UNUSED)
{
	static const char *const cases[][2] = {
		{ "aloc_mw:error=EPERM", "did you mean 'alloc_mw'" },
		{ "alloc_mw", "no action" },
		{ "alloc_mw:when=2", "no action" },
		{ "alloc_mw:EPERM", "KEY=VALUE" },
		{ "alloc_mw:eror=EPERM", "did you mean 'error'" },
		{ "alloc_mw:error=EPREM", "EPREM" },
		{ "alloc_mw:error=512", "no errno that a call can return" },
		{ "alloc_mw:error=EPERM:error=EIO", "twice" },
		{ "alloc_mw:error=EPERM:when=0", "counts from 1" },
		{ "alloc_mw:error=EPERM:when=5..2", "counts from 1" },
		{ "alloc_mw:error=EPERM:prob=1.5", "probability" },
		{ "alloc_mw:error=EPERM:prob=nan", "probability" },
		{ "alloc_mw:error=EPERM:seed=1", "needs prob=" },
		{ "alloc_mw:error=EPERM:device=../x", "no device name" },
		{ "alloc_mw:error=EPERM:if=pd==1", "is an object" },
		{ "create_cq:delay=50", "such as 50ms" },
		{ "create_cq:error=EIO:if=cqe=3", "one of ==" },
		{ "create_qp:error=EIO:if=max_inlin_data>1", "cap.max_inline_data" },
		{ "modify_qp:error=EIO:if=qp_state==RTX", "RTX" },
		{ "modify_qp:error=EIO:if=ah_attr.grh.dgid<::1", "only be compared with ==" },
		{ "modify_qp:error=EIO:qp=error", "drop error=" },
		{ "modify_qp:event=QP_FATAL:port=1", "event of a port" },
		{ "modify_qp:event=ROUTE_ERROR", "rdma_resolve_route:event=ROUTE_ERROR" },
		{ "create_qp:event=QP_FATAL", "modify_qp" },
		{ "alloc_pd:qp=error", "acts on a QP" },
		{ "query_qp:set=cap.max_inline_data=4294967296", "max_inline_data" },
		{ "destroy_ah:set=x=1", "no reply" },
		{ "rdma_connect:delay=1s", "no driver operation" },
		{ "rdma_connect:event=ROUTE_ERROR", "no error that answers rdma_connect" },
		{ "rdma_listen:error=EIO:device=rxe0", "device is not known" },
		{ "rdma_listen:error=EIO:status=1", "needs a CM event" },
		{ "create_qp:alloc=0", "count from 1" },
		{ "create_qp:firmware=first", "no number of a firmware command" },
		{ "create_qp:alloc=2:error=EIO", "no other action" },
		{ "create_qp:alloc=2:firmware=1", "no other action" },
		{ "open_device:alloc=1", "nothing can be failed inside" },
		{ "close_device:error=EIO", "no call that the kernel can refuse" },
	};
	struct rule *rule;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		if (!rule__parse(&rule, cases[i][0]))
			fail_msg("'%s' was accepted", cases[i][0]);
		assert_null(rule);
		assert_says(cases[i][0]);
		assert_says(cases[i][1]);
	}
}

static void keeps_each_back_end_from_what_it_cannot_do(void **state G_GNUC_UNUSED)
{
	static const struct {
		const char *rule;
		bool module, lsm;
	} cases[] = {
		{ "alloc_mw:error=EPERM", true, true },
		{ "alloc_mw:error=EPROTONOSUPPORT", false, true },
		{ "destroy_qp:error=EBUSY", false, true },
		{ "destroy_qp:delay=1ms", true, false },
		{ "destroy_qp:delay=1ms:error=EBUSY", false, false },
		{ "rdma_listen:error=EIO", false, true },
		{ "query_port:event=PORT_ERR", true, false },
		{ "mmap:error=ENOMEM", true, false },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct rule *rule = parsed(cases[i].rule);

		assert_int_equal(!backend__check(BACKEND_MODULE, rule), cases[i].module);
		assert_int_equal(!backend__check(BACKEND_LSM, rule), cases[i].lsm);
		assert_int_equal(!backend__check(BACKEND_AUTO, rule),
				 cases[i].module || cases[i].lsm);
		g_free(rule);
	}
}

static void every_wrapped_operation_is_a_verb(void **state G_GNUC_UNUSED)
{
#define X(name, subject)                     \
	assert_non_null(verb__named(#name)); \
	assert_int_equal(verb__operation(verb__named(#name)), OPERATION_##name);
	INJECT_OPERATIONS(X)
#undef X
}

static void compiles_a_gid_with_its_mask_bit(void **state G_GNUC_UNUSED)
{
	struct rule *rule = parsed("modify_qp:if=ah_attr.grh.dgid==::ffff:192.0.2.1:error=EIO");
	size_t offset = offsetof(struct ib_uverbs_modify_qp, dest.dgid);
	struct inject_rule compiled;

	rule__compile(rule, true, &compiled);
	assert_int_equal(compiled.err, EIO);
	assert_int_equal(compiled.test_count, 3);
	assert_int_equal(compiled.tests[0].comparison, COMPARE_ANY_BIT);
	assert_int_equal(compiled.tests[0].value, IBV_QP_AV);
	assert_int_equal(compiled.tests[1].at[FORM_PLAIN].offset, offset);
	assert_int_equal(compiled.tests[2].at[FORM_PLAIN].offset, offset + 8);
	assert_memory_equal(&compiled.tests[2].value, "\0\0\xff\xff\xc0\0\x02\x01", 8);
	g_free(rule);
}

static void append_term(GString *text, GRand *dice, const char *key, const struct field *list,
			const char *sign)
{
	struct value value = { .number = g_rand_int_range(dice, 0, 4) };
	int count = 0;

	for_each_field(field, list)
		count++;
	if (!count)
		return;
	list += g_rand_int_range(dice, 0, count);
	g_string_append_printf(text, ":%s=%s%s", key, list->name, sign);
	if (list->type == FIELD_SOCKADDR)
		g_string_append(text, "[2001:db8::1]:4420");
	else
		value__format(text, list, &value);
}

#define PICK(dice, array) (array)[g_rand_int_range(dice, 0, G_N_ELEMENTS(array))]

static GString *random_rule(GRand *dice, const struct verb *verb)
{
	static const char *const signs[] = { "==", "==", "!=", "<", ">=", "&" };
	static const char *const pieces[] = {
		":error=EIO",	   ":error=ENOMEM", ":delay=1ms",   ":when=2+3",
		":prob=0.5",	   ":qp=error",	    ":port=2",	    ":event=PORT_ERR",
		":event=REJECTED", ":status=-1",    ":device=rxe0", ":",
	};
	GString *text = g_string_new(verb->name);

	for (int left = g_rand_int_range(dice, 1, 5); left; left--) {
		int kind = g_rand_int_range(dice, 0, 4);

		if (kind == 0)
			append_term(text, dice, "if", verb->args, PICK(dice, signs));
		else if (kind == 1)
			append_term(text, dice, "set", verb->reply, "=");
		else
			g_string_append(text, PICK(dice, pieces));
	}
	if (!g_rand_int_range(dice, 0, 8))
		text->str[g_rand_int_range(dice, 0, (int)text->len)] =
			(char)g_rand_int_range(dice, 1, 256);
	return text;
}

static void check_accepted(const struct rule *rule)
{
	g_autofree char *text = rule__for_call(rule, 5);
	struct rule *pinned = parsed(text);
	struct inject_rule whole, single;

	rule__compile(rule, true, &whole);
	rule__compile(pinned, true, &single);
	assert_in_range(whole.test_count, rule->condition_count, INJECT_MAX_TESTS);
	assert_in_range(whole.patch_count, rule->change_count, INJECT_MAX_PATCHES);
	for (size_t i = 0; i < whole.test_count; i++)
		for (int form = 0; form < FORM_COUNT; form++)
			assert_in_range(whole.tests[i].at[form].size, 0, sizeof(uint64_t));
	assert_true(single.first == 5 && single.last == 5 && !single.test_count);
	assert_true(single.err == whole.err && single.delay_ns == whole.delay_ns &&
		    single.effects == whole.effects && single.event == whole.event &&
		    single.status == whole.status && single.port == whole.port);
	assert_memory_equal(single.patches, whole.patches, sizeof(whole.patches));
	g_free(pinned);
}

static void a_falsified_number_is_known_however_it_is_written(void **state G_GNUC_UNUSED)
{
	assert_true(rule__falsifies_number("create_qp:set=qp_num=7"));
	assert_true(rule__falsifies_number("reg_mr:when=2: SET = rkey = 7"));
	assert_false(rule__falsifies_number("create_qp:set=cap.max_inline_data=0"));
	assert_false(rule__falsifies_number("no_such_verb:set=qp_num=7"));
	assert_false(rule__falsifies_number(NULL));
}

static void any_rule_is_refused_or_keeps_its_actions_when_pinned(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(SEED);
	const struct verb *verb = NULL;
	unsigned accepted = 0;

	for (int round = 0; round < ROUNDS; round++) {
		g_autoptr(GString) text = NULL;
		struct rule *rule;

		verb = verb__next(verb) ?: verb__next(NULL);
		text = random_rule(dice, verb);
		if (rule__parse(&rule, text->str)) {
			assert_says(text->str);
			continue;
		}
		accepted++;
		check_accepted(rule);
		g_free(rule);
	}
	assert_in_range(accepted, ROUNDS / 20, ROUNDS - ROUNDS / 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reads_every_clause),
		cmocka_unit_test(faults_a_consumer_only_by_name),
		cmocka_unit_test(reads_rules_as_people_type_them),
		cmocka_unit_test(counts_as_strace_does),
		cmocka_unit_test(refuses_with_the_reason),
		cmocka_unit_test(keeps_each_back_end_from_what_it_cannot_do),
		cmocka_unit_test(every_wrapped_operation_is_a_verb),
		cmocka_unit_test(compiles_a_gid_with_its_mask_bit),
		cmocka_unit_test(a_falsified_number_is_known_however_it_is_written),
		cmocka_unit_test(any_rule_is_refused_or_keeps_its_actions_when_pinned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
