/* Numbers the card's objects, and creates, shows and destroys those of every kind. */
#include "vm/mlx5/firmware.h"

enum {
	REQUEST_MKEY_IS_FREE = BITS(0x81, 1),
	REQUEST_MKEY_PD = BITS(0xe8, 24),
	REQUEST_QP_SERVICE = BITS(0xc8, 8),
};

/* QPs and SQs ring the same doorbells, and RMPs and XRC SRQs share a table in the driver. */
static const struct kind {
	uint32_t first, last;
	/* Of the context in the creating request. */
	uint8_t context_offset, context_size;
	command_handler *set_up;
	unsigned int log_limit; /* the capability that bounds their count, if any */
	unsigned int number; /* where a request names one, if not at OBJECT_NUMBER */
	uint8_t query_offset; /* of the context in a reply, if not at context_offset */
} kinds[KIND_COUNT] = {
	[KIND_UAR] = { 16, CARD_BAR_SIZE / 4096 - 1 },
	[KIND_EQ] = { 16, 0xff, 0x10, 0x40, card_command__set_up_eq, LIMIT_LOG_EQS },
	[KIND_PD] = { 16, 0xffffff, .log_limit = LIMIT_LOG_PDS },
	[KIND_CQ] = { 0x400, 0xffffff, 0x10, 0x40, card_command__set_up_cq, LIMIT_LOG_CQS },
	[KIND_QP] = { 0x100, 0x3fffff, 0x18, 0xe8, card_command__set_up_qp, LIMIT_LOG_QPS },
	[KIND_SQ] = { 0x400000, 0x4fffff, 0x20, 0xf0, card_command__set_up_sq },
	[KIND_RQ] = { 0x500000, 0x5fffff, 0x20, 0xf0 },
	[KIND_RMP] = { 0x600000, 0x6fffff, 0x20, 0xf0 },
	[KIND_XRC_SRQ] = { 0x700000, 0x7fffff, 0x10, 0x40 },
	[KIND_MKEY] = { 0x100, 0xffffff, 0x10, 0x40, .log_limit = LIMIT_LOG_MKEYS },
	[KIND_XRCD] = { 1, 0xffffff },
	[KIND_TRANSPORT_DOMAIN] = { 1, 0xffff },
	[KIND_Q_COUNTER] = { 1, 0xff },
	[KIND_USER_CONTEXT] = { 1, 0xfffe },
	[KIND_UMEM] = { 1, 0xffffff, 0x10, 0x20, card_command__set_up_umem },
	[KIND_TIR] = { 1, 0xffff, 0x20, 0xf0 },
	[KIND_TIS] = { 1, 0xffff, 0x20, 0xa0, .query_offset = 0x10 },
	[KIND_RQT] = { 1, 0xffff },
	[KIND_FLOW_COUNTER] = { 1, 0xffff },
	[KIND_FLOW_TABLE] = { 1, 0xffffff, .number = BITS(0xa8, 24) },
	[KIND_FLOW_GROUP] = { 1, 0xffffff, .number = BITS(0xc0, 32) },
};

struct card_object *card__find(struct card *card, enum object_kind kind, uint32_t number)
{
	return g_hash_table_lookup(card->objects[kind], &number);
}

struct card_object *card_command__find_named(const struct card_command *command)
{
	return card__find(command->card, command->kind,
			  bytes__get(command->in, kinds[command->kind].number ?: OBJECT_NUMBER));
}

/* The driver makes some of a program's objects under its own name. */
bool card_command__creates_for_program(const struct card_command *command)
{
	unsigned int count = g_hash_table_size(command->card->objects[command->kind]);
	const struct card_object *pd;

	switch (command->kind) {
	case KIND_MKEY:
		/* Blank keys in a PD without QPs are the stock from which it serves reg_mr. */
		pd = card__find(command->card, KIND_PD, bytes__get(command->in, REQUEST_MKEY_PD));
		return pd && (pd->of_program ||
			      (!pd->users && bytes__get(command->in, REQUEST_MKEY_IS_FREE)));
	case KIND_QP:
		return bytes__get(command->in, REQUEST_QP_SERVICE) == SERVICE_XRC;
	/* Of these it takes a fixed number for itself, when it loads. */
	case KIND_XRCD:
		return count >= 2;
	case KIND_USER_CONTEXT:
		return count >= 1;
	default:
		return false;
	}
}

