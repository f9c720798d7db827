verbtrace(1)

# NAME

verbtrace - record RDMA verbs, and name the kernel check that refused one

# SYNOPSIS

*verbtrace trace* [_OPTION_]... (*--* _CMD_... | *-p* _PID_[,_PID_]... | *-a*)++
*verbtrace record* [_OPTION_]... (*--* _CMD_... | *-p* _PID_[,_PID_]... | *-a*)++
*verbtrace report* [_OPTION_]... [_FILE_]...++
*verbtrace explain* [_OPTION_]... [_SCENARIO_ | _FILE_... | *-p* _PID_ | *--* _CMD_...]++
*verbtrace extract* [_OPTION_]... [_FILE_]++
*verbtrace replay* [_OPTION_]... [_NAME_ | _SCENARIO_ | _FILE_]++
*verbtrace diff* [*--json*] _GOOD_ _BAD_++
*verbtrace inject* [_OPTION_]... *-e* _RULE_... *--* _CMD_...++
*verbtrace sweep* [_OPTION_]... *--* _CMD_...++
*verbtrace doctor* [*--json*]

# DESCRIPTION

When an RDMA verb fails, Linux gives only an errno. *verbtrace* records every
verb with eBPF, finds the kernel function and the check that refused one, turns
the failure into a scenario that replays elsewhere, and injects failures.

_FILE_ is a recording, _verbtrace.data_ by default. A _SCENARIO_ is a text file,
see *verbtrace-scenario*(5), and _NAME_ is a built-in one. Either file may be
gzipped or a pipe, and *-* means standard input. A recording that is read in that
way may be up to 1 GiB. Every command takes
*--help* and *--version*. *--json* always means one JSON object a line.

# TRACE

Prints a line on standard output for each call as it returns, with the time, the
process, the device, the arguments, the result, the duration and the origin of
a failure. A call that blocks is printed as unfinished. It needs root, and takes
the *FILTERS* and *record*'s options. If the reader closes the pipe, _CMD_ runs on.

*-o*, *--output* _FILE_
	Also save a recording, with every call whatever the filters hide. Without
	it, nothing is saved.

*--json*
	Print JSON Lines. _CMD_'s standard output goes to standard error.

*--metrics* _FILE_
	Print no calls, and keep counters of calls, failures, error events and
	losses in _FILE_, for the textfile collector of node_exporter.

# FILTERS

*trace* and *report* show what passes all of these, and every loss.

*-e*, *--verb* _VERB_[,_VERB_]...
	Only these verbs. Completions count as *poll_cq*, CM events as
	*rdma_get_cm_event* and asynchronous events as *get_async_event*.

*--failed*
	Only real failures, error completions and events, and findings.

*-d*, *--device* _DEVICE_[,_DEVICE_]...
	Only these devices.

*--slower* _TIME_
	Only calls that took at least _TIME_, such as *10ms*.

*--cgroup* _PATH_
	Only processes in this cgroup or below it.

# RECORD

Records _CMD_ with its threads and descendants. It needs root. Its messages go
to standard error, and an existing _FILE_ is kept as _FILE_.old. It refuses to
start if another verbtrace is writing _FILE_.

*-p*, *--pid* _PID_[,_PID_]...
	Record running processes, the descendants that they have and those that
	they start, until all that were named have exited, or Ctrl-C.

*-a*, *--all*
	Record every process, until Ctrl-C.

*-o*, *--output* _FILE_
	Write _FILE_. *%h* in it stands for the host's name and *%p* for the
	recorder's process id.

*-u*, *--user* _USER_
	Run _CMD_ as _USER_, with that user's groups and limits. Root would hide a
	missing capability or a low memlock limit.

*--origin* *live*|*replay*|*off*
	How to find the function that refused a call: with probes during the run,
	by replaying each distinct failure afterwards, or not at all. The default
	is *live* on kernels with multi-kprobes. On others it is *replay*, or *off*
	under *-p* and *-a*. Live probes garble the RDMA frames of the kernel's own
	backtraces, so choose another mode to report a warning or an oops.

*--library*
	Also record what libibverbs, its providers and librdmacm refuse themselves.
	On hardware, the control verbs that a provider refuses are always recorded.

*--data-path*
	Also probe the provider's post and poll functions, which slows them.

*--kernel-users*
	Also record the verbs and CM steps of the kernel's own RDMA users, such as
	NVMe-oF, NFS, SRP and iSER. *explain* records them for a command by itself;
	there the option also explains the failures that the command did not cause.
	A fault rule acts on one only if it names its module with *consumer=*_NAME_.

*--no-driver-hooks*
	Take no completions from the kernel side of rxe and siw, as on hardware.

*--mark* _REGEX_
	Start a section at each line of _CMD_'s stdout or stderr that matches. It is
	named by the first group, or else by the match.

*--flight* _SIZE_
	Keep the file under _SIZE_: it holds the history of live objects and the
	calls around each failure.

*--hooks* *auto*|*fentry*|*kprobes*
	How to hook the kernel. *auto* uses fentry, which costs less, unless it does
	not load or the kernel is preemptible and would skip it.

# REPORT

Prints recordings, and merges several. It needs no root and no RDMA. It takes
the *FILTERS*, and:

*--summary*
	Only the counts and latencies of each verb.

*--leaks*
	Only the objects that were never destroyed, by the call site that made them.

*--json*, *--markdown*, *--perfetto*
	JSON Lines, a bug report, or a timeline that Perfetto opens.

*--call* _SEQ_
	With *--markdown*, report on this failure and not on the first.

*--mask*
	With *--markdown*, replace addresses and host names by stand-ins.

# EXPLAIN

