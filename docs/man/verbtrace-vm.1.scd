verbtrace-vm(1)

# NAME

verbtrace-vm - run a command in a throwaway guest that has an RDMA device

# SYNOPSIS

*verbtrace-vm* [_OPTION_]... *--* _CMD_...

# DESCRIPTION

Runs _CMD_ as root in a QEMU guest. It needs no privileges and changes nothing
on the host outside its cache and the current directory.

The guest starts in the current directory, which is shared and writable, and
sees the rest of the host under an overlay that is thrown away. *verbtrace* and
*rdmatest* are on its PATH. By default it has the soft-RoCE device rxe0 on the
veth d0 at 192.0.2.1/24, with GID 0 link-local and GID 1 IPv4. It has no outside
network.

_CMD_ gets the caller's environment and standard streams. Only its output
reaches stdout. If all three streams are a terminal it gets one too, and
Ctrl-\\ stops the guest.

*modprobe verbtrace* and *modprobe siw* in the guest make the host build those
modules.

# OPTIONS

*--kernel* *5.10*|*6.1*|*6.12*|*newest*|_RELEASE_|_TREE_
	Debian's kernel of that series or its newest, downloaded on first use; a
	kernel that is installed on the host; or the directory of a built one.
	The default is 6.12. A tree needs the options in
	_share/verbtrace/user/vm/kernel.config_.

*--arch* *x86-64*|*arm64*
	The guest's architecture. The default is the host's. On an x86-64 host, an
	arm64 guest runs Debian 12's programs in place of the host's, and a
	*verbtrace* and *rdmatest* that are cross-built from the source tree that
	this program was built in. _build/arm64-cc_ compiles other programs for it.
	It has only the devices rxe and siw. *--kernel 6.12-16k* gives it 16 KiB
	pages.

*--device* _KIND_
	The guest's one RDMA device. The default is *rxe*. The others run a stock
	driver over a model of its card, which moves no packets: *mlx5* (RoCE) and
	*mlx5-ib* give mlx5_0, *mlx4* and *mlx4-sriov* give mlx4_0, *qedr* (RoCE) and
	*qedr-iwarp* give qedr0, and *hfi1* gives hfi1_0. An Ethernet port is d0, at
	192.0.2.1/24. See _share/doc/verbtrace/docs/vm.md_.

*--like* _FILE_
	Take the kind of device from a recording, in place of *--device*, and its
	limits where the model allows. For mlx5, also play back each refusal of its
	firmware when the same request comes again. See
	_share/doc/verbtrace/docs/firmware.md_.

*--firmware-error* _COMMAND_:_STATUS_:_SYNDROME_
	With *mlx5* or *mlx5-ib*, the firmware refuses that command, given by name
	or opcode, for programs and not for the kernel. May be repeated.

*--debuginfo*
	Put the DWARF of the kernel and its RDMA modules under _/usr/lib/debug_.
	For Debian's kernels this downloads about 1 GB, once.

*--module* _FILE.ko_
	Load this file in place of the stock module of the same name, and make it
	and its DWARF findable. May be repeated.

*--timeout* _SECONDS_
	Stop the guest this long after it starts to boot. The default is 3600.

*--icount*
	Make the clock count instructions, on one processor, for benchmarks.

*--siw*
	Add the soft-iWARP device siw0.

*--bond*
	Put the address, and rxe0, on bond0, an active-backup bond of d0 and d2.
	The device must have an Ethernet port.

*--pair*
	Run _CMD_ in two linked guests, at 192.0.2.1 and 192.0.2.2. The first gets
	stdin. The status is the first guest's, unless that is 0. The device must be
	*rxe*.

*--loss* _PERCENT_
	With *--pair*, drop this share of the packets that each guest sends.

*--memory* _MIB_, *--cpus* _COUNT_
	The guest's size. The defaults are 2048 and 2.

*--cold*
	Boot the kernel instead of restoring a snapshot.

*--console*
	Show the guest's console on stderr as it runs. Otherwise its end is shown
	when the guest dies or times out. In either case the whole console is then
	saved in a temporary file, whose name is printed.

# EXIT STATUS

That of _CMD_: 128+N for signal N, and 126 or 127 if it cannot start. 1 if the
kernel dies or oopses while _CMD_ runs. 125 for a usage error, a timeout, or a
guest that fails before _CMD_ starts.

# ENVIRONMENT

*VERBTRACE_CACHE*
	Where kernels, modules and snapshots are kept. The default is _verbtrace_
	under *XDG_CACHE_HOME* or _~/.cache_. It may be deleted between runs.

*VERBTRACE_VM_ACCEL*
	*tcg* forces emulation where KVM would be used.

*VERBTRACE_MLX5_TRACE*
	*1* prints every command that the mlx5 firmware model is given.

*VERBTRACE_VM*, *VERBTRACE_VM_PEER*
	Set in the guest: its number, 1 or 2, and with *--pair* the other's address.

# EXAMPLE

```
verbtrace-vm --device qedr-iwarp -- verbtrace record -- rdmatest qedr-iwarp-inline
verbtrace-vm --device qedr-iwarp --debuginfo -- verbtrace explain
```

# SEE ALSO

*verbtrace*(1), *rdmatest*(1)
