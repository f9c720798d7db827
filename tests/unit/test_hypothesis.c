/* With no replay to test them, only causes that the evidence establishes are given. */
#include "diagnosis/causes/hypothesis.h"
#include "forge.h"
#include "scratch.h"

#define CAUSE(expected, ...) assert_answer(expected, (const char *[]){ __VA_ARGS__, NULL }, false)
#define FIX(expected, ...) assert_answer(expected, (const char *[]){ __VA_ARGS__, NULL }, true)
#define NOBODY "process {\"pid\":1,\"euid\":65534,\"caps_effective\":\"0x0\",\"memlock\":65536}"
#define ROOT "process {\"pid\":1,\"euid\":0,\"caps_effective\":\"0x1ffffffffff\",\"memlock\":65536}"
#define LIMIT(field, value)                                                         \
	" => EINVAL {\"check\":{\"relation\":\">\",\"values\":[{\"field\":\"" field \
	"\",\"value\":" #value "},{\"name\":\"dev->limit\",\"value\":32}]}}"
#define HOST(routes, neighbours)                                                      \
	"host {\"devices\":[{\"name\":\"dev0\",\"ports\":[{\"port\":1,\"gids\":["     \
	"{\"index\":0,\"gid\":\"fe80::1\",\"netdev\":\"b0\"},"                        \
	"{\"index\":1,\"gid\":\"::ffff:192.0.2.1\",\"netdev\":\"b0\"}]}]}],"          \
	"\"netdevs\":[{\"name\":\"b0\",\"up\":true,\"addresses\":[\"192.0.2.1/24\"]," \
	"\"bond\":{\"mode\":\"active-backup\",\"slaves\":[\"e0\",\"e1\"]}}],"         \
	"\"routes\":[" routes "],\"neighbours\":[" neighbours "]}"
#define ROUTE(prefix) "{\"dst\":\"" prefix "\",\"dev\":\"b0\"}"
#define NEIGHBOUR(state) "{\"address\":\"192.0.2.77\",\"dev\":\"b0\",\"state\":\"" state "\"}"
#define AH(index, dgid) "create_ah is_global=1 port_num=1 grh.sgid_index=" #index " grh.dgid=" dgid
#define ON_BOND "on b0 (a bond in mode active-backup of e0, e1); "

static void assert_answer(const char *expected, const char *const *lines, bool of_fix)
{
	g_autoptr(GPtrArray) events = forge__decode(lines);
	const struct event *call = event_at(events, events->len - 1);
	const struct diagnosis *seen = event__diagnosis(call);
	g_autoptr(GPtrArray) related = related_calls__find(forge__decoder(), call);
	g_autoptr(GPtrArray) established = NULL, guesses = NULL;
	const struct hypothesis *first;

	hypotheses__form((struct evidence){ call, seen->origin, seen->check, related },
			 &established, &guesses);
	first = established->len ? established->pdata[0] : NULL;
	assert_string_equal(!first ? "" :
			    of_fix ? first->cause.fix.text :
				     first->cause.text,
			    expected);
}

static void an_argument_is_blamed_by_name_and_value(UNUSED_STATE)
{
	CAUSE("cap.max_recv_sge is 33, over the limit of 32 (dev->limit) on dev0",
	      "create_qp cap.max_send_wr=33 cap.max_recv_sge=33" LIMIT("max_recv_sge", 33));
	CAUSE("", "create_qp cap.max_send_wr=33" LIMIT("queue_depth", 33));
	CAUSE("", "create_qp cap.max_recv_sge=1" LIMIT("max_recv_sge", 33));
	CAUSE("", "create_qp cap.max_inline_data=99999 => EINVAL");
}

#define TYPE_OUTSIDE(operand)                                                                                                                               \
	"create_qp qp_type=UC => EINVAL {\"check\": {\"relation\": \"outside\", \"range\": {\"low\": 1, \"high\": 2}, \"values\": [{\"value\": 3, " operand \
	"}]}}"