struct card_object *card_command__use(struct card_command *command, enum object_kind kind,
				      uint32_t number)
{
	struct card_object *used = card__find(command->card, kind, number);
	struct card_object *user = command->object;

	for (size_t i = 0; used && i < G_N_ELEMENTS(user->used); i++) {
		if (!user->used[i]) {
			user->used[i] = used;
			used->users++;
			return used;
		}
	}
	return NULL;
}

static void free_object(struct card *card, struct card_object *object)
{
	if (object->kind == KIND_QP || object->kind == KIND_SQ)
		card__forget_work(card, object);
	card__free_region(card, &object->region);
	card->held_bytes -= sizeof(*object);
	g_free(object);
}

static void release_object(struct card *card, struct card_object *object)
{
	for (size_t i = 0; i < G_N_ELEMENTS(object->used) && object->used[i]; i++)
		object->used[i]->users--;
	free_object(card, object);
}

void card__free_objects(struct card *card)
{
	for (size_t kind = 0; kind < KIND_COUNT; kind++) {
		GHashTableIter objects;
		void *object;

		g_hash_table_iter_init(&objects, card->objects[kind]);
		while (g_hash_table_iter_next(&objects, NULL, &object)) {
			g_hash_table_iter_remove(&objects);
			free_object(card, object);
		}
	}
}

static uint32_t capacity(struct card *card, const struct kind *kind)
{
	uint32_t count = kind->last - kind->first + 1;
	uint64_t log_limit = kind->log_limit ? card__limit(card, kind->log_limit) : 24;

	return MIN(count, 1u << MIN(log_limit, 24));
}

/* Numbers go round, so that a stale one is unlikely to name a newer object. */
static uint32_t next_number(struct card *card, enum object_kind kind)
{
	uint32_t *index = &card->next_index[kind], number;

	do {
		number = kinds[kind].first + *index;
		*index = (*index + 1) % capacity(card, &kinds[kind]);
	} while (card__find(card, kind, number));
	return number;
}

enum refusal card_command__create(struct card_command *command)
{
	const struct kind *kind = &kinds[command->kind];
	struct card *card = command->card;
	struct card_object *object;
	enum refusal refusal;

	if (command->in.size < (size_t)kind->context_offset + kind->context_size)
		return REFUSED_REQUEST_SIZE;
	if (g_hash_table_size(card->objects[command->kind]) >= capacity(card, kind))
		return REFUSED_TOO_MANY;
	if (card->held_bytes > MOST_HELD_BYTES)
		return REFUSED_NO_MEMORY;
	object = command->object = g_new0(struct card_object, 1);
	card->held_bytes += sizeof(*object);
	object->kind = command->kind;
	object->of_program = command->of_program;
	bytes__copy(BYTES_OF(object->context), bytes__from(command->in, kind->context_offset),
		    kind->context_size);
	refusal = kind->set_up ? kind->set_up(command) : ACCEPTED;
	if (refusal) {
		release_object(card, object);
		return refusal;
	}
	object->number = next_number(card, object->kind);
	g_hash_table_insert(card->objects[object->kind], &object->number, object);
	bytes__set(command->out, OBJECT_NUMBER, object->number);
	return ACCEPTED;
}

enum refusal card_command__destroy(struct card_command *command)
{
	if (command->object->users)
		return REFUSED_IN_USE;
	g_hash_table_remove(command->card->objects[command->kind], &command->object->number);
	release_object(command->card, command->object);
	return ACCEPTED;
}

enum refusal card_command__query(struct card_command *command)
{
	const struct kind *kind = &kinds[command->kind];

	bytes__copy(bytes__from(command->out, kind->query_offset ?: kind->context_offset),
		    BYTES_OF(command->object->context), kind->context_size);
	return ACCEPTED;
}
