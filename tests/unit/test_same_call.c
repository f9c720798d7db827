/* Each degree of sameness tells apart what it should, and no more. */
#include "forge.h"
#include "recording/decode/same_call.h"
#include "scratch.h"

#define RTR(rest) \
	("modify_qp qp=1 attr_mask=STATE|AV|RQ_PSN|PATH_MTU qp_state=RTR " rest " => EINVAL")
#define NEVER (SAME_REPLAY + 1)

static void calls_differ_from_one_degree_on(UNUSED_STATE)
{
	static const struct {
		const char *first, *second;
		unsigned differ_from;
	} cases[] = {
		{ "alloc_pd => EINVAL", "create_cq => EINVAL", SAME_STEP },
		{ RTR("path_mtu=1024"), RTR("path_mtu=4096"), SAME_STEP },
		{ "create_cq cqe=1 => EINVAL", "create_cq cqe=2 => EINVAL", SAME_REQUEST },
		{ "create_cq cqe=1 => EINVAL", "create_cq cqe=1 => ENOMEM", SAME_MISTAKE },
		{ RTR("ah_attr.grh.dgid=fe80::1"), RTR("ah_attr.grh.dgid=::ffff:192.0.2.1"),
		  SAME_MISTAKE },
		{ "reg_mr addr=0 => EFAULT", "reg_mr addr=4096 => EFAULT", SAME_MISTAKE },
		{ RTR("ah_attr.grh.dgid=fe80::1"), RTR("ah_attr.grh.dgid=fe80::2"), SAME_REPLAY },
		{ RTR("rq_psn=1"), RTR("rq_psn=2"), SAME_REPLAY },
		{ "reg_mr addr=8192 => EFAULT", "reg_mr addr=4096 => EFAULT", NEVER },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GPtrArray) events = FORGE(cases[i].first, cases[i].second);

		for (unsigned degree = SAME_STEP; degree < NEVER; degree++)
			if ((call__key(event_at(events, 0), degree) ==
			     call__key(event_at(events, 1), degree)) !=
			    (degree < cases[i].differ_from))
				fail_msg("'%s' and '%s' at degree %u", cases[i].first,
					 cases[i].second, degree);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(calls_differ_from_one_degree_on) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