static void a_range_on_a_masked_value_is_not_the_arguments(UNUSED_STATE)
{
	CAUSE("qp_type is UC, and must be RC here", TYPE_OUTSIDE("\"name\": \"qp_type\""));
	CAUSE("", TYPE_OUTSIDE("\"name\": \"8 | qp_type\", \"derived\": true"));
}

#define NOT_IN(state)                                                                                    \
	"\"relation\":\"!=\",\"values\":[{\"field\":\"state\",\"symbol\":\"RDMA_CM_IDLE\",\"value\":0}," \
	"{\"symbol\":\"RDMA_CM_" state "\",\"value\":2}]"
#define EARLY_ROUTE                                                      \
	"rdma_create_id => id=1",                                        \
		"rdma_resolve_route id=1 => EINVAL {\"check\":{" NOT_IN( \
			"ADDRINFO_RESOLVED") ",\"conditions\":[{" NOT_IN("ADDR_RESOLVED") "}]}}"

static void a_call_may_take_two_states(UNUSED_STATE)
{
	CAUSE("id1 is in the state IDLE, and rdma_resolve_route needs it in ADDR_RESOLVED or "
	      "ADDRINFO_RESOLVED",
	      EARLY_ROUTE);
	FIX("call it once, after rdma_resolve_addr has given its event", EARLY_ROUTE);
}

static void a_dma_buf_is_not_the_programs_memory(UNUSED_STATE)
{
	CAUSE("", NOBODY, "reg_mr @form=2 fd=5 length=1048576 => ENOMEM");
}

#define BITS(bits, values) " => EOPNOTSUPP {\"check\":{\"bits\":" #bits ",\"values\":[" values "]}}"
#define OPERAND(field, value) "{\"field\":\"" field "\",\"value\":" #value "}"

static void bits_are_blamed_only_on_the_operand_that_lacked_them(UNUSED_STATE)
{
	CAUSE("access lacks IBV_ACCESS_LOCAL_WRITE, which is required here",
	      "reg_mr access=REMOTE_WRITE" BITS(1, OPERAND("access_flags", 2)));
	CAUSE("", "reg_mr access=ON_DEMAND" BITS(
			  4, OPERAND("kernel_cap_flags", 16) "," OPERAND("access_flags", 64)));
	CAUSE("", "reg_mr access=ON_DEMAND" BITS(4, OPERAND("kernel_cap_flags", 64)));
}

static void a_mapping_is_blamed_for_the_access_that_it_denies(UNUSED_STATE)
{
#define MAPPING(prot)                                                                                                \
	" => EFAULT {\"memory\":{\"start\":\"0x1000\",\"end\":\"0x2000\",\"backing\":\"anonymous\",\"prot\":\"" prot \
	"\"}}"
	CAUSE("the range has an inaccessible mapping: 0x1000-0x2000 --- anonymous",
	      "reg_mr length=8K" MAPPING("---"));
	FIX("if it is a GPU's memory, load a peer-memory module such as nvidia-peermem, or register "
	    "it as a dma-buf, with ibv_reg_dmabuf_mr(); otherwise it is only reserved, so check the address",
	    "reg_mr addr=0x1000 length=4K" MAPPING("---"));
	CAUSE("", "reg_mr length=8" MAPPING("r--"));
}

static void memlock_counts_only_without_the_capability(UNUSED_STATE)
{
	CAUSE("pinning 1 MiB exceeds RLIMIT_MEMLOCK of 64 KiB, and the process lacks CAP_IPC_LOCK",
	      NOBODY, "reg_mr length=1M => ENOMEM");
	CAUSE("pinning 1 MiB exceeds RLIMIT_MEMLOCK of 64 KiB, and the process lacks CAP_IPC_LOCK. "
	      "The driver reports that as EFAULT",
	      NOBODY, "reg_mr length=1M => EFAULT");
	CAUSE("", NOBODY, "create_cq cqe=9999 => ENOMEM");
	FIX("raise RLIMIT_MEMLOCK (ulimit -l unlimited, or LimitMEMLOCK=infinity for a service)",
	    NOBODY, "create_cq cqe=9999 => ENOMEM {\"origin\":{\"function\":\"ib_umem_get\"}}");
	CAUSE("", ROOT, "reg_mr length=1M => ENOMEM");
	CAUSE("", NOBODY, "reg_mr length=4K => ENOMEM");
	CAUSE("", NOBODY, "reg_mr length=1M access=ON_DEMAND => ENOMEM");
	CAUSE("", NOBODY, "reg_mr length=1M => ENOMEM {\"injected\":true}");
}

