/* The card's one port, which is always up: its registers, addresses and identity. */
#include "vm/mlx5/firmware.h"

/* Locally administered, so that they are no vendor's. */
#define PORT_GUID 0x0200000000000100ull
#define PORT_MAC 0x020000000100ull

enum {
	REQUEST_REGISTER = BITS(0x50, 16),
	/* Where a register or a context begins, in a request and in a reply. */
	PAYLOAD = 0x10,
	MODIFIER_WRITE = 0,

	REGISTER_MTU = 0x5003,
	MTU_GREATEST = BITS(0x20, 16),
	MTU_WANTED = BITS(0x40, 16),
	MTU_ACTUAL = BITS(0x60, 16),

	REGISTER_SPEED = 0x5004,
	SPEED_ETHERNET_POSSIBLE = BITS(0x60, 32),
	SPEED_ETHERNET = BITS(0x120, 32),
	SPEED_IB_WIDTH = BITS(0x140, 16),
	SPEED_IB = BITS(0x150, 16),

	REGISTER_STATUS = 0x5006,
	STATUS_WANTED = BITS(0x14, 4),
	STATUS_ACTUAL = BITS(0x1c, 4),

	REGISTER_LANES = 0x500f,
	LANES_POSSIBLE = BITS(0x3c, 4),

	REGISTER_NODE_DESCRIPTION = 0x6001,
};

/* The contexts of the two kinds of port have their GUIDs in the same place. */
enum {
	PORT_SYSTEM_GUID = BITS(0x140, 64),
	PORT_OWN_GUID = BITS(0x180, 64),
	PORT_NODE_GUID = BITS(0x1c0, 64),
	IB_PHYSICAL_STATE = BITS(0x110, 4),
	IB_STATE = BITS(0x118, 4),
	IB_VIRTUAL_STATE = BITS(0x11c, 4),
	IB_SETTABLE_CAPABILITIES = BITS(0x220, 32),
	IB_LID = BITS(0x300, 16),
	IB_SUBNET_TIMEOUT = BITS(0x31b, 5),
	IB_MANAGER_LID = BITS(0x320, 16),
	ETHERNET_MTU = BITS(0x130, 16),
	ETHERNET_MAC = BITS(0x7b0, 48),
};

enum {
	REQUEST_TABLE_INDEX = BITS(0x70, 16),
	REPLY_GID_COUNT = BITS(0x60, 16),
	REPLY_GID_PREFIX = BYTES(0x10, 8),
	REPLY_GID_GUID = BYTES(0x18, 8),
	REPLY_PKEY = BYTES(0x12, 2),
	REPLY_LINK_WANTED = BITS(0x78, 4),
	REPLY_LINK_ACTUAL = BITS(0x7c, 4),
	REQUEST_ROCE_INDEX = BITS(0x40, 16),
};

enum {
	IB_MTU = 4096,
	GREATEST_FRAME = 10000,
	USUAL_FRAME = 1522,
	ETHERNET_100G = 1 << 20,
	IB_WIDTH_4X = 4,
	IB_EDR = 32,
	IB_LINK_UP = 5,
	IB_ACTIVE = 4,
	UP = 1,
	MAD_HEADER_SIZE = 24,
};

void card__reset_port(struct card *card)
{
	card->port_mtu = card->config->infiniband ? card->config->ib_mtu ?: IB_MTU : USUAL_FRAME;
	g_strlcpy((char *)card->node_description, "verbtrace's model of an mlx5 card",
		  sizeof(card->node_description));
}

static enum refusal access_mtu(struct card *card, struct bytes value, bool write)
{
	uint32_t greatest = card->config->infiniband ? IB_MTU : GREATEST_FRAME;

	if (write && bytes__get(value, MTU_WANTED) > greatest)
		return REFUSED_OUT_OF_RANGE;
	if (write)
		card->port_mtu = bytes__get(value, MTU_WANTED);
	bytes__set(value, MTU_GREATEST, greatest);
	bytes__set(value, MTU_WANTED, card->port_mtu);
	bytes__set(value, MTU_ACTUAL, card->port_mtu);
	return ACCEPTED;
}

/* Any other register, such as a set of counters, reads back as the request gave it. */
enum refusal card_command__access_register(struct card_command *command)
{
	struct bytes value = bytes__from(command->out, PAYLOAD);
	bool write = command->modifier == MODIFIER_WRITE;
	struct card *card = command->card;
	struct bytes description = BYTES_OF(card->node_description);

