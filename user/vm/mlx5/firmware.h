/* The state of the modelled card, and what its parts offer each other. */
#pragma once

#include <glib.h>

#include "drivers/mlx5_interface.h"
#include "vm/mlx5/card.h"

enum command_status {
	STATUS_OK,
	STATUS_BAD_OPERATION = 0x2,
	STATUS_BAD_PARAMETER = 0x3,
	STATUS_BAD_RESOURCE = 0x5,
	STATUS_OVER_LIMIT = 0x8,
	STATUS_BAD_RESOURCE_STATE = 0x9,
	STATUS_NO_RESOURCES = 0xf,
	STATUS_BAD_QP_STATE = 0x10,
	STATUS_BAD_INPUT_LENGTH = 0x50,
	STATUS_BAD_OUTPUT_LENGTH = 0x51,
};

/* The model's own reasons to refuse, which are also its syndromes. docs/vm.md lists them. */
enum refusal {
	ACCEPTED,
	REFUSED_UNKNOWN_COMMAND = 0xf00001,
	REFUSED_REQUEST_SIZE,
	REFUSED_REPLY_SIZE,
	REFUSED_NO_SUCH_OBJECT,
	REFUSED_IN_USE,
	REFUSED_TOO_MANY,
	REFUSED_NO_MEMORY,
	REFUSED_OUT_OF_RANGE,
	REFUSED_TOO_FEW_PAGES,
	REFUSED_QP_STATE,
	REFUSED_QUEUE_STATE,
	REFUSED_PATH_MTU,
};

enum object_kind {
	KIND_NONE,
	KIND_UAR,
	KIND_EQ,
	KIND_PD,
	KIND_CQ,
	KIND_QP,
	KIND_MKEY,
	KIND_XRCD,
	KIND_TRANSPORT_DOMAIN,
	KIND_Q_COUNTER,
	KIND_USER_CONTEXT,
	KIND_UMEM,
	KIND_XRC_SRQ,
	KIND_RMP,
	KIND_RQ,
	KIND_SQ,
	KIND_TIR,
	KIND_TIS,
	KIND_RQT,
	KIND_FLOW_COUNTER,
	KIND_FLOW_TABLE,
	KIND_FLOW_GROUP,
	KIND_COUNT
};

/* The fields of the general capabilities that the model enforces as well as announces. */
enum {
	LIMIT_LOG_QUEUE_DEPTH = BITS(0x88, 8),
	LIMIT_LOG_QPS = BITS(0x9b, 5),
	LIMIT_LOG_CQ_DEPTH = BITS(0xc8, 8),
	LIMIT_LOG_CQS = BITS(0xdb, 5),
	LIMIT_LOG_EQ_DEPTH = BITS(0xe0, 8),
	LIMIT_LOG_MKEYS = BITS(0xea, 6),
	LIMIT_LOG_EQS = BITS(0xfc, 4),
	LIMIT_LOG_READS_SENT = BITS(0x14a, 6),
	LIMIT_LOG_READS_SERVED = BITS(0x15a, 6),
	LIMIT_LOG_PDS = BITS(0x32b, 5),
};

enum {
	CARD_CLOCK_KHZ = 156250,
	CAPABILITY_GROUPS = 8,
	CAPABILITY_SIZE = 4096,
	ROCE_ADDRESSES = 255,
	ROCE_ADDRESS_SIZE = 32,
	/* Every creating request has its context in this many bytes, and its pages after them. */
	REQUEST_HEAD_SIZE = 0x110,
	LARGEST_CONTEXT = 0xf0,
	/* Of the host's memory, for objects and their lists of pages. */
	MOST_HELD_BYTES = 256 << 20,
};

/* Guest memory that is contiguous to the card. It begins @start bytes into the first page. */
struct region {
	uint64_t *pages;
	size_t page_count;
	unsigned int log_page_size;
	uint64_t start;
};

/* A circle of entries in an object's region. */
struct ring {
	uint64_t offset;
	unsigned int log_count, log_stride;
	uint32_t done; /* the entries that the card has written or consumed, ever */
	struct card_object *cq; /* of a work queue; NULL if the object has no such queue */
};

enum cq_arming {
	CQ_UNARMED,
	CQ_ARMED,
	CQ_ARMED_FOR_ERRORS
};

struct card_object {
	enum object_kind kind;
	uint32_t number;
	bool of_program;
	uint8_t context[LARGEST_CONTEXT];

	/* An object cannot be destroyed while others use it. */
	struct card_object *used[5];
	unsigned int users;

	struct region region;
	uint64_t record; /* the address of the counters that software keeps for its queues */
	union {
		struct {
			struct ring ring;
			uint64_t events; /* a bit for each type that it takes */
		} eq;
		struct {
			struct ring ring;
			enum cq_arming arming;
			uint32_t polled; /* software's count when last read */
			uint32_t done_at_error;
		} cq;
		struct {
			struct ring send, receive;
			uint32_t user_index;
			int64_t give_up_us; /* when the oldest send runs out of retries, or 0 */
			GList *watch; /* its link in card->watched */
		} work;
	};
};

struct card {
	const struct mlx5_config *config;
	struct card_bus bus;
	int64_t now_us;