static void memlock_counts_the_recorded_hosts_pages(UNUSED_STATE)
{
	CAUSE("", NOBODY, "reg_mr addr=0xf000 length=8K => ENOMEM");
	FIX("raise RLIMIT_MEMLOCK to at least 128 KiB (ulimit -l, or LimitMEMLOCK= for a service)",
	    "host {\"kernel\":{\"page_size\":65536}}", NOBODY,
	    "reg_mr addr=0xf000 length=8K => ENOMEM");
}

static void the_broken_link_of_an_address_is_named(UNUSED_STATE)
{
	CAUSE("GID 0 of dev0 (fe80::1) is link-local, " ON_BOND "b0 has no IPv6 route to fe80::2",
	      HOST(ROUTE("192.0.2.0/24"), ""), AH(0, "fe80::2") " => ENETUNREACH");
	CAUSE("", HOST(ROUTE("fe80::/64"), ""), AH(0, "fe80::2") " => ENETUNREACH");
	CAUSE("GID 1 of dev0 (::ffff:192.0.2.1) is IPv4, " ON_BOND
	      "nobody answered for 192.0.2.77 on b0 (its neighbour entry is FAILED)",
	      HOST(ROUTE("192.0.2.0/24"), NEIGHBOUR("FAILED")),
	      AH(1, "192.0.2.77") " => ETIMEDOUT");
	CAUSE("", HOST(ROUTE("192.0.2.0/24"), NEIGHBOUR("REACHABLE")),
	      AH(1, "192.0.2.77") " => ETIMEDOUT");
	CAUSE("", HOST(ROUTE("192.0.2.0/24"), ""), AH(1, "192.0.2.1") " => ETIMEDOUT");
	CAUSE("this host has no route to 10.9.9.9", HOST(ROUTE("192.0.2.0/24"), ""),
	      "rdma_resolve_addr dst_addr=10.9.9.9:1 => ENETUNREACH");
	CAUSE("", HOST(ROUTE("0.0.0.0/0"), ""),
	      "rdma_resolve_addr dst_addr=10.9.9.9:1 => ENETUNREACH");
}

static void a_busy_object_names_its_users(UNUSED_STATE)
{
	CAUSE("pd1 is still used by mr2, qp1", "alloc_pd => pd=0", "alloc_pd => pd=1",
	      "reg_mr pd=0 => mr=2", "reg_mr pd=0 => mr=3", "reg_mr pd=1 => mr=4", "dereg_mr mr=2",
	      "create_qp pd=0 => qp=5", "dealloc_pd pd=0 => EBUSY");
}

static void a_capability_is_blamed_only_if_it_is_missing(UNUSED_STATE)
{
	CAUSE("a raw packet QP needs CAP_NET_RAW, which this process (uid 65534) does not have",
	      NOBODY, "create_qp qp_type=RAW_PACKET => EPERM");
	CAUSE("", ROOT, "create_qp qp_type=RAW_PACKET => EPERM");
	CAUSE("", NOBODY, "create_qp qp_type=RC => EPERM");
}

#define PORTS                                                                               \
	"host {\"devices\":[{\"name\":\"dev0\",\"ports\":[{\"port\":1,\"state\":\"DOWN\"}," \
	"{\"port\":2,\"state\":\"ACTIVE\",\"active_mtu\":2048},{\"port\":3,\"state\":\"DOWN\"}]}]}"

