# shellcheck shell=sh
# What the guest's scripts share.

# Gives d0 its addresses and puts rxe0 on it. The order decides the GID table: link-local first.
add_rxe() {
	ip link set d0 up
	ip address add "192.0.2.$1/24" dev d0
	rdma link add rxe0 type rxe netdev d0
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
