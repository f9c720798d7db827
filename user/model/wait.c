/* Writes and reads what a thread or a QP waits for, by one table of members for each. */
#include "model/wait.h"

#include <inttypes.h>
#include <string.h>

#include "model/network.h"
#include "util/intern.h"
#include "util/json.h"

static const char *const moments[] = { "attach", "stalled", "resumed", "end", NULL };
static const char *const states[] = {
	"active", "asleep", "on_condition", "in_verb", "stopped", NULL
};
static const char *const presences[] = { "unknown", "here", "gone", NULL };

enum member_type {
	AS_INT,
	AS_LONG,
	AS_FLAG,
	AS_TEXT
};

struct member {
	const char *key;
	size_t offset;
	enum member_type type;
	const char *const *names; /* of an enum's values */
};

#define MEMBER(key, member, ...)                                \
	{                                                       \
		key, offsetof(struct wait, member), __VA_ARGS__ \
	}
#define QP(member, ...) MEMBER(#member, qp.member, __VA_ARGS__)
#define COMMON MEMBER("moment", moment, AS_INT, moments), MEMBER("still_ns", still_ns, AS_LONG)

static const struct member thread_members[] = {
	COMMON,
	MEMBER("state", thread.state, AS_INT, states),
	MEMBER("function", thread.function, AS_TEXT),
	MEMBER("called", thread.called, AS_TEXT),
	MEMBER("kernel_function", thread.kernel_function, AS_TEXT),
	{ 0 },
};

static const char *const qp_states[] = { "IBV_QPS_RESET", "IBV_QPS_INIT",
					 "IBV_QPS_RTR",	  "IBV_QPS_RTS",
					 "IBV_QPS_SQD",	  "IBV_QPS_SQE",
					 "IBV_QPS_ERR",	  NULL };

static const struct member qp_members[] = {
	COMMON,
	QP(qp_num, AS_INT),
	QP(state, AS_INT, qp_states),
	QP(connects, AS_FLAG),
	QP(dest_qp_num, AS_INT),
	QP(dgid, AS_TEXT),
	QP(gid_index, AS_INT),
	QP(port, AS_INT),
	QP(timeout, AS_INT),
	QP(retry_cnt, AS_INT),
	QP(rnr_retry, AS_INT),
	QP(max_rd_atomic, AS_INT),
	QP(older, AS_FLAG),
	QP(outstanding, AS_INT),
	QP(unsent, AS_FLAG),
	QP(not_ready, AS_FLAG),
	QP(retries, AS_LONG),
	QP(unpolled, AS_INT),
	QP(armed, AS_FLAG),
	QP(shared, AS_FLAG),
	QP(peer.presence, AS_INT, presences),
	QP(peer.pid, AS_INT),
	QP(peer.state, AS_INT, qp_states),
	QP(peer.comm, AS_TEXT),
	QP(peer.gone_ns, AS_LONG),
	{ 0 },
};

/* NULL for a value that is not known. */
static json_t *member_json(const struct member *member, const void *value)
{
	int64_t number;

	if (member->type == AS_TEXT)
		return json__string(*(const char *const *)value);
	if (member->type == AS_FLAG)
		return json_boolean(*(const bool *)value);
	number = member->type == AS_INT ? *(const int *)value : *(const int64_t *)value;
	if (number < 0 || (member->names && number >= g_strv_length((char **)member->names)))
		return NULL;
	return member->names ? json_string(member->names[number]) : json_integer(number);
}

void wait__write(const struct wait *wait, json_t *json)
{
	json__put(json, "kind", json_string(wait->is_qp ? "qp_state" : "thread_state"));
	for (const struct member *at = wait->is_qp ? qp_members : thread_members; at->key; at++)
		json__put(json, at->key, member_json(at, (const char *)wait + at->offset));
}

