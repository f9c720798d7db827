/* The kernel's RDMA ABI headers, made fit to stand beside libibverbs' and librdmacm's. */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_cma.h>

/* <rdma/rdma_user_cm.h> declares these enumerators too, with the same values. */
#define RDMA_PS_IPOIB KERNEL_PS_IPOIB
#define RDMA_PS_IB KERNEL_PS_IB
#define RDMA_PS_TCP KERNEL_PS_TCP
#define RDMA_PS_UDP KERNEL_PS_UDP
#define RDMA_MC_JOIN_FLAG_FULLMEMBER KERNEL_MC_JOIN_FLAG_FULLMEMBER
#define RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER KERNEL_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
#define RDMA_MC_JOIN_FLAG_RESERVED KERNEL_MC_JOIN_FLAG_RESERVED
#define RDMA_OPTION_ID KERNEL_OPTION_ID
#define RDMA_OPTION_IB KERNEL_OPTION_IB
#define RDMA_OPTION_ID_TOS KERNEL_OPTION_ID_TOS
#define RDMA_OPTION_ID_REUSEADDR KERNEL_OPTION_ID_REUSEADDR
#define RDMA_OPTION_ID_AFONLY KERNEL_OPTION_ID_AFONLY
#define RDMA_OPTION_ID_ACK_TIMEOUT KERNEL_OPTION_ID_ACK_TIMEOUT
#define RDMA_OPTION_IB_PATH KERNEL_OPTION_IB_PATH
#include <rdma/rdma_user_cm.h>
#undef RDMA_PS_IPOIB
#undef RDMA_PS_IB
#undef RDMA_PS_TCP
#undef RDMA_PS_UDP
#undef RDMA_MC_JOIN_FLAG_FULLMEMBER
#undef RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
#undef RDMA_MC_JOIN_FLAG_RESERVED
#undef RDMA_OPTION_ID
#undef RDMA_OPTION_IB
#undef RDMA_OPTION_ID_TOS
#undef RDMA_OPTION_ID_REUSEADDR
#undef RDMA_OPTION_ID_AFONLY
#undef RDMA_OPTION_ID_ACK_TIMEOUT
#undef RDMA_OPTION_IB_PATH

#include "newer_abi.h"