static void a_fix_takes_the_ports_facts_and_makes_up_no_address(UNUSED_STATE)
{
	FIX("path_mtu=2048, the port's active MTU", PORTS,
	    "modify_qp attr_mask=PATH_MTU path_mtu=40" LIMIT("path_mtu", 40));
	FIX("set path_mtu to the port's active_mtu, which ibv_query_port() gives",
	    "modify_qp attr_mask=PATH_MTU path_mtu=40" LIMIT("path_mtu", 40));
	FIX("port_num=2", PORTS, "modify_qp attr_mask=PORT port_num=40" LIMIT("port_num", 40));
	FIX("port_num=32", "host {\"devices\":[{\"name\":\"dev0\",\"ports\":[{\"port\":40}]}]}",
	    "modify_qp attr_mask=PORT port_num=40" LIMIT("port_num", 40));
	FIX("pkey_index=0", "modify_qp attr_mask=PKEY_INDEX pkey_index=40" LIMIT("pkey_index", 40));
	FIX("set dlid to the LID of the peer's port", "create_ah dlid=40" LIMIT("dlid", 40));
	FIX("set lid to the multicast group's LID", "attach_mcast lid=40" LIMIT("lid", 40));
	FIX("set dest_qp_num to the number of the peer's QP",
	    "modify_qp attr_mask=DEST_QPN dest_qp_num=40" LIMIT("dest_qp_num", 40));
}

static void no_guess_makes_up_a_lid(UNUSED_STATE)
{
	g_autoptr(GPtrArray) events = FORGE("create_ah port_num=1 dlid=0 => EINVAL");
	g_autoptr(GPtrArray) established = NULL, guesses = NULL, related = events__new();
	unsigned count = 0;

	hypotheses__form((struct evidence){ event_at(events, 0), .related = related }, &established,
			 &guesses);
	for (guint i = 0; i < guesses->len; i++) {
		const struct hypothesis *guess = guesses->pdata[i];

		if (strcmp(guess->field->name, "dlid") != 0)
			continue;
		assert_string_equal(guess->cause.fix.text,
				    "set dlid to the LID of the peer's port");
		assert_string_equal(g_array_index(guess->edits, struct edit, 0).text, "local");
		count++;
	}
	assert_int_equal(count, 1);
}

static void of_two_faults_the_one_in_the_check_is_blamed(UNUSED_STATE)
{
#define WRAPPING "reg_mr addr=0x2000 length=0xfffffffffffff000 access=REMOTE_WRITE"
#define LOW_PORT "rdma_bind_addr addr=192.0.2.1:900 => EACCES"
	CAUSE("length is -4096 as a signed number, so the range wraps round the address space",
	      WRAPPING " => EINVAL");
	CAUSE("access lacks IBV_ACCESS_LOCAL_WRITE, which is required here", WRAPPING
	      " => EINVAL {\"check\":{\"bits\":1,\"values\":[" OPERAND("access_flags", 2) "]}}");
	CAUSE("a port below 1024 needs CAP_NET_BIND_SERVICE, which this process (uid 65534) does not have",
	      NOBODY, LOW_PORT);
	CAUSE("", NOBODY, LOW_PORT " {\"check\":{\"relation\":\"!=\"}}");
	CAUSE("the event channel can be used only with the credentials that it was opened with: "
	      "the process's euid has since changed from 0 to 65534",
	      ROOT, "rdma_create_id => id=0", NOBODY, LOW_PORT);
}

#define REFUSAL(err, library, function, verb, args)                                           \
	"library " #err " {\"origin\":{\"module\":\"" #library "\",\"function\":\"" #function \
	"\"},\"verb\":\"" #verb "\",\"args\":{" args "}}"
#define CARD "host {\"devices\":[{\"name\":\"dev0\"}]}"