	bytes__copy(value, bytes__from(command->in, PAYLOAD), value.size);
	switch (bytes__get(command->in, REQUEST_REGISTER)) {
	case REGISTER_MTU:
		return access_mtu(card, value, write);
	case REGISTER_SPEED:
		bytes__set(value, SPEED_ETHERNET_POSSIBLE, ETHERNET_100G);
		bytes__set(value, SPEED_ETHERNET, ETHERNET_100G);
		bytes__set(value, SPEED_IB_WIDTH, IB_WIDTH_4X);
		bytes__set(value, SPEED_IB, IB_EDR);
		break;
	case REGISTER_STATUS:
		bytes__set(value, STATUS_WANTED, UP);
		bytes__set(value, STATUS_ACTUAL, UP);
		break;
	case REGISTER_LANES:
		bytes__set(value, LANES_POSSIBLE, 4);
		break;
	case REGISTER_NODE_DESCRIPTION:
		if (write)
			bytes__copy(description, value, description.size);
		bytes__copy(value, description, description.size);
		break;
	default:
		break;
	}
	return ACCEPTED;
}

static struct bytes start_context(struct card_command *command)
{
	struct bytes context = bytes__from(command->out, PAYLOAD);

	bytes__set(context, PORT_SYSTEM_GUID, PORT_GUID);
	bytes__set(context, PORT_OWN_GUID, PORT_GUID);
	bytes__set(context, PORT_NODE_GUID, PORT_GUID);
	return context;
}

/* As if a subnet manager at LID 1 had configured the port and then gone silent. */
enum refusal card_command__query_ib_port(struct card_command *command)
{
	struct bytes context = start_context(command);

	bytes__set(context, IB_PHYSICAL_STATE, IB_LINK_UP);
	bytes__set(context, IB_STATE, IB_ACTIVE);
	bytes__set(context, IB_VIRTUAL_STATE, IB_ACTIVE);
	bytes__set(context, IB_SETTABLE_CAPABILITIES, UINT32_MAX);
	bytes__set(context, IB_LID, 2);
	bytes__set(context, IB_MANAGER_LID, 1);
	bytes__set(context, IB_SUBNET_TIMEOUT, 18);
	return ACCEPTED;
}

enum refusal card_command__query_ethernet_port(struct card_command *command)
{
	struct bytes context = start_context(command);

	bytes__set(context, ETHERNET_MTU, command->card->port_mtu);
	bytes__set(context, ETHERNET_MAC, PORT_MAC);
	return ACCEPTED;
}

enum refusal card_command__query_gid(struct card_command *command)
{
	bytes__set(command->out, REPLY_GID_COUNT, 1);
	bytes__set(command->out, REPLY_GID_PREFIX, 0xfe80ull << 48);
	if (!bytes__get(command->in, REQUEST_TABLE_INDEX))
		bytes__set(command->out, REPLY_GID_GUID, PORT_GUID);
	return ACCEPTED;
}

enum refusal card_command__query_pkey(struct card_command *command)
{
	if (!bytes__get(command->in, REQUEST_TABLE_INDEX))
		bytes__set(command->out, REPLY_PKEY, 0xffff);
	return ACCEPTED;
}

enum refusal card_command__query_link(struct card_command *command)
{
	bytes__set(command->out, REPLY_LINK_WANTED, UP);
	bytes__set(command->out, REPLY_LINK_ACTUAL, UP);
	return ACCEPTED;
}

/* The driver sends management datagrams only for the port's counters, which are all 0. */
enum refusal card_command__answer_mad(struct card_command *command)
{
	bytes__copy(bytes__from(command->out, PAYLOAD), bytes__from(command->in, PAYLOAD),
		    MAD_HEADER_SIZE);
	return ACCEPTED;
}

enum refusal card_command__set_roce_address(struct card_command *command)
{
	size_t index = bytes__get(command->in, REQUEST_ROCE_INDEX);

	if (index >= ROCE_ADDRESSES)
		return REFUSED_OUT_OF_RANGE;
	bytes__copy(BYTES_OF(command->card->roce_addresses[index]),
		    bytes__from(command->in, PAYLOAD), ROCE_ADDRESS_SIZE);
	return ACCEPTED;
}

enum refusal card_command__query_roce_address(struct card_command *command)
{
	size_t index = bytes__get(command->in, REQUEST_ROCE_INDEX);

	if (index >= ROCE_ADDRESSES)
		return REFUSED_OUT_OF_RANGE;
	bytes__copy(bytes__from(command->out, PAYLOAD),
		    BYTES_OF(command->card->roce_addresses[index]), ROCE_ADDRESS_SIZE);
	return ACCEPTED;
}