Replays the first failure under probes, and prints the check that refused it,
the values that it compared, the cause and a fix. A fix is marked as verified
only if the call succeeded with it. Without root or the device, it says what the
recording alone shows. _CMD_ is run again if a replay does not fail as it did.

*--call* _SEQ_, *--all*
	Explain that call, or each distinct failure.

*-p*, *--pid* _PID_
	Watch a running process for four seconds without disturbing it, and say
	what it is waiting for. Recordings are searched for hangs too, and for
	kernel warnings.

*--path*
	Also show the kernel functions that the call entered, with their results and
	times. With *--call*, it may be a call that succeeded. If two recordings hold
	such paths, *diff* shows where in the kernel they part.

*--debug-dir* _DIR_
	Look here first for debug info and source.

*-o*, *--output* _OUT_
	Save the recording with the answers added. The input is never altered.

*--json*, *--user* _USER_, *--allow-faults*, *--may-crash*
	As for the other commands.

# EXTRACT

Writes the first failure, and the calls that it depends on, as a scenario.

*--call* _SEQ_, *--all*
	Extract that call, or every call.

*--minimize*
	Replay it to drop each call and attribute that does not matter. This needs
	the device, and takes *--device* and *--allow-remote* as *replay* does.

*--c*
	Write a stand-alone C program, which exits with 1 if the failure recurs.

*-o*, *--output* _OUT_
	Write _OUT_, not standard output.

# REPLAY

Issues the calls again, and compares each outcome with the written one.

*--bisect*
	Exit as *git bisect run* expects. This needs no root, BPF or BTF.

*--call* _SEQ_
	Only that call of a recording, and what it depends on.

*--repeat* _N_
	Run it _N_ times.

*-d*, *--device* _DEV_
	Use this device, whatever its driver. Otherwise a recording is replayed only
	on the driver that it was made on.

*--allow-faults*
	Inject the faults of a scenario that is not built in.

*--may-crash*
	As for *inject*.

*--allow-remote*
	Let it connect and send to other hosts, not only to a local stand-in.

*--no-origin*
	Do not look for the function that refused a call.

*-o*, *--output* _FILE_
	Also record the run.

# DIFF

Lists the failures that only one of two recordings has, the arguments and calls
that led to them, and how the hosts differ. It aligns the runs by the sections of
*--mark*, and leaves out values that the program draws at random.

# INJECT

Records _CMD_ while making chosen calls fail. It takes *record*'s options.

*-e*, *--rule* _RULE_
	A verb, an action and selectors, such as *alloc_mw:error=EPERM*,
	*modify_qp:error=ENETUNREACH:if=qp_state==RTR:when=2+*,
	*reg_mr:error=ENOMEM:prob=0.1:seed=7*, *create_cq:delay=50ms* or
	*query_qp:set=cap.max_inline_data=0*. It may be given many times.

*--backend* *auto*|*module*|*lsm*
	Fail the driver's operation with _verbtrace.ko_, or the system call with a
	BPF security module.

*--may-crash*
	Allow rules such as *create_qp:alloc=3* and *create_qp:firmware=1* outside a
	guest of *verbtrace-vm*(1). They fail an allocation or an mlx5 firmware
	command inside the verb, which can crash a faulty driver.

# SWEEP

Runs _CMD_ once to list its fault points, then fails each in turn. It reports
crashes, hangs, ignored errors, objects left in the kernel and kernel warnings,
each with the *inject* command that repeats it. It takes *--json*, *--backend*
and *--user*, and:

*--inside*
	Fail each kernel allocation and mlx5 firmware command inside each call, and
	report the kernel's warnings, crashes, hangs, wrong errnos and leaked memory.
	Outside a guest it needs *--may-crash*.

*-o*, *--output* _FILE_
	Where *--inside* writes each trial before it runs, and then its outcome. The
	default is _verbtrace.sweep_.

*--in* _NAME_
	Keep *--inside* to the kernel module or function _NAME_, and what it calls.

*--from* _N_
	Start *--inside* at trial _N_, as after a crash.

*--error* _ERRNO_
	Inject this errno, not ENOMEM.

*--timeout* _TIME_
	Count a trial as a hang after this long. The default is five times the
	first run, and at least 10s.

*--depth* _N_
	Fail each of the first _N_ calls from a call site.

*--all-verbs*
	Also fail destructions and the libraries' own calls.

*-v*, *--verbose*
	Show _CMD_'s output in every trial.

# DOCTOR

Says what works on this host, and how to get the rest.

# EXIT STATUS

*125* always means that verbtrace itself failed or was used wrongly. Otherwise:

*trace*, *record*, *inject*
	That of _CMD_: 128+N for signal N, and 126 or 127 if it cannot start.

*replay*
	0 if every outcome is the written one, else 1. With *--bisect*: 1 if the
	failure recurs or the kernel oopses, 0 if the call succeeds, else 125.

*diff*, *sweep*
	1 if they find something, else 0.

*doctor*
	0 if this user can record here, else 1.

# ENVIRONMENT

*NO_COLOR*
	Print no colour.

*DEBUGINFOD_URLS*
	Servers to ask for debug info. None is asked without it.

*VERBTRACE_MODULE*
	The path of _verbtrace.ko_, if *modprobe*(8) does not find it.

*VERBTRACE_DEBUG*
	Print the messages of libbpf and the verifier.

# EXAMPLES

```
sudo verbtrace record -u "$USER" -- ./app
sudo verbtrace explain -o answered.data
verbtrace report --markdown --mask answered.data
mpirun verbtrace record -o job.%h.%p.data -- ./app
```

# SEE ALSO

*rdmatest*(1), *verbtrace-vm*(1), *verbtrace-scenario*(5), *rdma*(8), and the
manual in _share/doc/verbtrace/docs_, which starts with _tutorial.md_.
