/* What the card says that it is and can do. The limits resemble a ConnectX-5's, and no more. */
#include <string.h>

#include "drivers/firmware.h"
#include "vm/mlx5/firmware.h"

enum capability_group {
	GENERAL = 0,
	OFFLOADS = 1,
	ATOMICS = 3,
	ROCE = 4,
	FLOW_TABLES = 7,
};

enum {
	LOG_SRQ_DEPTH = BITS(0x80, 8),
	LOG_SRQS = BITS(0xab, 5),
	LARGEST_RECEIVE = BITS(0x2b0, 16),
	LOG_GROUPS = BITS(0x318, 8),
};

enum link_layers {
	BOTH,
	INFINIBAND,
	ETHERNET
};

/*
 * Names are those of Mellanox's interface. All else is 0, which leaves out on-demand paging, the
 * e-switch, LAG, QoS, device memory, DC, and the write-combining test that "bf" would start.
 */
static const struct {
	const char *name;
	enum capability_group group;
	unsigned int field;
	uint32_t value;
	enum link_layers links;
} capabilities[] = {
	{ "num_ports", GENERAL, BITS(0x1b8, 8), 1 },
	{ "log_pg_sz", GENERAL, BITS(0x258, 8), 12 },
	{ "uar_sz", GENERAL, BITS(0x24a, 6), 4 },
	{ "log_bf_reg_size", GENERAL, BITS(0x26b, 5), 9 },
	{ "cqe_version", GENERAL, BITS(0x1fc, 4), 1 },
	{ "device_frequency_mhz", GENERAL, BITS(0x4c0, 32), CARD_CLOCK_KHZ / 1000 },
	{ "device_frequency_khz", GENERAL, BITS(0x4e0, 32), CARD_CLOCK_KHZ },
	{ "local_ca_ack_delay", GENERAL, BITS(0x1ab, 5), 16 },

	{ "log_max_eq", GENERAL, LIMIT_LOG_EQS, 6 },
	{ "log_max_eq_sz", GENERAL, LIMIT_LOG_EQ_DEPTH, 22 },
	{ "log_max_cq", GENERAL, LIMIT_LOG_CQS, 24 },
	{ "log_max_cq_sz", GENERAL, LIMIT_LOG_CQ_DEPTH, 22 },
	{ "log_max_qp", GENERAL, LIMIT_LOG_QPS, 17 },
	{ "log_max_qp_sz", GENERAL, LIMIT_LOG_QUEUE_DEPTH, 15 },
	{ "max_wqe_sz_sq", GENERAL, BITS(0x290, 16), 1024 },
	{ "max_wqe_sz_rq", GENERAL, LARGEST_RECEIVE, 512 },
	{ "log_max_ra_req_qp", GENERAL, LIMIT_LOG_READS_SENT, 4 },
	{ "log_max_ra_res_qp", GENERAL, LIMIT_LOG_READS_SERVED, 4 },
	{ "log_max_msg", GENERAL, BITS(0x1c3, 5), 30 },
	{ "log_max_srq", GENERAL, LOG_SRQS, 23 },
	{ "log_max_srq_sz", GENERAL, LOG_SRQ_DEPTH, 15 },
	{ "log_max_rmp", GENERAL, BITS(0x383, 5), 23 },
	{ "log_max_pd", GENERAL, LIMIT_LOG_PDS, 23 },
	{ "log_max_mkey", GENERAL, LIMIT_LOG_MKEYS, 24 },
	{ "log_max_mrw_sz", GENERAL, BITS(0x109, 7), 64 },
	{ "log_max_klm_list_size", GENERAL, BITS(0x11a, 6), 16 },
	{ "max_indirection", GENERAL, BITS(0x100, 8), 4 },
	{ "log_max_xrcd", GENERAL, BITS(0x33b, 5), 24 },
	{ "log_max_mcg", GENERAL, LOG_GROUPS, 21 },
	{ "max_qp_mcg", GENERAL, BITS(0x2e7, 25), 240 },
	{ "max_qp_cnt", GENERAL, BITS(0x186, 10), 255 },

	{ "rc", GENERAL, BITS(0x23f, 1), 1 },
	{ "uc", GENERAL, BITS(0x23e, 1), 1 },
	{ "ud", GENERAL, BITS(0x23d, 1), 1 },
	{ "xrc", GENERAL, BITS(0x23c, 1), 1 },
	{ "imaicl", GENERAL, BITS(0x231, 1), 1 },
	{ "cq_resize", GENERAL, BITS(0x221, 1), 1 },
	{ "cq_moderation", GENERAL, BITS(0x222, 1), 1 },
	{ "sctr_data_cqe", GENERAL, BITS(0x215, 1), 1 },
	{ "block_lb_mc", GENERAL, BITS(0x228, 1), 1 },
	{ "umr_extended_translation_offset", GENERAL, BITS(0x118, 1), 1 },
	{ "stat_rate_support", GENERAL, BITS(0x1e0, 16), 0xffff },

	/* With these, libmlx5 gives each program a DEVX context, as it does on a card. */
	{ "log_max_uctx", GENERAL, BITS(0x463, 5), 16 },
	{ "log_max_umem", GENERAL, BITS(0x46b, 5), 24 },
	{ "uctx_cap", GENERAL, BITS(0x6a0, 32), 3 },

	{ "atomic", GENERAL, BITS(0x21e, 1), 1 },
	{ "atomic_req_8B_endianness_mode", ATOMICS, BITS(0x40, 2), 1 },
	{ "supported_atomic_req_8B_endianness_mode_1", ATOMICS, BITS(0x46, 1), 1 },
	{ "atomic_operations", ATOMICS, BITS(0x90, 16), 0xf },
	{ "atomic_size_qp", ATOMICS, BITS(0xb0, 16), 0x3c },

	/* The driver then asks about the port with commands, and not with management datagrams. */
	{ "ib_virt", GENERAL, BITS(0x1a2, 1), 1, INFINIBAND },

	{ "port_type", GENERAL, BITS(0x1b6, 2), 1, ETHERNET },
	{ "log_max_rq", GENERAL, BITS(0x363, 5), 23, ETHERNET },
	{ "log_max_sq", GENERAL, BITS(0x36b, 5), 23, ETHERNET },
	{ "log_max_tir", GENERAL, BITS(0x373, 5), 16, ETHERNET },
	{ "log_max_tis", GENERAL, BITS(0x37b, 5), 16, ETHERNET },
	{ "log_max_rqt", GENERAL, BITS(0x38b, 5), 16, ETHERNET },
	{ "log_max_rqt_size", GENERAL, BITS(0x393, 5), 11, ETHERNET },
	{ "log_max_wq_sz", GENERAL, BITS(0x3db, 5), 15, ETHERNET },
	{ "log_max_transport_domain", GENERAL, BITS(0x323, 5), 16, ETHERNET },
	{ "log_max_vlan_list", GENERAL, BITS(0x3eb, 5), 12, ETHERNET },
	{ "log_max_current_mc_list", GENERAL, BITS(0x3f3, 5), 7, ETHERNET },
	{ "log_max_current_uc_list", GENERAL, BITS(0x3fb, 5), 7, ETHERNET },
	{ "max_tc", GENERAL, BITS(0x1cc, 4), 1, ETHERNET },

	{ "eth_net_offloads", GENERAL, BITS(0x21c, 1), 1, ETHERNET },
	{ "csum_cap", OFFLOADS, BITS(0x0, 1), 1, ETHERNET },
	{ "vlan_cap", OFFLOADS, BITS(0x1, 1), 1, ETHERNET },
	{ "self_lb_en_modifiable", OFFLOADS, BITS(0x8, 1), 1, ETHERNET },
	{ "max_lso_cap", OFFLOADS, BITS(0xb, 5), 18, ETHERNET },
	{ "wqe_inline_mode", OFFLOADS, BITS(0x12, 2), 2, ETHERNET },
	{ "rss_ind_tbl_cap", OFFLOADS, BITS(0x14, 4), 8, ETHERNET },

	/* Of the tables that steer received packets. */
	{ "nic_flow_table", GENERAL, BITS(0x1a6, 1), 1, ETHERNET },
	{ "ft_support", FLOW_TABLES, BITS(0x200, 1), 1, ETHERNET },
	{ "flow_modify_en", FLOW_TABLES, BITS(0x203, 1), 1, ETHERNET },
	{ "modify_root", FLOW_TABLES, BITS(0x204, 1), 1, ETHERNET },
	{ "identified_miss_table_mode", FLOW_TABLES, BITS(0x205, 1), 1, ETHERNET },
	{ "flow_table_modify", FLOW_TABLES, BITS(0x206, 1), 1, ETHERNET },
	{ "log_max_ft_size", FLOW_TABLES, BITS(0x222, 6), 24, ETHERNET },
	{ "max_ft_level", FLOW_TABLES, BITS(0x238, 8), 255, ETHERNET },
	{ "outer_ip_version", FLOW_TABLES, BITS(0x303, 1), 1, ETHERNET },

	/* RoCE v1 and v2, the latter over IPv4 and IPv6. */
	{ "roce", GENERAL, BITS(0x21d, 1), 1, ETHERNET },
	{ "l3_type", ROCE, BITS(0x8c, 4), 7, ETHERNET },
	{ "roce_version", ROCE, BITS(0x98, 8), 5, ETHERNET },
	{ "r_roce_dest_udp_port", ROCE, BITS(0xb0, 16), 4791, ETHERNET },
	{ "r_roce_max_src_udp_port", ROCE, BITS(0xc0, 16), 0xffff, ETHERNET },
	{ "r_roce_min_src_udp_port", ROCE, BITS(0xd0, 16), 0xc000, ETHERNET },
	{ "roce_address_table_size", ROCE, BITS(0xf0, 16), ROCE_ADDRESSES, ETHERNET },
};

