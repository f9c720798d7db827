/*
 * One end of an RC connection between two hosts: two_ends server|client ADDRESS GID_INDEX MTU.
 * The client writes 2 KiB at a time until a write fails or a thousand have succeeded.
 */
#include "rig.h"

#include <sys/socket.h>

#define PORT 18515
#define WRITES 1000

static char buffer[2048];

struct card {
	union ibv_gid gid;
	uint64_t address;
	uint32_t qp_num;
	uint32_t rkey;
};

static int meet(int serves, const char *address)
{
	struct sockaddr *server = ipv4(address, PORT);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (serves) {
		NEED(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &serves, sizeof(serves)));
		NEED(!bind(fd, server, sizeof(struct sockaddr_in)) && !listen(fd, 1));
		return accept(fd, NULL, NULL);
	}
	for (int tries = 0; connect(fd, server, sizeof(struct sockaddr_in)); tries++) {
		NEED(tries < 600);
		usleep(100000);
	}
	return fd;
}

static void swap(int fd, const void *own, void *other, ssize_t size)
{
	NEED(write(fd, own, size) == size && recv(fd, other, size, MSG_WAITALL) == size);
}

static char **arguments;

static int run_end(void)
{
	int serves = !strcmp(arguments[1], "server"), gid_index = atoi(arguments[3]), failed = 0;
	int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), rights);
	struct ibv_qp *qp = rc_in_init(rights);
	struct ibv_qp_attr attr = rtr_to_self(gid_index, 0);
	struct card own = { attr.ah_attr.grh.dgid, (uintptr_t)buffer, qp->qp_num, mr->rkey }, other;
	int fd = meet(serves, arguments[2]);
	char token = 0;

	swap(fd, &own, &other, sizeof(own));
	attr.dest_qp_num = other.qp_num;
	attr.ah_attr.grh.dgid = other.gid;
	attr.path_mtu = __builtin_ctz(atoi(arguments[4]) / 128);
	NEED(!ibv_modify_qp(qp, &attr, RC_RTR_MASK));
	attr = rts();
	attr.timeout = 17;
	attr.retry_cnt = 1;
	NEED(!ibv_modify_qp(qp, &attr, RC_RTS_MASK));
	swap(fd, &token, &token, 1);

	for (int i = 0; !serves && !failed && i < WRITES; i++)
		failed = completed(qp,
				   &(struct ibv_send_wr){
					   .opcode = IBV_WR_RDMA_WRITE,
					   .num_sge = 1,
					   .sg_list = &(struct ibv_sge){ own.address,
									 sizeof(buffer), mr->lkey },
					   .wr.rdma = { other.address, other.rkey },
				   });
	swap(fd, &token, &token, 1);
	return failed;
}

int main(int argc, char **argv)
{
	NEED(argc == 5);
	arguments = argv;
	return run_named((const struct named_case[]){ { "end", run_end }, { 0 } }, 2,
			 (char *[]){ argv[0], "end" });
}
