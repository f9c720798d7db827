/* Looks a call's fields up by name only once for each layout that the recorder has seen repeat. */
#include "recording/probes/qp_calls.h"

#include <glib.h>

G_GNUC_NO_INLINE static struct qp_call locate(const struct raw_call *raw, uint64_t layout)
{
	struct wire_call call = { raw };
	struct qp_call found = { layout };

	call.verb = wire__identify(raw, &call.form);
	if (call.verb && verb__creates(call.verb) == OBJECT_QP) {
		found.step = QP_CREATED;
		found.handle = wire_call__locate(&call, DIRECTION_OUT, "qp");
		found.qp_num = wire_call__locate(&call, DIRECTION_OUT, "qp_num");
		found.type = wire_call__locate(&call, DIRECTION_IN, "qp_type");
	} else if (!call.verb || !call.verb->args || call.verb->args->object != OBJECT_QP) {
		found.step = QP_UNTOUCHED;
	} else if (call.verb->flags & VERB_DESTROYS) {
		found.step = QP_DESTROYED;
		found.handle = wire_call__locate(&call, DIRECTION_IN, "qp");
	} else if (call.verb->mask_field) {
		found.step = QP_MODIFIED;
		found.handle = wire_call__locate(&call, DIRECTION_IN, "qp");
		found.mask = wire_call__locate(&call, DIRECTION_IN, "attr_mask");
		found.state = wire_call__locate(&call, DIRECTION_IN, "qp_state");
		found.dest_qp_num = wire_call__locate(&call, DIRECTION_IN, "dest_qp_num");
	}
	return found;
}

const struct qp_call *qp_calls__find(struct qp_calls *calls, const struct record *record)
{
	uint64_t layout = record->image ? record->image->layout : 0;
	struct qp_call *known = &calls->known[layout % QP_CALL_LAYOUTS];

	if (!layout || known->layout != layout)
		*known = locate(&record->call, layout);
	return known;
}
