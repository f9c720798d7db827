/* The facts about this host that maintainers ask for. Nothing here needs root or opens a device. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * Each function returns a new reference, and leaves out what it cannot read.
 *
 * {hostname, verbtrace, kernel, libraries, devices, netdevs, routes, neighbours}. The recorder adds
 * command, start_time, start_realtime_ns and origin_mode.
 */
json_t *host__snapshot(void);

/* The "devices" array alone, with each port's GIDs. */
json_t *host__devices(void);

/* {netdevs, routes, neighbours, gids}. Each of the gids also has its "device" and "port". */
json_t *host__network(void);

/*
 * {pid, comm, port, state, address, device} of an RDMA CM id that is bound to @port in the
 * RDMA_PS_*
 * @port_space (0 for any), or NULL. The kernel lists only ids that have a device or that listen.
 */
json_t *host__port_holder(uint16_t port, uint32_t port_space);

/*
 * {max, current}, each {DEVICE: {hca_handle, hca_object}} with -1 for no limit, or NULL if no RDMA
 * controller governs @pid. Of @pid's cgroup and its ancestors, the one with least room counts.
 */
json_t *host__rdma_cgroup(pid_t pid);
