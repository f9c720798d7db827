/* The facts about this host that maintainers ask for. Nothing here needs root or opens a device. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "model/network.h"
#include "model/obstacle.h"

/*
 * Each function returns a new reference, and leaves out what it cannot read.
 *
 * {hostname, verbtrace, kernel, libraries, devices, netdevs, routes, neighbours}. The recorder adds
 * command, start_time, start_realtime_ns and origin_mode.
 */
json_t *host__snapshot(void);

/* The "devices" array alone, with each port's GIDs. */
json_t *host__devices(void);

/* The same as a network that has only devices. */
struct network *host__read_devices(void);

/*
 * Why the kernel offers programs no device, if @local, which lends the strings, shows that. Unless
 * @own_network, they are in another network namespace and were seen to find none.
 */
struct obstacle host__lack_of_devices(const struct network *local, bool own_network);

/* {netdevs, routes, neighbours, gids}. Each of the gids also has its "device" and "port". */
json_t *host__network(void);

/* The same, in the network namespace of @pid if that still runs and may be entered. */
json_t *host__network_of(pid_t pid);

/*
 * {pid, comm, port, state, address, device} of an RDMA CM id that is bound to @port in the
 * RDMA_PS_*
 * @port_space (0 for any), or NULL. The kernel lists only ids that have a device or that listen.
 */
json_t *host__port_holder(uint16_t port, uint32_t port_space);

/*
 * [{device, qp_num, state, type, dest_qp_num, sq_psn, rq_psn, pid, comm}] with the kernel's numbers
 * for state and type, or NULL if the kernel would not say. A NULL @device and a @qp_num of 0 match
 * any.
 */
json_t *host__queue_pairs(const char *device, uint32_t qp_num);

/* [{kind, device, pid, kernel_module}] of every object that the kernel tracks, or NULL. */
json_t *host__objects(void);

/* The same for contexts and CM ids alone, which is enough to tell who uses RDMA. */
json_t *host__users(void);

/*
 * {max, current}, each {DEVICE: {hca_handle, hca_object}} with -1 for no limit, or NULL if no RDMA
 * controller governs the process. Of its cgroup and that one's ancestors, the one with least room
 * counts. @cgroup is its path in version 2, or NULL; version 1 is read through @pid, while it
 * lives.
 */
json_t *host__rdma_cgroup(const char *cgroup, pid_t pid);

/* The kernel's lockdown mode, such as "none", or NULL if it has none. The caller frees it. */
char *host__lockdown(void);

/*
 * The RDMA devices in @network and the links under them, one line for each thing that can change:
 * {"GID 1 of rxe0 port 1": "::ffff:192.0.2.1 (RoCE v2 on d0)", ...}. Links count if they are keys
 * of @links, to which those that @network ties to a device are added first.
 */
json_t *host__outline(const struct network *network, json_t *links);
