/* The analysis of Debian's drivers for real hardware would probe the functions known to refuse. */
#include "locate/code/ways.h"
#include "locate/origin/callgraph.h"
#include "scratch.h"

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct driver {
	const char *const *modules; /* those that take calls, and then those below */
	size_t top_count;
	const char *const *probed;
	const char *const *spared; /* the data path, and functions that cannot fail */
} drivers[] = {
	{ NAMES("mlx4_ib", "mlx4_core"), 1,
	  NAMES("mlx4_mw_alloc", "mlx4_SW2HW_MPT_wrapper", "__mlx4_cmd"),
	  NAMES("mlx4_ib_post_send", "mlx4_ib_poll_cq", "mlx4_eq_int") },
	{ NAMES("mlx5_ib", "mlx5_core"), 1,
	  NAMES("mlx5_ib_modify_qp", "mlx5_ib_create_qp", "mlx5_cmd_check",
		"mlx5_ib_handler_MLX5_IB_METHOD_DEVX_OBJ_CREATE"),
	  NAMES("mlx5_ib_post_send", "mlx5r_begin_wqe", "mlx5_ib_poll_cq", "mlx5_ib_cq_comp",
		"mlx5e_xmit", "mlx5e_napi_poll", "mlx5e_skb_from_cqe_linear", "mlx5e_post_rx_wqes",
		"mlx5i_handle_rx_cqe") },
	{ NAMES("qedr", "qed"), 1, NAMES("qedr_create_qp", "qed_roce_modify_qp"),
	  NAMES("qedr_post_send", "qedr_poll_cq") },
	{ NAMES("hfi1", "rdmavt"), 2,
	  NAMES("rvt_create_qp", "hfi1_check_modify_qp", "hfi1_check_ah"),
	  NAMES("rvt_post_send", "rvt_lkey_ok", "rvt_copy_sge", "hfi1_setup_wqe",
		"hfi1_make_rc_req", "sdma_send_txreq", "hfi1_write_iter",
		"handle_receive_interrupt_napi_fp", "read_csr") },
	{ NAMES("ib_uverbs", "rdma_ucm", "rdma_rxe", "ib_core", "rdma_cm"), 3,
	  NAMES("addr_resolve", "ib_umem_get", "ib_uverbs_alloc_mw", "rdma_fill_sgid_attr",
		"rxe_qp_chk_cap", "rxe_cq_chk_attr", "cma_check_port"),
	  NAMES("rxe_requester", "rxe_xmit_packet", "rxe_icrc_check", "ib_modify_qp_is_ok") },
};

#define MLX5 1

static char *output_of(const char *const *argv)
{
	char *output;
	int status;

	assert_true(g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL,
				 &output, NULL, &status, NULL));
	assert_int_equal(status, 0);
	return g_strstrip(output);
}

static struct image *open_module(const char *directory, const char *name)
{
	g_autofree char *pattern = g_strconcat(name, ".ko*", NULL);
	g_autofree char *path = output_of(NAMES("find", directory, "-name", pattern));
	struct image *image;

	assert_int_equal(image__open(&image, path), 0);
	assert_string_equal(image__name(image), name);
	return image;
}

/* Every byte of every function decodes, and every jump within one lands on an instruction. */
static void assert_decodes(const struct image *image)
{
	size_t count;
	const struct symbol *symbols = image__symbols(image, &count);

	for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		g_autofree struct code *code = NULL;
		uint64_t size = 0;

		if (symbol->kind != SYMBOL_FUNCTION || symbol->hot)
			continue;
		assert_int_equal(code__decode(&code, symbol), 0);
		for (const struct insn *insn = code->insns; insn < code->insns + code->count;
		     insn++) {
			size += insn->size;
			if (insn->target - symbol->address < symbol->size)
				assert_non_null(code__at(code, insn->target));
		}
		if (size != symbol->size + (symbol->cold ? symbol->cold->size : 0))
			fail_msg("%s does not decode", symbol->name);
	}
}

static bool has(const GArray *functions, const char *name)
{
	for_each_element(const struct error_source, source, functions) {
		if (!strcmp(symbol__source_name(source->function), name))
			return true;
	}
	return false;
}

static bool is_errno(const struct ways *ways G_GNUC_UNUSED, struct expr *value)
{
	value = expr__peel(value);
	if (value->kind == EXPR_SELECT)
		return is_errno(ways, value->a) || is_errno(ways, value->b);
	return expr__is_constant(value) && result__errno(value->value);
}

static bool returns_errno(struct ways *ways, struct machine *machine G_GNUC_UNUSED,
			  struct expr *result)
{
	return result && is_errno(ways, result);
}

static bool returns_another(struct ways *ways G_GNUC_UNUSED, struct machine *machine G_GNUC_UNUSED,
			    struct expr *result)
{
	return !result || !expr__is_constant(result) || result__errno(result->value) != ENOLINK;
}

