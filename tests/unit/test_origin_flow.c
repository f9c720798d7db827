/* Module files load in every form, and the flow of errors is read rightly from compiled code. */
#include <errno.h>

#include "locate/origin/origin_flow.h"
#include "scratch.h"

static char *source;

static void shell(const char *command)
{
	const char *argv[] = { "/bin/sh", "-ec", command, source, NULL };
	int status;

	assert_true(
		g_spawn_sync(NULL, (char **)argv, NULL, 0, NULL, NULL, NULL, NULL, &status, NULL));
	assert_int_equal(status, 0);
}

static struct image *compile(const char *flags)
{
	g_autofree char *command = g_strdup_printf(
		"gcc -c -fno-pic -mcmodel=kernel -fcf-protection=none -pg -mfentry %s \"$0\" -o a.o; "
		"ld -r --build-id=0x0123abcd a.o -o some-paths.ko",
		flags);
	struct image *image;

	if (arch__of_host() != &arch_x86_64)
		skip();
	shell(command);
	assert_int_equal(image__open(&image, "some-paths.ko"), 0);
	return image;
}

static const char *callee_of(const struct code *code, const struct insn *insn)
{
	const struct symbol *callee = image__symbol_at(code->function->image, insn->target);

	return callee ? callee->name : "";
}

static const struct {
	const char *caller;
	const char *callee;
	int64_t result;
	int err;
	enum consequence expected;
} paths[] = {
	{ "ignores", "refuse", -EINVAL, EINVAL, CONSEQUENCE_NONE },
	{ "tolerates", "refuse", -EINVAL, EINVAL, CONSEQUENCE_NONE },
	{ "excuses_one_errno", "refuse", -EINVAL, EINVAL, CONSEQUENCE_NONE },
	{ "excuses_one_errno", "refuse", -EIO, EIO, CONSEQUENCE_CERTAIN },
	{ "calls_void", "leave_junk", -EINVAL, EINVAL, CONSEQUENCE_NONE },
	{ "checks_then_cleans_up", "refuse", -EINVAL, EINVAL, CONSEQUENCE_NONE },
	{ "fails_then_cleans_up", "refuse", -EINVAL, EINVAL, CONSEQUENCE_CERTAIN },
	{ "fails_then_cleans_up", "refuse", -EIO, EINVAL, CONSEQUENCE_NONE },
	{ "fails_then_cleans_up", "refuse_too", -EINVAL, EINVAL, CONSEQUENCE_NONE },
	{ "falls_back", "refuse", -EINVAL, EINVAL, CONSEQUENCE_NONE },
	{ "translates", "refuse", -EINVAL, EPERM, CONSEQUENCE_CERTAIN },
	{ "translates", "refuse", -EINVAL, EINVAL, CONSEQUENCE_NONE },
	{ "narrows", "refuse_long", -ENOSPC, ENOSPC, CONSEQUENCE_CERTAIN },
	{ "keeps_pointer", "refuse_pointer", -EBUSY, EBUSY, CONSEQUENCE_CERTAIN },
	{ "fails_coldly", "refuse", -EINVAL, EINVAL, CONSEQUENCE_CERTAIN },
};

static void check_consequences(const char *flags)
{
	struct image *image = compile(flags);

	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		g_autofree struct code *code = NULL;
		const struct insn *call;

		assert_int_equal(code__decode(&code, image__symbol(image, paths[i].caller)), 0);
		for (call = code->insns; strcmp(callee_of(code, call), paths[i].callee); call++)
			assert_true(call + 1 < code->insns + code->count);
		assert_ptr_equal(code__call_before(code, call->address + call->size), call);
		assert_ptr_equal(code__call_before(code, call->address + 2), call);
		if (code__consequence(code, call->address + call->size, paths[i].result,
				      paths[i].err) != paths[i].expected)
			fail_msg("%s: row %zu, %s", flags, i, paths[i].caller);
	}
	image__close(image);
}

static void only_errors_that_decide_count(UNUSED_STATE)
{
	check_consequences("-O2");
	check_consequences("-Os -fno-omit-frame-pointer");
	check_consequences("-O2 -mfunction-return=thunk-extern -mindirect-branch=thunk-extern");
}

static bool relays(struct image *image, const char *function)
{
	g_autofree struct code *code = NULL, *reader = NULL;
	const struct insn *call;

	assert_int_equal(code__decode(&code, image__symbol(image, function)), 0);
	assert_int_equal(code__decode(&reader, image__symbol(image, "reads_status")), 0);
	for (call = code->insns; strcmp(callee_of(code, call), "refuse"); call++)
		assert_true(call + 1 < code->insns + code->count);
	return code__relays_status(code, call->address + call->size, -EINVAL, reader);
}

