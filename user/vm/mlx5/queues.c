/* The shapes and states of the queues that software posts work to: QPs, SQs, RQs and SRQs. */
#include "vm/mlx5/firmware.h"

enum qp_state {
	QP_RESET,
	QP_INIT,
	QP_RTR,
	QP_RTS,
	QP_ERROR = 6,
	QP_ANY_STATE = 0xff
};

enum {
	RECEIVES_FROM_OWN_QUEUE = 0,
	RECEIVES_FROM_SRQ = 1,
	LOG_SEND_STRIDE = 6,
	LOG_SMALLEST_RECEIVE = 4,
};

/* The context of an SQ, an RQ or an RMP. */
enum {
	QUEUE_STATE = BITS(0x8, 4),
	QUEUE_USER_INDEX = BITS(0x28, 24),
	QUEUE_CQ = BITS(0x48, 24),
	QUEUE_PAGE_OFFSET = BITS(0x1ab, 5),
	QUEUE_LOW_WATER = BITS(0x1b0, 16),
	QUEUE_RECORD = BITS(0x200, 64),
	QUEUE_LOG_PAGE_SIZE = BITS(0x293, 5),
	QUEUE_LOG_COUNT = BITS(0x29b, 5),
	QUEUE_RECORD_IN_UMEM = BITS(0x2a0, 1),
	QUEUE_IN_UMEM = BITS(0x2a1, 1),
	QUEUE_RECORD_UMEM = BITS(0x2c0, 32),
	QUEUE_UMEM = BITS(0x2e0, 32),
	QUEUE_UMEM_OFFSET = BITS(0x300, 64),
	QUEUE_STATE_RESET = 0,
	QUEUE_STATE_READY = 1,
	QUEUE_STATE_ERROR = 3,

	REQUEST_QUEUE_STATE = BITS(0x40, 4),
	REQUEST_SETS_LOW_WATER = BITS(0xbf, 1),
	REQUEST_QUEUE_CONTEXT = 0x20,
	XRC_SRQ_LOW_WATER = BITS(0xe0, 16),
	REQUEST_XRC_SRQ_LOW_WATER = BITS(0x70, 16),
};

static const struct transition {
	uint16_t opcode;
	enum qp_state from, to;
} transitions[] = {
	{ MLX5_RST2INIT_QP, QP_RESET, QP_INIT },  { MLX5_INIT2RTR_QP, QP_INIT, QP_RTR },
	{ MLX5_RTR2RTS_QP, QP_RTR, QP_RTS },	  { MLX5_RTS2RTS_QP, QP_RTS, QP_RTS },
	{ MLX5_2ERR_QP, QP_ANY_STATE, QP_ERROR }, { MLX5_2RST_QP, QP_ANY_STATE, QP_RESET },
	{ MLX5_INIT2INIT_QP, QP_INIT, QP_INIT },
};

/* A QP takes each on first reaching a state, and whenever a request has its bit among the options.
 */
static const struct {
	unsigned int field;
	enum qp_state state;
	uint32_t option;
} attributes[] = {
	{ QP_ALLOWS_READS, QP_INIT, 1 << 1 },
	{ QP_ALLOWS_ATOMICS, QP_INIT, 1 << 2 },
	{ QP_ALLOWS_WRITES, QP_INIT, 1 << 3 },
	{ PATH_PKEY_INDEX, QP_INIT, 1 << 4 },
	{ QP_QKEY, QP_INIT, 1 << 5 },
	{ QP_MIGRATION, QP_INIT, 1 << 10 },
	{ PATH_PORT, QP_INIT, 1 << 16 },
	{ QP_MTU, QP_RTR },
	{ QP_PEER, QP_RTR },
	{ QP_RECEIVE_PSN, QP_RTR },
	{ QP_RNR_TIMER, QP_RTR, 1 << 6 },
	{ PATH_LIDS, QP_RTR, 1 << 7 },
	{ PATH_ROUTE, QP_RTR, 1 << 7 },
	{ PATH_GID_HIGH, QP_RTR, 1 << 7 },
	{ PATH_GID_LOW, QP_RTR, 1 << 7 },
	{ PATH_PRIORITIES, QP_RTR, 1 << 7 },
	{ PATH_MAC, QP_RTR, 1 << 7 },
	{ QP_LOG_READS_SERVED, QP_RTR, 1 << 9 },
	{ QP_SEND_PSN, QP_RTS },
	{ QP_LOG_READS_SENT, QP_RTS, 1 << 8 },
	{ QP_RETRIES, QP_RTS, 1 << 12 },
	{ QP_RNR_RETRIES, QP_RTS, 1 << 13 },
	{ PATH_ACK_TIMEOUT, QP_RTS, 1 << 14 },
};

