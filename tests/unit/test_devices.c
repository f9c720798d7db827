/* A recorded device is given its driver, its limits and its network, whatever the facts hold. */
#include "drivers/driver.h"
#include "forge.h"
#include "scratch.h"
#include "util/json.h"

#define HOST(driver) "host {\"devices\": [{\"name\": \"dev0\", \"driver\": \"" driver "\"}]}"
#define ON_DEVICE " {\"device\": \"dev0\"}"

static struct network *parse(const char *text)
{
	g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
	json_auto_t *facts = json_loads(quoted, 0, NULL);

	assert_non_null(facts);
	return network__new(facts);
}

static void each_form_of_the_facts_gives_the_driver(UNUSED_STATE)
{
	static const struct {
		const char *facts, *module, *driver;
	} cases[] = {
		{ "'driver': 'qedr', 'driver_id': 11", "qedr", "qedr" },
		{ "'driver': 'qede'", "qedr", "qedr" },
		{ "'driver': 'mlx4_core'", "mlx4_ib", "mlx4" },
		{ "'driver': 'mlx5_core'", "mlx5_ib", "mlx5" },
		{ "'driver': 'mlx5_core', 'driver_id': 18", "siw", "siw" },
		{ "'driver': 'hfi1'", "hfi1", "rdmavt" },
		{ "'driver_id': 16", "ib_qib", "rdmavt" },
		{ "'driver': 'ice'", "irdma", "generic" },
		{ "'driver': 'future', 'driver_id': 99", "future", "generic" },
		{ "'ports': [{'link_layer': 'Ethernet'}]", "rdma_rxe", "rxe" },
		{ "'node_type': 'RNIC'", "siw", "siw" },
		{ "'node_type': 'RNIC', 'board_id': '1'", "none", "generic" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strdup_printf("{'devices': [{%s}]}", cases[i].facts);
		network_autoptr *network = parse(text);

		assert_string_equal(network->devices.items->module ?: "none", cases[i].module);
		assert_string_equal(driver__of(network->devices.items)->name, cases[i].driver);
	}
}

static void only_the_limit_that_governs_an_argument_is_named(UNUSED_STATE)
{
	struct ibv_device_attr limits = { .max_qp_wr = 16, .max_sge = 4, .max_qp_rd_atom = 16 };
	struct device device = { .limits = &limits };
	uint64_t limit;

	assert_string_equal(device__limit_on(&device, "max_dest_rd_atomic", &limit),
			    "max_qp_rd_atom");
	assert_string_equal(device__limit_on(&device, "cap.max_recv_wr", &limit), "max_qp_wr");
	assert_string_equal(device__limit_on(&device, "cap.max_send_sge", &limit), "max_sge");
	assert_int_equal(limit, 4);
	assert_null(device__limit_on(&device, "cap.max_inline_data", &limit));
	assert_null(device__limit_on(&device, "cqe", &limit));
	assert_null(device__limit_on(NULL, "cqe", &limit));
}

static void a_note_gives_each_port_its_gids(UNUSED_STATE)
{
	network_autoptr *network =
		parse("{'gids': ["
		      "{'device': 'a', 'port': 1, 'index': 0, 'gid': 'fe80::1'},"
		      "{'device': 'a', 'port': 2, 'index': 0, 'gid': 'fe80::2'},"
		      "{'device': 'a', 'port': 2, 'index': 3, 'gid': 'fe80::3'},"
		      "{'device': 'b', 'port': 2, 'index': 0, 'gid': 'fe80::4'}],"
		      "'routes': [], 'netdevs': [], 'truncated': ['netdevs']}");

	assert_string_equal(port__gid(device__port(network__device(network, "a"), 2), 3)->address,
			    "fe80::3");
	assert_null(port__gid(device__port(network__device(network, "b"), 2), 3));
	assert_true(network->all_routes);
	assert_false(network->all_netdevs);
}

static void limits_outlast_new_facts_and_ignore_faults(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events =
		FORGE(HOST("qedr"), "query_device => max_cqe=4095 phys_port_cnt=1" ON_DEVICE,
		      HOST("qedr"),
		      "query_device => max_cqe=1 phys_port_cnt=1 "
		      "{\"device\": \"dev0\", \"injected\": true}");

	assert_int_equal(host__device(event_at(events, 1)->host, "dev0")->limits->max_cqe, 4095);
}

static void only_libmlx5_tries_for_a_context_again(UNUSED_STATE)
{
	for (int mlx5 = 0; mlx5 < 2; mlx5++) {
		g_autoptr(GPtrArray) events = FORGE(
			mlx5 ? HOST("mlx5_ib") : HOST("qedr"), "get_context => EPERM" ON_DEVICE,
			"get_context => EPERM" ON_DEVICE, "close_device");

		assert_int_equal(event_at(events, 0)->harmless, mlx5);
		assert_false(event_at(events, 1)->harmless);
	}
}

static json_t *random_json(GRand *dice, unsigned depth)
{
	static const char *const words[] = {
		"devices",    "ports",	   "gids", "netdevs",	   "routes",
		"neighbours", "addresses", "name", "port",	   "device",
		"driver",     "driver_id", "bond", "slaves",	   "dst",
		"master",     "truncated", "dev",  "192.0.2.1/24",
	};
	int kind = g_rand_int_range(dice, depth < 2 ? 2 : 0, depth < 6 ? 4 : 2);
	json_t *json;

	if (kind < 2)
		return kind ? json_integer((int32_t)g_rand_int(dice) >>
					   g_rand_int_range(dice, 0, 32)) :
			      json_string(words[g_rand_int_range(dice, 0, G_N_ELEMENTS(words))]);
	json = depth % 2 ? json_array() : json_object();
	for (int i = g_rand_int_range(dice, 0, depth % 2 ? 3 : 12); i > 0; i--) {
		const char *key = words[g_rand_int_range(dice, 0, G_N_ELEMENTS(words))];

		if (depth % 2)
			json_array_append_new(json, random_json(dice, depth + 1));
		else
			json_object_set_new(json, key, random_json(dice, depth + 1));
	}
	return json;
}

/* Updates table by table must leave what one reading of the merged facts gives. */
static void any_facts_are_read_alike_whole_or_in_parts(UNUSED_STATE)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(14);
	network_autoptr *updated = network__new(NULL);
	json_auto_t *merged = json_object();

	for (int round = 0; round < 500; round++) {
		json_auto_t *facts = random_json(dice, 0);
		network_autoptr *whole = NULL;

		json_object_del(facts, json__at(merged, "devices") ? "gids" : "");
		network__update(updated, facts);
		json_object_update(merged, facts);
		whole = network__new(merged);
		assert_int_equal(updated->all_routes, whole->all_routes);
		assert_int_equal(updated->devices.count, whole->devices.count);
		for_each_item(device, whole->devices)
			assert_ptr_equal(driver__of(network__device(updated, device->name)),
					 driver__of(network__device(whole, device->name)));
		for_each_item(netdev, whole->netdevs) {
			g_autofree char *ours = network__describe_netdev(updated, netdev->name);
			g_autofree char *theirs = network__describe_netdev(whole, netdev->name);

			assert_string_equal(ours, theirs);
		}
		assert_int_equal(!network__route(updated, "192.0.2.7", NULL),
				 !network__route(whole, "192.0.2.7", NULL));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_of_the_facts_gives_the_driver),
		cmocka_unit_test(only_the_limit_that_governs_an_argument_is_named),
		cmocka_unit_test(a_note_gives_each_port_its_gids),
		cmocka_unit_test(limits_outlast_new_facts_and_ignore_faults),
		cmocka_unit_test(only_libmlx5_tries_for_a_context_again),
		cmocka_unit_test(any_facts_are_read_alike_whole_or_in_parts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