static bool can_end(const struct code *code, uint64_t start, int holder,
		    bool (*how)(struct ways *, struct machine *, struct expr *))
{
	struct ways ways = { code, is_errno, how };
	struct machine machine;
	struct exprs pool;
	enum ways_end end;

	exprs__init(&pool);
	machine__init(&machine, &pool, code);
	if (holder != REGISTER_NONE)
		machine.registers[holder] = expr__constant(&pool, -ENOLINK);
	end = ways__follow(&ways, &machine, code__at(code, start));
	exprs__clear(&pool);
	return end == WAYS_STOPPED;
}

/* By another method, which runs each way: an exit's register is returned, and no errno gets by. */
static void check_exits(const struct error_source *source)
{
	const struct error_exit *first = (const void *)source->exits->data;
	const struct symbol *function = source->function;
	g_autofree struct code *code = NULL;

	if (source->exits->len && first->kind == EXIT_IMPLIED) {
		function = image__symbol_at(function->image, first->address);
		assert_string_equal(function->name, "ib_uverbs_ioctl");
		assert_string_equal(source->function->name, "ib_uverbs_cmd_verbs");
		g_array_remove_index(source->exits, 0);
	}
	assert_int_equal(code__decode(&code, function), 0);
	for_each_element(const struct error_exit, exit, source->exits)
		if (!exit->err && can_end(code, exit->address, exit->holder, returns_another))
			fail_msg("%s returns something else after an exit", function->name);
	for_each_element(const struct error_exit, exit, source->exits)
		((struct insn *)code__at(code, exit->address))->kind = INSN_TRAP;
	if (can_end(code, function->address, REGISTER_NONE, returns_errno))
		fail_msg("an errno can leave %s unseen", function->name);
}

static void check_all_exits(const GArray *sources)
{
	size_t swappable = 0;

	for_each_element(const struct error_source, source, sources) {
		if (source->exits)
			check_exits(source);
		swappable += source->exits != NULL;
	}
	assert_in_range(swappable, sources->len / 3, sources->len);
}

/* Rare verbs and the CM would only slow the start. */
static void check_common(const GArray *sources)
{
	const char *const *common = NAMES("rdma_lookup_get_uobject", "uverbs_get_uobject_from_file",
					  "ib_uverbs_query_qp", "rxe_qp_chk_cap", "rxe_mmap");
	const char *const *rare =
		NAMES("ib_uverbs_alloc_mw", "rxe_create_srq", "cma_check_port", "addr6_resolve");

	for_each_element(const struct error_source, source, sources) {
		const char *name = source->function->name;

		if (source->is_common ? (!source->exits && !source->is_hookable) ||
						g_strv_contains(rare, name) :
					source->exits && g_strv_contains(common, name))
			fail_msg("%s is wrongly taken for %s", name,
				 source->is_common ? "common" : "rare");
	}
}

static void check_driver(const char *directory, const struct driver *driver)
{
	g_autoptr(GPtrArray) images = g_ptr_array_new_with_free_func((GDestroyNotify)image__close);
	g_autoptr(GArray) functions = NULL;

	for (const char *const *name = driver->modules; *name; name++) {
		g_ptr_array_add(images, open_module(directory, *name));
		assert_decodes(images->pdata[images->len - 1]);
	}
	assert_true(image__is_driver(images->pdata[driver->top_count - 1]));
	assert_false(image__is_driver(images->pdata[images->len - 1]) &&
		     images->len > driver->top_count);
	functions = callgraph__error_sources((struct image **)images->pdata, images->len,
					     driver->top_count, false);
	for (const char *const *name = driver->probed; *name; name++) {
		if (!has(functions, *name))
			fail_msg("%s would not be probed", *name);
	}
	for (const char *const *name = driver->spared; *name; name++) {
		if (has(functions, *name))
			fail_msg("%s would be probed", *name);
	}
	check_common(functions);
	check_all_exits(functions);
}

static void refusing_functions_would_be_probed(void **series)
{
	g_autofree char *directory = NULL;

	if (!arch__of_host()->decode)
		skip();
	directory = output_of(NAMES("user/vm/host/fetch", *series, "image"));
	for (size_t i = 0; i < G_N_ELEMENTS(drivers); i++)
		check_driver(directory, &drivers[i]);
}

/* The names of the newest kernel's core move on, so few are expected. */
static void arm64_has_sound_exits(void **series)
{
	g_autofree char *directory =
		output_of(NAMES("user/vm/host/fetch", "--arch", "arm64", *series, "image"));

	check_driver(directory,
		     &(struct driver){
			     NAMES("ib_uverbs", "rdma_ucm", "rdma_rxe", "rdma_cm", "ib_core"), 3,
			     NAMES("rxe_qp_chk_cap"), NAMES("rxe_xmit_packet", "rxe_icrc_check") });
	check_driver(directory, &drivers[MLX5]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate(refusing_functions_would_be_probed, "6.1"),
		cmocka_unit_test_prestate(refusing_functions_would_be_probed, "6.12"),
		cmocka_unit_test_prestate(arm64_has_sound_exits, "newest"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
