/* Compares what surrounded two runs: the limits of their processes and devices, and their hosts. */
#include "diagnosis/diff/diff_private.h"

#include <linux/capability.h>

#include "recording/host/host.h"
#include "util/json.h"

#define MOST_PER_TOPIC 100

static char *value_text(const json_t *value)
{
	if (json_is_string(value))
		return g_strdup(json_string_value(value));
	return value ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT) : g_strdup("none");
}

struct difference *diff__add(GPtrArray *differences, enum topic topic, const char *name,
			     json_t *good, json_t *bad)
{
	g_autofree char *good_text = value_text(good), *bad_text = value_text(bad);
	struct difference *difference = g_new(struct difference, 1);

	*difference =
		(struct difference){ topic, g_strdup(name),
				     g_strdup_printf("%s: %s -> %s", name, good_text, bad_text),
				     .count = 1, .values = { good, bad } };
	g_ptr_array_add(differences, difference);
	return difference;
}

/* With @both, a line that only one side has is no difference: the other just did not record it. */
static void compare(GPtrArray *found, enum topic topic, json_t *const lines[SIDES], bool both)
{
	size_t most = found->len + MOST_PER_TOPIC;
	const char *name;
	json_t *line;

	json_object_foreach(lines[GOOD], name, line) {
		json_t *other = json_object_get(lines[BAD], name);

		if ((other || !both) && !json_equal(line, other) && found->len < most)
			diff__add(found, topic, name, json_incref(line), json_incref(other));
	}
	json_object_foreach(lines[BAD], name, line)
		if (!both && !json_object_get(lines[GOOD], name) && found->len < most)
			diff__add(found, topic, name, NULL, json_incref(line));
	json_decref(lines[GOOD]);
	json_decref(lines[BAD]);
}

static void add_capabilities(json_t *lines, int64_t mask)
{
	static const struct constant capabilities[] = {
		CONSTANT(CAP_IPC_LOCK),
		CONSTANT(CAP_NET_RAW),
		CONSTANT(CAP_NET_ADMIN),
		CONSTANT(CAP_NET_BIND_SERVICE),
	};

	for (size_t i = 0; mask >= 0 && i < G_N_ELEMENTS(capabilities); i++)
		json_object_set_new(lines, capabilities[i].name,
				    json_boolean(mask >> capabilities[i].value & 1));
}

static json_t *limit_json(int64_t limit)
{
	return limit < 0 ? json_string("unlimited") : json_integer(limit);
}

static void add_answer(json_t *lines, const struct event *query)
{
	struct value value;

	for_each_field(field, query->verb->reply) {
		if (field__is_repeatable(field) && event__reply(query, field, &value)) {
			g_autofree char *text = value__text(field, &value);

			json_object_set_new(lines, field->name, json_string(text));
		}
	}
}

static json_t *limit_lines(const struct profile *run)
{
	const struct process *process = run->event ? run->event->process : &unknown_process;
	const char *device = run->event && run->event->device ? run->event->device : "";
	const GPtrArray *queries = g_hash_table_lookup(run->queries, device);
	json_t *lines = json_object();

	if (process->json)
		json__put(lines, "memlock", limit_json(process->memlock));
	if (process->euid >= 0)
		json__put(lines, "euid", json_integer(process->euid));
	add_capabilities(lines, process->capabilities);
	for (const char *const *name = (const char *const[]){ "hca_handle", "hca_object", NULL };
	     process->json && *name; name++) {
		g_autofree char *key = g_strconcat("RDMA cgroup ", *name, NULL);

		json__put(lines, key, limit_json(process__cgroup_limit(process, device, *name)));
	}
	for_each_pointer(const struct event, query, queries)
		add_answer(lines, query);
	return lines;
}

static void add_routes(json_t *lines, const struct network *network, const json_t *links)
{
	for_each_item(route, network->routes) {
		g_autofree char *name = NULL;

		if (!json_object_get(links, route->netdev))
			continue;
		name = g_strdup_printf("route to %s on %s", route->destination, route->netdev);
		json_object_set_new(lines, name,
				    route->gateway ? json__format("via %s", route->gateway) :
						     json_string("present"));
	}
}

/* An address that is made from a MAC or a GUID differs between any two hosts. Takes @outline. */
static json_t *blur_link_local(json_t *outline)
{
	g_autoptr(GRegex) made = g_regex_new("fe80::(\\w+:){2,3}\\w+", 0, 0, NULL);
	json_t *lines = json_object(), *line;
	const char *name;

	json_object_foreach(outline, name, line) {
		g_autofree char *subject =
			g_regex_replace_literal(made, name, -1, 0, "fe80::*", 0, NULL);
		g_autofree char *state = g_regex_replace_literal(made, json_string_value(line), -1,
								 0, "fe80::*", 0, NULL);

		json_object_set_new(lines, subject, json_string(state));
	}
	json_decref(outline);
	return lines;
}

static const struct network *network_of(const struct profile *run)
{
	return run->event ? event__host_network(run->event) : run->host->network;
}

static json_t *host_lines(const struct profile *run, json_t *links)
{
	static const char *const paths[] = { "kernel.release",
					     "kernel.version",
					     "kernel.machine",
					     "kernel.lockdown",
					     "libraries.libibverbs",
					     "libraries.librdmacm",
					     NULL };
	const struct network *noted = run->event ? network__at(run->event) : NULL;
	struct network network = *network_of(run);
	json_t *lines = json_object();

	/* A failure's own note is fresher than the facts. */
	if (noted && noted != run->event->host->network && noted->netdevs.count) {
		network.netdevs = noted->netdevs;
		network.routes = noted->routes;
	}
	for (const char *const *path = paths; *path; path++)
		json_object_set(lines, *path, json__at(run->host->facts, *path));
	if (run->event)
		json__put(lines, "device in use", json__string(run->event->device));
	json_object_update_new(lines, blur_link_local(host__outline(&network, links)));
	add_routes(lines, &network, links);
	return lines;
}

void diff__add_context(GPtrArray *differences, const struct profile runs[SIDES])
{
	json_auto_t *links = json_object();

	compare(differences, TOPIC_LIMIT,
		(json_t *[]){ limit_lines(&runs[GOOD]), limit_lines(&runs[BAD]) }, true);
	/* A link that has lost its GIDs on one host is known to matter only from the other. */
	for (enum side side = GOOD; side < SIDES; side++)
		json_decref(host__outline(network_of(&runs[side]), links));
	compare(differences, TOPIC_HOST,
		(json_t *[]){ host_lines(&runs[GOOD], links), host_lines(&runs[BAD], links) },
		false);
}
