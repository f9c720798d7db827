/* Turns the ring's records of error completions into events. */
#include "recording/probes/completion.h"

#include <bpf/bpf.h>
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "model/work_request.h"
#include "recording/host/host.h"
#include "util/json.h"
#include "verbs/value.h"

static json_t *hex(uint64_t number)
{
	return json__format("0x%" PRIx64, number);
}

static json_t *named(enum field_type type, const struct constant_set *set, uint64_t number)
{
	return value__json(&(struct field){ .type = type, .constants = set },
			   &(struct value){ .number = number });
}

json_t *raw_window__json(const struct raw_window *window)
{
	if (!window->known)
		return NULL;
	return json_pack("{so sI sI sI so}", "addr", hex(window->addr), "length",
			 (json_int_t)window->length, "lkey", (json_int_t)window->lkey, "rkey",
			 (json_int_t)window->rkey, "access",
			 named(FIELD_MASK, &access_flags, window->access));
}

json_t *work_request__json(const struct raw_request *request, const struct owned_qp *qp)
{
	json_t *json = json_object(), *list = json_array();

	if (!request->receive) {
		json__put(json, "opcode", named(FIELD_ENUM, &wr_opcodes, request->opcode));
		json__put(json, "send_flags", named(FIELD_MASK, &send_flags, request->send_flags));
	}
	/* A probe in the provider does not see the length of every request. */
	if (request->length || (request->sge_count && request->sge_count <= KEPT_SGES))
		json__put(json, "length", json_integer(request->length));
	json__put(json, "num_sge", json_integer(request->sge_count));
	for (uint32_t i = 0; i < MIN(request->sge_count, KEPT_SGES); i++)
		json_array_append_new(list, json_pack("{s:o, s:I, s:I}", "addr",
						      hex(request->sge[i].addr), "length",
						      (json_int_t)request->sge[i].length, "lkey",
						      (json_int_t)request->sge[i].lkey));
	json__put(json, "sg_list", list);
	if (request->receive)
		return json;
	json__put(json, "window", raw_window__json(&request->window));
	if (request->earlier_count) {
		json__put(json, "earlier.count", json_integer(request->earlier_count));
		json__put(json, "earlier.longest", json_integer(request->earlier_longest));
	}
	if (work_request__remote_right(&(struct work_request){ .opcode = request->opcode })) {
		json__put(json, "remote_addr", hex(request->remote_addr));
		json__put(json, "rkey", json_integer(request->rkey));
	} else if (qp && qp->type == IBV_QPT_UD && request->remote_qpn) {
		json__put(json, "remote_qpn", json_integer(request->remote_qpn));
		json__put(json, "remote_qkey", json_integer(request->remote_qkey));
	}
	return json;
}

uint64_t completion__take_count(const struct ring_completion *record, struct bpf_map *flushes)
{
	uint64_t count = 1;

	if (record->flush &&
	    bpf_map_lookup_and_delete_elem(bpf_map__fd(flushes), &record->key, &count))
		return 1;
	return count;
}

static json_t *in_words(const json_t *event, const struct ring_completion *record, uint64_t count)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const char *opcode = json__text(event, "work_request.opcode", NULL);

	if (count > 1)
		g_string_printf(text, "%" PRIu64 " requests", count);
	else if (opcode)
		g_string_assign(text, constant_set__shorten(&wr_opcodes, opcode));
	else
		g_string_assign(text, record->request.receive ? "a receive" : "a request");
	if (count == 1 && json__at(event, "work_request.length"))
		g_string_append_printf(text, " of %u bytes", record->request.length);
	if (json__at(event, "qp_num"))
		g_string_append_printf(text, " on QP %" PRId64, json__number(event, "qp_num", 0));
	g_string_append_printf(text, " completed with %s (%s)",
			       json__text(event, "status", "an unknown status"),
			       ibv_wc_status_str(record->status));
	if (record->vendor_err)
		g_string_append_printf(text, ", vendor error %#x", record->vendor_err);
	return json__string(text->str);
}

json_t *completion__event(const struct ring_completion *record, struct owned_qp *qp, uint64_t count)
{
	static const char *const sources[] = {
		[SOURCE_DRIVER] = "driver",
		[SOURCE_POLL] = "provider",
		[SOURCE_STATUS_STR] = "ibv_wc_status_str",
		[SOURCE_ERROR_ENTRY] = "provider",
	};
	json_t *event =
		qp ? owned_qp__event(qp, "completion") : json_pack("{s:s}", "kind", "completion");
	const struct raw_request *request = &record->request;

	if (record->source == SOURCE_ERROR_ENTRY)
		json__put(event, "qp_num", json_integer(record->key.qp_num));
	json__put(event, "status", named(FIELD_ENUM, &wc_statuses, record->status));
	json__put(event, "source", json_string(sources[record->source]));
	json__put(event, "failed", json_boolean(!record->flush));
	if (record->flush)
		json__put(event, "count", json_integer(count));
	if (record->source == SOURCE_DRIVER || record->source == SOURCE_POLL)
		json__put(event, "wr_id", hex(record->wr_id));
	if (record->vendor_err)
		json__put(event, "vendor_err", json_integer(record->vendor_err));
	if (request->known || request->receive || record->source == SOURCE_ERROR_ENTRY)
		json__put(event, "queue", json_string(request->receive ? "receive" : "send"));
	if (request->known && count == 1)
		json__put(event, "work_request", work_request__json(request, qp));
	if (driver__with_id(record->driver_id)->read_loses_remote_address &&
	    request->opcode == IBV_WR_RDMA_READ) {
		json_object_del(json__at(event, "work_request"), "remote_addr");
		json_object_del(json__at(event, "work_request"), "rkey");
	}
	json__put(event, "text", in_words(event, record, count));
	if (!qp || record->flush)
		return event;
	if (qp->dest_qp_num)
		json__put(event, "peer.qp_num", json_integer(qp->dest_qp_num));
	qp->reported = true;
	qp->failed_receive = request->receive && !request->known;
	qp->failed_wr_id = record->wr_id;
	/* The destination may be a QP of this host whose process is not being recorded. */
	if (record->status == IBV_WC_RETRY_EXC_ERR && qp->dest_qp_num)
		json__put(event, "same_number_here", host__queue_pairs(NULL, qp->dest_qp_num));
	return event;
}