/* Adds a work queue at the end of the object's memory. */
static enum refusal add_ring(struct card_command *command, struct placement *placement,
			     struct ring *ring, struct ring shape, uint32_t cq)
{
	if (shape.log_count > card__limit(command->card, LIMIT_LOG_QUEUE_DEPTH))
		return REFUSED_OUT_OF_RANGE;
	*ring = shape;
	ring->offset = placement->size;
	ring->cq = card_command__use(command, KIND_CQ, cq);
	placement->size += 1ull << (ring->log_count + ring->log_stride);
	return ring->cq ? ACCEPTED : REFUSED_NO_SUCH_OBJECT;
}

static enum refusal place_rings(struct card_command *command, const struct placement *placement)
{
	enum refusal refusal = card_command__place(command, placement, &command->object->region);

	return refusal ?: card_command__place_record(command, placement);
}

enum refusal card_command__set_up_qp(struct card_command *command)
{
	struct card_object *qp = command->object;
	struct bytes context = BYTES_OF(qp->context);
	struct placement placement = {
		.log_page_size = bytes__get(context, QP_LOG_PAGE_SIZE),
		.page_offset = bytes__get(context, QP_PAGE_OFFSET),
		.in_umem = bytes__get(command->in, REQUEST_QP_IN_UMEM),
		.umem = bytes__get(command->in, REQUEST_QP_UMEM),
		.umem_offset = bytes__get(command->in, REQUEST_QP_UMEM_OFFSET),
		.record_in_umem = bytes__get(context, QP_RECORD_IN_UMEM),
		.record_umem = bytes__get(context, QP_RECORD_UMEM),
		.record = bytes__get(context, QP_RECORD),
	};
	struct ring receives = {
		.log_count = bytes__get(context, QP_LOG_RECEIVES),
		.log_stride = LOG_SMALLEST_RECEIVE + bytes__get(context, QP_LOG_RECEIVE_STRIDE),
	};
	struct ring sends = {
		.log_count = bytes__get(context, QP_LOG_SENDS),
		.log_stride = LOG_SEND_STRIDE,
	};
	enum refusal refusal = ACCEPTED;

	bytes__set(context, QP_STATE, QP_RESET);
	qp->work.user_index = bytes__get(context, QP_USER_INDEX);
	if (bytes__get(context, QP_SERVICE) != SERVICE_REGISTRATION &&
	    !card_command__use(command, KIND_PD, bytes__get(context, QP_PD)))
		return REFUSED_NO_SUCH_OBJECT;
	if (bytes__get(context, QP_RECEIVE_SOURCE) == RECEIVES_FROM_OWN_QUEUE)
		refusal = add_ring(command, &placement, &qp->work.receive, receives,
				   bytes__get(context, QP_RECEIVE_CQ));
	if (!refusal && !bytes__get(context, QP_CANNOT_SEND))
		refusal = add_ring(command, &placement, &qp->work.send, sends,
				   bytes__get(context, QP_SEND_CQ));
	return refusal ?: place_rings(command, &placement);
}

enum refusal card_command__set_up_sq(struct card_command *command)
{
	struct card_object *sq = command->object;
	struct bytes context = BYTES_OF(sq->context);
	struct placement placement = {
		.log_page_size = bytes__get(context, QUEUE_LOG_PAGE_SIZE),
		.page_offset = bytes__get(context, QUEUE_PAGE_OFFSET),
		.in_umem = bytes__get(context, QUEUE_IN_UMEM),
		.umem = bytes__get(context, QUEUE_UMEM),
		.umem_offset = bytes__get(context, QUEUE_UMEM_OFFSET),
		.record_in_umem = bytes__get(context, QUEUE_RECORD_IN_UMEM),
		.record_umem = bytes__get(context, QUEUE_RECORD_UMEM),
		.record = bytes__get(context, QUEUE_RECORD),
	};
	struct ring sends = {
		.log_count = bytes__get(context, QUEUE_LOG_COUNT),
		.log_stride = LOG_SEND_STRIDE,
	};
	enum refusal refusal =
		add_ring(command, &placement, &sq->work.send, sends, bytes__get(context, QUEUE_CQ));

	sq->work.user_index = bytes__get(context, QUEUE_USER_INDEX);
	return refusal ?: place_rings(command, &placement);
}

enum queue_condition card_object__condition(struct card_object *queue)
{
	bool is_qp = queue->kind == KIND_QP;
	unsigned int state = bytes__get(BYTES_OF(queue->context), is_qp ? QP_STATE : QUEUE_STATE);

	if (state == (is_qp ? (unsigned int)QP_ERROR : QUEUE_STATE_ERROR))
		return QUEUE_FAILED;
	return state == (is_qp ? (unsigned int)QP_RTS : QUEUE_STATE_READY) ? QUEUE_SENDING :
									     QUEUE_IDLE;
}

/* By the InfiniBand specification, each try waits 4.096 us * 2^timeout, and for ever if that is 0.
 */
