/* How often processes are looked at, on a made-up clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "recording/watch/pace.h"

#define DAY (86400 * NS_PER_S)

static void one_slow_look_does_not_put_off_the_next(void **state G_GNUC_UNUSED)
{
	struct pace pace = { 0 };

	pace__note_look(&pace, DAY, 3 * NS_PER_S);
	assert_int_equal(pace.next_look, DAY + LOOK_PERIOD);
}

static void a_day_of_looks_stays_within_its_share(void **state G_GNUC_UNUSED)
{
	for (unsigned every = 1; every <= 4; every++) {
		struct pace pace = { 0 };
		uint64_t total = 0;

		for (uint64_t now = 0, count = 0; now < DAY; count++) {
			uint64_t work = count % every ? NS_PER_MS : NS_PER_S;

			pace__note_look(&pace, now, work);
			total += work;
			now = MAX(now + work, pace.next_look);
		}
		assert_in_range(total / NS_PER_S, 3400, 3500);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_slow_look_does_not_put_off_the_next),
		cmocka_unit_test(a_day_of_looks_stays_within_its_share),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
