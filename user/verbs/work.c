/* The verbs that post and poll work. Most providers do these in mapped rings, with no system call.
 */
#include "verbs/table.h"

const struct verb work_verbs[] = {
	{
		.name = "post_send",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(POST_SEND) },
		.args = FIELDS({ OBJECT("qp", QP), AT(REQUEST(ib_uverbs_post_send, qp_handle)) },
			       { NUMBER("wr_count"), AT(REQUEST(ib_uverbs_post_send, wr_count)) }),
	},
	{
		.name = "post_recv",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(POST_RECV) },
		.args = FIELDS({ OBJECT("qp", QP), AT(REQUEST(ib_uverbs_post_recv, qp_handle)) },
			       { NUMBER("wr_count"), AT(REQUEST(ib_uverbs_post_recv, wr_count)) }),
	},
	{
		.name = "post_srq_recv",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(POST_SRQ_RECV) },
		.args = FIELDS(
			{ OBJECT("srq", SRQ), AT(REQUEST(ib_uverbs_post_srq_recv, srq_handle)) },
			{ NUMBER("wr_count"), AT(REQUEST(ib_uverbs_post_srq_recv, wr_count)) }),
	},
	{
		.name = "poll_cq",
		.flags = VERB_DATA_PATH,
		.forms = { PLAIN(POLL_CQ) },
		.args = FIELDS({ OBJECT("cq", CQ), AT(REQUEST(ib_uverbs_poll_cq, cq_handle)) },
			       { NUMBER("num_entries"), AT(REQUEST(ib_uverbs_poll_cq, ne)) }),
		.reply = FIELDS({ NUMBER("count"), AT(REPLY(ib_uverbs_poll_cq_resp, count)) }),
	},
	{ 0 },
};