int64_t card_object__retry_time_us(struct card_object *queue)
{
	struct bytes context = BYTES_OF(queue->context);
	unsigned int service = bytes__get(context, QP_SERVICE);
	unsigned int timeout = bytes__get(context, PATH_ACK_TIMEOUT);

	if (queue->kind != KIND_QP || (service != SERVICE_RC && service != SERVICE_XRC))
		return 0;
	if (!timeout)
		return INT64_MAX;
	return (int64_t)((bytes__get(context, QP_RETRIES) + 1) * 4096 << timeout) / 1000;
}

void card__fail_qp(struct card *card, struct card_object *qp)
{
	struct bytes context = BYTES_OF(qp->context);

	if (bytes__get(context, QP_STATE) != QP_ERROR &&
	    bytes__get(context, QP_RECEIVE_SOURCE) == RECEIVES_FROM_SRQ &&
	    bytes__get(context, QP_SERVICE) != SERVICE_XRC)
		card__post_event(card, card__find_listener(card, CARD_EVENT_LAST_RECEIVE),
				 CARD_EVENT_LAST_RECEIVE, qp->number);
	bytes__set(context, QP_STATE, QP_ERROR);
}

static enum refusal take_attributes(struct card_command *command,
				    const struct transition *transition)
{
	struct bytes asked = bytes__from(command->in, REQUEST_QP_CONTEXT);
	struct bytes context = BYTES_OF(command->object->context);
	uint32_t options = bytes__get(command->in, REQUEST_QP_OPTIONS);
	unsigned int service = bytes__get(context, QP_SERVICE);
	struct card *card = command->card;

	if (asked.size < QP_CONTEXT_SIZE)
		return REFUSED_REQUEST_SIZE;
	if (bytes__get(asked, QP_LOG_READS_SENT) > card__limit(card, LIMIT_LOG_READS_SENT) ||
	    bytes__get(asked, QP_LOG_READS_SERVED) > card__limit(card, LIMIT_LOG_READS_SERVED))
		return REFUSED_OUT_OF_RANGE;
	if (transition->to == QP_RTR && (service == SERVICE_RC || service == SERVICE_UC) &&
	    128u << bytes__get(asked, QP_MTU) > card->port_mtu)
		return REFUSED_PATH_MTU;
	for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
		if (options & attributes[i].option ||
		    (attributes[i].state == transition->to && transition->from != transition->to))
			bytes__set(context, attributes[i].field,
				   bytes__get(asked, attributes[i].field));
	return ACCEPTED;
}

enum refusal card_command__modify_qp(struct card_command *command)
{
	const struct transition *transition = transitions;
	struct card_object *qp = command->object;
	struct bytes context = BYTES_OF(qp->context);

	while (transition->opcode != command->opcode)
		if (++transition == transitions + G_N_ELEMENTS(transitions))
			return REFUSED_UNKNOWN_COMMAND;
	if (transition->from != QP_ANY_STATE) {
		enum refusal refusal = bytes__get(context, QP_STATE) == transition->from ?
					       take_attributes(command, transition) :
					       REFUSED_QP_STATE;

		if (refusal)
			return refusal;
	}
	if (transition->to == QP_ERROR)
		card__fail_qp(command->card, qp);
	if (transition->to == QP_RESET)
		card__forget_work(command->card, qp);
	bytes__set(context, QP_STATE, transition->to);
	card__do_work(command->card, qp);
	return ACCEPTED;
}

enum refusal card_command__modify_queue(struct card_command *command)
{
	struct bytes asked = bytes__from(command->in, REQUEST_QUEUE_CONTEXT);
	struct bytes context = BYTES_OF(command->object->context);
	unsigned int state = bytes__get(asked, QUEUE_STATE);

	if (bytes__get(command->in, REQUEST_QUEUE_STATE) != bytes__get(context, QUEUE_STATE))
		return REFUSED_QUEUE_STATE;
	if (state != QUEUE_STATE_RESET && state != QUEUE_STATE_READY && state != QUEUE_STATE_ERROR)
		return REFUSED_OUT_OF_RANGE;
	bytes__set(context, QUEUE_STATE, state);
	if (command->kind == KIND_RMP && bytes__get(command->in, REQUEST_SETS_LOW_WATER))
		bytes__set(context, QUEUE_LOW_WATER, bytes__get(asked, QUEUE_LOW_WATER));
	if (command->kind == KIND_SQ && state == QUEUE_STATE_RESET)
		card__forget_work(command->card, command->object);
	return ACCEPTED;
}

enum refusal card_command__arm_xrc_srq(struct card_command *command)
{
	bytes__set(BYTES_OF(command->object->context), XRC_SRQ_LOW_WATER,
		   bytes__get(command->in, REQUEST_XRC_SRQ_LOW_WATER));
	return ACCEPTED;
}