static void only_a_status_that_is_read_back_links_two_errors(UNUSED_STATE)
{
	struct image *image = compile("-O2");

	assert_true(relays(image, "keeps_status"));
	assert_false(relays(image, "keeps_a_note"));
	assert_false(relays(image, "sets_status_anyway"));
	assert_false(relays(image, "tolerates"));
	image__close(image);
}

static void assert_returns(struct image *image, const char *function, bool own, const char *callee)
{
	g_autoptr(GPtrArray) calls = g_ptr_array_new();
	g_autofree struct code *code = NULL;

	assert_int_equal(code__decode(&code, image__symbol(image, function)), 0);
	assert_true(code->traceable);
	assert_int_equal(code__makes_errors(code, calls, NULL), own);
	assert_int_equal(calls->len, callee != NULL);
	if (callee)
		assert_string_equal(callee_of(code, calls->pdata[0]), callee);
}

static void making_an_error_differs_from_handing_it_on(UNUSED_STATE)
{
	struct image *image = compile("-O2");

	assert_returns(image, "refuse", true, NULL);
	assert_returns(image, "refuse_pointer", true, NULL);
	assert_returns(image, "translates", true, NULL);
	assert_returns(image, "fails_then_cleans_up", false, "refuse");
	assert_returns(image, "keeps_pointer", false, "refuse_pointer");
	assert_returns(image, "jumps", false, "refuse");
	assert_returns(image, "fails_coldly", false, "refuse");
	assert_ptr_equal(image__symbol(image, "fails_coldly")->cold,
			 image__symbol(image, "fails_coldly.cold"));
	image__close(image);
}

static void compressed_modules_load(UNUSED_STATE)
{
	static const char *const files[] = { "some-paths.ko.xz", "some-paths.ko.gz",
					     "some-paths.ko.zst" };
	struct image *image = compile("-O2");

	image__close(image);
	shell("xz -k *.ko; gzip -k *.ko; zstd -q *.ko");
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		assert_int_equal(image__open(&image, files[i]), 0);
		assert_string_equal(image__name(image), "some_paths");
		assert_string_equal(image__build_id(image), "0123abcd");
		assert_returns(image, "jumps", false, "refuse");
		image__close(image);
		assert_int_equal(truncate(files[i], 200), 0);
		assert_int_equal(image__open(&image, files[i]), -ENOEXEC);
	}
	assert_int_equal(image__open(&image, source), -ENOEXEC);
	assert_int_equal(image__open(&image, "absent.ko"), -ENOENT);
}

static void analyse_all(const struct image *image)
{
	size_t count;
	const struct symbol *symbols = image__symbols(image, &count);

	for (size_t i = 0; i < count; i++) {
		g_autoptr(GPtrArray) calls = g_ptr_array_new();
		g_autofree struct code *code = NULL;

		if (code__decode(&code, &symbols[i]))
			continue;
		code__makes_errors(code, calls, NULL);
		code__consequence(code, symbols[i].address, -EINVAL, EINVAL);
	}
}

static void damaged_modules_do_no_harm(UNUSED_STATE)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct image *image = compile("-O2");
	g_autofree char *whole = NULL;
	unsigned opened = 0;
	gsize size;

	image__close(image);
	assert_true(g_file_get_contents("some-paths.ko", &whole, &size, NULL));
	for (int round = 0; round < 300; round++) {
		g_autofree char *damaged = g_memdup2(whole, size);

		for (int i = 0; i < 20; i++)
			damaged[g_rand_int_range(random, 0, size)] = g_rand_int(random);
		assert_true(g_file_set_contents_full("damaged.ko", damaged, size, 0, 0600, NULL));
		if (image__open(&image, "damaged.ko"))
			continue;
		opened++;
		analyse_all(image);
		image__close(image);
	}
	assert_in_range(opened, 1, 299);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(only_errors_that_decide_count),
		SCRATCH_TEST(only_a_status_that_is_read_back_links_two_errors),
		SCRATCH_TEST(making_an_error_differs_from_handing_it_on),
		SCRATCH_TEST(compressed_modules_load),
		SCRATCH_TEST(damaged_modules_do_no_harm),
	};

	source = g_canonicalize_filename("tests/data/error_paths.c", NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
