verbtrace-scenario(5)

# NAME

verbtrace-scenario - RDMA calls and their outcomes, as text

# SYNOPSIS

```
pd1 = alloc_pd
cq1 = create_cq cqe=32
qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_inline_data=513 => EINVAL
```

# DESCRIPTION

A scenario has one step a line, and *#* starts a comment. It is UTF-8, or UTF-16
with a byte order mark. Letter case and the kind of space or line end make no
difference. A call is:

	\[_NAME_ *=*] _VERB_ [_FIELD_*=*_VALUE_]... [*=>* _OUTCOME_]

Verbs and fields are named as in libibverbs and librdmacm, and as *verbtrace
report* prints them. A field that is left out is zero.

A post describes one buffer in *sg_list.addr*, *sg_list.length* and
*sg_list.lkey*. *poll_cq cq=*_CQ_ [*qp=*_QP_], *rdma_get_cm_event id=*_ID_ and
*get_async_event* wait up to 30 s for one completion or event.

# VALUES

*513*, *0x201*, *64K*, *1.5M*, *RC*, *IBV_QPT_RC*, *STATE|PORT*
	Numbers, enums and masks.

*pd1*, *none*
	An object that an earlier line made, or no object.

*qp2.qp_num*, *srq1.srq_num*, *mr1.lkey*, *mr1.rkey*, *mr1.addr*, *mem1+64*
	A number that an object has, or an address in memory.

*gid(ipv4)*, *gid(ipv6)*, *gid(link-local)*, *gid(any)*, *gid(ipv4,roce-v1)*
	The value or the index of a local GID of that kind.

*local*, *local:4420*, *local6:4420*
	The device's own IP address, or in *dlid* its LID.

# OUTCOMES

With none, the call must succeed. Otherwise it is an errno (*EINVAL*), values of
the reply (*cap.max_inline_data=0*), or a completion's status or an event with
any further values (*ADDR_ERROR status=-110*).

# OTHER LINES

*version 1*
	Optional, and first.

*device* _NAME_ [*driver=*_MODULE_] [*transport=*_KIND_] [*context=*_N_]
	Later calls use this device. A device with that driver and transport is
	preferred to one that only has the name. If the host has neither, its first
	device stands in. Each different _N_ opens the device once more.

*needs* _FIELD_*=*_VALUE_...
	End with status 125 unless the host has this *transport*,
	*device_cap_flags*, *capabilities* or *gid*, or has *no_route* to this GID.

_NAME_ *= memory size=*_N_ [*prot=*_PROT_] [*backing=*_KIND_] [*shared=1*] [*from=*_N_]
	Zeroed memory. _PROT_ is *rw-*, *r--*, *-w-* or *---*. _KIND_ is
	*anonymous*, *file*, *hugetlb* or *unmapped*. The bytes before *from* are
	ordinary memory.

*memlock* _BYTES_ | *unlimited*
	The locked-memory limit from here on.

*user* _UID_
	The effective user from here on, with no capabilities. User 0 is whoever
	started the run.

*capabilities* _NAME_|... | *none*
	At most these capabilities from here on.

*fault* _RULE_
	A rule of *verbtrace inject*, for the whole run.

*unreplayable* _TEXT_
	A recorded call that a scenario cannot make.

# SAFETY

A scenario can make RDMA calls and nothing else. It gains no privilege and
touches only its own memory. It connects and sends only within this host unless
*--allow-remote* is given. It can still trigger a kernel bug, or send to the
number of another program's QP: run a doubtful one under *verbtrace-vm*(1).

# LIMITS

64 MiB a file, 1000000 lines of 8192 bytes, 200000 steps, 1500000 values,
100000 named objects, and 1 TiB of memory. Its regions and queues may take half
of the host's RAM, and at most three quarters of what is free.

A scenario is also found behind the *>* marks of a mail, in a code fence, and in
the output of *verbtrace report --markdown*.

# SEE ALSO

*rdmatest*(1), *verbtrace*(1), and _share/doc/verbtrace/docs/scenarios.md_,
which lists the verbs.