static void a_librarys_refusal_has_its_own_causes(UNUSED_STATE)
{
#define DEPTHS "\"cap\":{\"max_recv_wr\":99},\"initiator_depth\":20,\"responder_resources\":255"
#define LIMITS \
	"query_device => phys_port_cnt=1 max_qp_wr=64 max_qp_init_rd_atom=16 max_qp_rd_atom=16"
	CAUSE("", CARD, LIMITS, REFUSAL(EINVAL, libmlx5, ibv_create_qp, create_qp, DEPTHS));
	CAUSE("librdmacm refused it before the kernel saw it: initiator_depth is 20, over the limit of 16 (max_qp_init_rd_atom) on dev0",
	      CARD, LIMITS, REFUSAL(EINVAL, librdmacm, rdma_connect, rdma_connect, DEPTHS));
	CAUSE("the provider of dev0 does not implement ibv_alloc_td(), so libibverbs refused it",
	      REFUSAL(EOPNOTSUPP, libibverbs, ibv_alloc_td, alloc_td, ""));
	FIX("fall back to ibv_create_cq()",
	    REFUSAL(EOPNOTSUPP, libibverbs, ibv_create_cq_ex, create_cq, ""));
	FIX("set RDMAV_HUGEPAGES_SAFE=1; or do without ibv_fork_init() and RDMAV_FORK_SAFE, which are needless since Linux 5.12",
	    REFUSAL(EINVAL, libibverbs, ibv_reg_mr_iova2, reg_mr, ""));
	CAUSE("", NOBODY, REFUSAL(ENOMEM, libmlx5, ibv_reg_mr, reg_mr, "\"length\":999999"));
	CAUSE("the send queue of qp1 is full, so librxe refused the request: more would be outstanding than cap.max_send_wr allows (8 asked, 15 granted)",
	      "host {\"devices\":[{\"name\":\"dev0\",\"driver\":\"rdma_rxe\"}]}",
	      "create_qp cap.max_send_wr=8 => qp=5 cap.max_send_wr=15",
	      REFUSAL(ENOMEM, librxe, ibv_post_send, post_send, "\"qp\":5"));
}

static void a_cause_speaks_in_the_programs_numbers(UNUSED_STATE)
{
	CAUSE("cqe is 32, which the provider sends as 63, over the limit of 32 (dev->limit) on dev0",
	      "create_cq cqe=63 => EINVAL {\"args\":{\"cqe\":32},\"check\":{\"relation\":\">\",\"values\":[" OPERAND(
		      "cqe", 63) ",{\"name\":\"dev->limit\",\"value\":32}]}}");
	CAUSE("index is -1, and the GID table of dev0 port 1 has 1 entry. Programs use -1 for a GID "
	      "that they did not find, and this port has no IPv4 GID",
	      "host {\"devices\":[{\"name\":\"dev0\",\"ports\":[{\"port\":1,\"link_layer\":\"Ethernet\",\"gid_table_len\":1}]}]}",
	      "query_gid port_num=1 index=0xffffffff => EINVAL");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_argument_is_blamed_by_name_and_value),
		cmocka_unit_test(a_range_on_a_masked_value_is_not_the_arguments),
		cmocka_unit_test(a_call_may_take_two_states),
		cmocka_unit_test(a_dma_buf_is_not_the_programs_memory),
		cmocka_unit_test(bits_are_blamed_only_on_the_operand_that_lacked_them),
		cmocka_unit_test(a_mapping_is_blamed_for_the_access_that_it_denies),
		cmocka_unit_test(memlock_counts_only_without_the_capability),
		cmocka_unit_test(memlock_counts_the_recorded_hosts_pages),
		cmocka_unit_test(the_broken_link_of_an_address_is_named),
		cmocka_unit_test(a_fix_takes_the_ports_facts_and_makes_up_no_address),
		cmocka_unit_test(no_guess_makes_up_a_lid),
		cmocka_unit_test(of_two_faults_the_one_in_the_check_is_blamed),
		cmocka_unit_test(a_busy_object_names_its_users),
		cmocka_unit_test(a_librarys_refusal_has_its_own_causes),
		cmocka_unit_test(a_cause_speaks_in_the_programs_numbers),
		cmocka_unit_test(a_capability_is_blamed_only_if_it_is_missing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
