# shellcheck shell=sh
# What the guest's scripts share.

# add_rxe NETDEV HOST: gives NETDEV the address 192.0.2.HOST, puts rxe0 on it and waits for GID 1.
add_rxe() {
	ip link set "$1" up
	ip address add "192.0.2.$2/24" dev "$1"
	rdma link add rxe0 type rxe netdev "$1"
	tries=500
	until port_is_ready; do
		[ $((tries -= 1)) -gt 0 ] || return 1
		sleep 0.02
	done
}

port_is_ready() {
	port=/sys/class/infiniband/rxe0/ports/1
	read -r state <$port/state && [ "$state" = "4: ACTIVE" ] &&
		read -r gid <$port/gids/1 && [ "${gid%:c000:020?}" != "$gid" ]
}