enum {
	REPLY_CAPABILITIES = 0x10,
	REPLY_INTERFACES = BITS(0x360, 32),
	REPLY_VENDOR = BITS(0x148, 24),
	REPLY_BOARD_ID = 0x100,
	REPLY_RESERVED_LKEY = BITS(0x60, 32),
};

/* The logarithm of a recorded limit, within what the model and the driver's own objects allow. */
static void set_log(struct card *card, unsigned int field, int64_t limit, int least, int most)
{
	if (limit > 1)
		bytes__set(BYTES_OF(card->capabilities[GENERAL]), field,
			   CLAMP((int)g_bit_storage(limit) - 1, least, most));
}

/* The inverse of mlx5_ib_query_device(). */
static void take_limits(struct card *card, const struct ibv_device_attr *limits)
{
	set_log(card, LIMIT_LOG_QPS, limits->max_qp, 8, 22);
	/* Newer drivers divide by the four blocks that a send may take. No card has over 2^15. */
	set_log(card, LIMIT_LOG_QUEUE_DEPTH, limits->max_qp_wr * INT64_C(4), 11, 15);
	set_log(card, LIMIT_LOG_CQS, limits->max_cq, 8, 24);
	set_log(card, LIMIT_LOG_CQ_DEPTH, limits->max_cqe + INT64_C(1), 11, 24);
	set_log(card, LIMIT_LOG_MKEYS, limits->max_mr, 14, 24);
	set_log(card, LIMIT_LOG_PDS, limits->max_pd, 8, 24);
	set_log(card, LIMIT_LOG_READS_SENT, limits->max_qp_rd_atom, 1, 7);
	set_log(card, LIMIT_LOG_READS_SERVED, limits->max_qp_init_rd_atom, 1, 7);
	set_log(card, LOG_SRQS, limits->max_srq, 8, 24);
	set_log(card, LOG_SRQ_DEPTH, limits->max_srq_wr + INT64_C(1), 4, 20);
	set_log(card, LOG_GROUPS, limits->max_mcast_grp, 4, 22);
	if (limits->max_srq_sge > 0)
		bytes__set(BYTES_OF(card->capabilities[GENERAL]), LARGEST_RECEIVE,
			   16 * (CLAMP(limits->max_srq_sge, 3, 63) + 1));
}

