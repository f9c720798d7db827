/* Compares what surrounded two runs: the limits of their processes and devices, and their hosts. */
#include "diagnosis/diff/diff_context.h"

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

json_t *diff__add(json_t *findings, const char *topic, const char *name, json_t *good, json_t *bad)
{
	g_autofree char *good_text = value_text(good), *bad_text = value_text(bad);
	json_t *finding =
		json_pack("{ss ss so so? so? sb so}", "kind", "finding", "topic", topic, "name",
			  json__string(name), "good", good, "bad", bad, "decisive", false, "text",
			  json__format("%s: %s -> %s", name, good_text, bad_text));

	json_array_append_new(findings, finding);
	return finding;
}

/* With @both, a line that only one side has is no difference: the other just did not record it. */
static void compare(json_t *findings, const char *topic, json_t *const lines[SIDES], bool both)
{
	size_t most = json_array_size(findings) + MOST_PER_TOPIC;
	const char *name;
	json_t *line;

	json_object_foreach(lines[GOOD], name, line) {
		json_t *other = json_object_get(lines[BAD], name);

		if ((other || !both) && !json_equal(line, other) &&
		    json_array_size(findings) < most)
			diff__add(findings, topic, name, json_incref(line), json_incref(other));
	}
	json_object_foreach(lines[BAD], name, line)
		if (!both && !json_object_get(lines[GOOD], name) &&
		    json_array_size(findings) < most)
			diff__add(findings, topic, name, NULL, json_incref(line));
	json_decref(lines[GOOD]);
	json_decref(lines[BAD]);
}

static void copy_lines(json_t *lines, const json_t *facts, const char *const *paths)
{
	for (; *paths; paths++)
		json_object_set(lines, *paths, json__at(facts, *paths));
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

static json_t *limit_lines(const struct profile *run)
{
	const struct process *process = run->event ? run->event->process : &unknown_process;
	const char *device = run->event && run->event->device ? run->event->device : "";
	json_t *replies = json_object_get(run->limits, device), *lines = json_object();
	const char *verb;
	json_t *reply;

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
	json_object_foreach(replies, verb, reply)
		json_object_update(lines, reply);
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
	struct network network = *run->host->network;
	json_t *lines = json_object();

	/* A failure's own note is fresher than the facts. */
	if (noted && noted != run->event->host->network && noted->netdevs.count) {
		network.netdevs = noted->netdevs;
		network.routes = noted->routes;
	}
	copy_lines(lines, run->host->facts, paths);
	if (run->event)
		json__put(lines, "device in use", json__string(run->event->device));
	json_object_update_new(lines, host__outline(&network, links));
	add_routes(lines, &network, links);
	return lines;
}

void diff__add_context(json_t *findings, const struct profile runs[SIDES])
{
	json_auto_t *links = json_object();

	compare(findings, "limit",
		(json_t *[]){ limit_lines(&runs[GOOD]), limit_lines(&runs[BAD]) }, true);
	/* A link that has lost its GIDs on one host is known to matter only from the other. */
	for (enum side side = GOOD; side < SIDES; side++)
		json_decref(host__outline(runs[side].host->network, links));
	compare(findings, "host",
		(json_t *[]){ host_lines(&runs[GOOD], links), host_lines(&runs[BAD], links) },
		false);
}