bool wait__read(struct wait *wait, const json_t *json)
{
	*wait = (struct wait){ .is_qp = json__is_text(json, "kind", "qp_state") };
	if (!wait->is_qp && !json__is_text(json, "kind", "thread_state"))
		return false;
	for (const struct member *at = wait->is_qp ? qp_members : thread_members; at->key; at++) {
		void *value = (char *)wait + at->offset;

		if (at->names)
			*(int *)value = json__index(json, at->key, at->names,
						    (int)g_strv_length((char **)at->names), UNSET);
		else if (at->type == AS_INT)
			*(int *)value = (int)json__number(json, at->key, UNSET);
		else if (at->type == AS_LONG)
			*(int64_t *)value = MAX(json__number(json, at->key, 0), 0);
		else if (at->type == AS_FLAG)
			*(bool *)value = json__flag(json, at->key);
		else
			*(const char **)value = intern(json__text(json, at->key, NULL));
	}
	return true;
}

bool qp_wait__is_connected(const struct qp_wait *qp)
{
	return qp->connects && (qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS);
}

bool thread_wait__is_suspect(const struct thread_wait *thread)
{
	static const char *const functions[] = { "ibv_get_cq_event", "ibv_get_async_event",
						 "rdma_get_cm_event", NULL };

	return thread->state == THREAD_IN_VERB ||
	       (thread->state != THREAD_STOPPED && thread->function &&
		!g_strv_contains(functions, thread->function));
}

const char *qp_state__name(int state)
{
	return state >= 0 && state <= IBV_QPS_ERR ? qp_states[state] + strlen("IBV_QPS_") :
						    "an unknown state";
}

static void describe_thread(GString *text, const struct wait *wait)
{
	const struct thread_wait *thread = &wait->thread;

	if (thread->state == THREAD_ACTIVE) {
		g_string_append(text, "was running or polling");
		return;
	}
	g_string_append_printf(text, "had been %s for %.1f s",
			       thread->state == THREAD_STOPPED ? "stopped" : "waiting",
			       (double)wait->still_ns / 1e9);
	if (thread->called || thread->state == THREAD_IN_VERB)
		g_string_append_printf(text, " in %s", thread->called ?: "a verb");
	else if (thread->state != THREAD_STOPPED)
		g_string_append(text, " outside the RDMA libraries");
	if (thread->kernel_function)
		g_string_append_printf(text, ", inside the kernel's %s", thread->kernel_function);
}

static void describe_qp(GString *text, const struct wait *wait)
{
	const struct qp_wait *qp = &wait->qp;

	g_string_append_printf(text, "was in %s", qp_state__name(qp->state));
	if (qp_wait__is_connected(qp) && qp->dest_qp_num > 0)
		g_string_append_printf(text, ", connected to QP %d", qp->dest_qp_num);
	if (qp_wait__is_connected(qp) && qp->dgid)
		g_string_append_printf(text, " at %s", address__plain(qp->dgid));
	if (qp->peer.presence == PEER_GONE)
		g_string_append(text, " (which is gone)");
	else if (qp->peer.presence == PEER_HERE)
		g_string_append_printf(text, " (of pid %d)", qp->peer.pid);
	if (qp->outstanding > 0)
		g_string_append_printf(text, ", with %d send%s outstanding", qp->outstanding,
				       qp->outstanding == 1 ? "" : "s");
	if (wait->still_ns)
		g_string_append_printf(text, ", and had %s for %.1f s",
				       qp->outstanding > 0 ? "made no progress" :
				       qp->outstanding	   ? "moved no data" :
							     "been idle",
				       (double)wait->still_ns / 1e9);
	if (qp->outstanding && qp->retries && !qp->unsent)
		g_string_append_printf(text, " (the device counted %" PRId64 " retries meanwhile)",
				       qp->retries);
}

char *wait__describe(const struct wait *wait, const char *subject)
{
	GString *text = g_string_new(subject);

	g_string_append_c(text, ' ');
	if (wait->moment == WAIT_RESUMED)
		g_string_append(text, "no longer waits");
	else
		(wait->is_qp ? describe_qp : describe_thread)(text, wait);
	return g_string_free(text, FALSE);
}