void card__fill_capabilities(struct card *card)
{
	enum link_layers link = card->config->infiniband ? INFINIBAND : ETHERNET;

	for (size_t i = 0; i < G_N_ELEMENTS(capabilities); i++)
		if (capabilities[i].links == BOTH || capabilities[i].links == link)
			bytes__set(BYTES_OF(card->capabilities[capabilities[i].group]),
				   capabilities[i].field, capabilities[i].value);
	take_limits(card, &card->config->limits);
}

uint64_t card__limit(struct card *card, unsigned int field)
{
	return bytes__get(BYTES_OF(card->capabilities[GENERAL]), field);
}

/* The modifier's low bit chooses between current and greatest values, which are the same here. */
enum refusal card_command__query_capabilities(struct card_command *command)
{
	unsigned int group = command->modifier >> 1;

	if (group < CAPABILITY_GROUPS)
		bytes__copy(bytes__from(command->out, REPLY_CAPABILITIES),
			    BYTES_OF(command->card->capabilities[group]), CAPABILITY_SIZE);
	return ACCEPTED;
}

/* Only step 1 of the interface, in which a shared receive queue is an RMP. */
enum refusal card_command__query_interface(struct card_command *command)
{
	bytes__set(command->out, REPLY_INTERFACES, 1 << 1);
	return ACCEPTED;
}

enum refusal card_command__query_adapter(struct card_command *command)
{
	const struct mlx5_config *config = command->card->config;
	uint8_t board[16] = "VERBTRACE_MODEL";

	if (config->refusal_count && *config->refusals->recorded)
		memcpy(board, FIRMWARE_PLAYBACK_BOARD, sizeof(FIRMWARE_PLAYBACK_BOARD));
	bytes__set(command->out, REPLY_VENDOR, 0x2c9);
	bytes__copy(bytes__from(command->out, REPLY_BOARD_ID), BYTES_OF(board), sizeof(board));
	return ACCEPTED;
}

enum refusal card_command__query_special_keys(struct card_command *command)
{
	bytes__set(command->out, REPLY_RESERVED_LKEY, 0x200);
	return ACCEPTED;
}