	uint8_t pci_config[CARD_CONFIG_SIZE];
	uint32_t vectors[CARD_VECTORS][4];
	uint32_t pending_vectors;
	uint64_t command_queue;
	uint32_t heartbeat;

	uint8_t capabilities[CAPABILITY_GROUPS][CAPABILITY_SIZE];
	GHashTable *objects[KIND_COUNT];
	uint32_t next_index[KIND_COUNT];
	size_t held_bytes;
	GQueue watched;
	int64_t next_watch_us;

	uint32_t port_mtu;
	uint8_t node_description[64];
	uint8_t roce_addresses[ROCE_ADDRESSES][ROCE_ADDRESS_SIZE];

	GHashTable *played; /* the set of recorded refusals that have been given */
	bool tracing;
	uint8_t reported_opcodes[(UINT16_MAX + 1) / 8];
};

struct card_command {
	struct card *card;
	struct bytes in, out;
	uint16_t opcode, modifier;
	enum object_kind kind;
	struct card_object *object; /* the one that it names or is creating */
	bool of_program;
};

typedef enum refusal command_handler(struct card_command *command);

/* card.c */
void card__read_memory(struct card *card, uint64_t address, struct bytes to);
void card__write_memory(struct card *card, uint64_t address, struct bytes from);
void card__interrupt(struct card *card, unsigned int vector);
uint64_t card__ticks(const struct card *card);

/* mailbox.c */
void card__run_commands(struct card *card, uint32_t slots);

/* commands.c. Both buffers have at least the 16 bytes of a header. */
void card__execute(struct card *card, struct bytes in, struct bytes out);
void card__refuse(struct bytes out, enum refusal refusal);

/* capabilities.c */
void card__fill_capabilities(struct card *card);
uint64_t card__limit(struct card *card, unsigned int field);
command_handler card_command__query_capabilities, card_command__query_interface,
	card_command__query_adapter, card_command__query_special_keys;

/* objects.c */
struct card_object *card__find(struct card *card, enum object_kind kind, uint32_t number);
struct card_object *card_command__find_named(const struct card_command *command);
bool card_command__creates_for_program(const struct card_command *command);
/* Finds an object that the new one depends on, and keeps it from being destroyed first. */
struct card_object *card_command__use(struct card_command *command, enum object_kind kind,
				      uint32_t number);
void card__free_objects(struct card *card);
command_handler card_command__create, card_command__destroy, card_command__query;

/* regions.c. Where a request says that a queue's memory is: in pages that it lists, or in umems. */
struct placement {
	uint64_t size;
	unsigned int log_page_size; /* over 4 KiB */
	unsigned int page_offset; /* in 64ths of a page */
	bool in_umem, record_in_umem;
	uint32_t umem, record_umem;
	uint64_t umem_offset;
	uint64_t record; /* an address, or an offset in its umem */
};

enum refusal card_command__place(struct card_command *command, const struct placement *placement,
				 struct region *region);
enum refusal card_command__place_record(struct card_command *command,
					const struct placement *placement);
void card__free_region(struct card *card, struct region *region);
uint64_t card_object__entry(const struct card_object *object, const struct ring *ring,
			    uint32_t index);
command_handler card_command__set_up_umem;

/* completions.c */
enum card_event {
	CARD_EVENT_COMPLETION = 0x0,
	CARD_EVENT_CQ_ERROR = 0x4,
	CARD_EVENT_COMMAND = 0xa,
	CARD_EVENT_LAST_RECEIVE = 0x13,
};

struct card_completion {
	bool receive;
	uint8_t opcode, syndrome, vendor_error;
	uint16_t counter;
	uint32_t queue, user_index;
};

struct card_object *card__find_listener(struct card *card, enum card_event type);
/* @eq may be NULL. @subject is the number of a CQ or QP, or the slots of finished commands. */
void card__post_event(struct card *card, struct card_object *eq, enum card_event type,
		      uint32_t subject);
void card__complete(struct card *card, struct card_object *cq,
		    const struct card_completion *completion);
void card__arm_cq(struct card *card, uint32_t number, uint32_t request);
command_handler card_command__set_up_eq, card_command__set_up_cq, card_command__modify_cq;

/* queues.c */
enum queue_condition {
	QUEUE_IDLE,
	QUEUE_SENDING,
	QUEUE_FAILED
};

enum queue_condition card_object__condition(struct card_object *queue);
/* How long a send waits for an acknowledgement in all: 0 if it needs none, or INT64_MAX. */
int64_t card_object__retry_time_us(struct card_object *queue);
void card__fail_qp(struct card *card, struct card_object *qp);
command_handler card_command__set_up_qp, card_command__modify_qp, card_command__set_up_sq,
	card_command__modify_queue, card_command__arm_xrc_srq;

/* work.c. A queue is a QP or an SQ. */
void card__do_work(struct card *card, struct card_object *queue);
void card__forget_work(struct card *card, struct card_object *queue);
void card__watch_work(struct card *card);

/* port.c */
void card__reset_port(struct card *card);
command_handler card_command__access_register, card_command__query_ib_port, card_command__query_gid,
	card_command__query_pkey, card_command__query_ethernet_port, card_command__query_link,
	card_command__answer_mad, card_command__set_roce_address, card_command__query_roce_address;
