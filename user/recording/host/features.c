/* Probes what this host lets verbtrace do, and says how to get what it lacks. */
#include "recording/host/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "locate/binary/types.h"
#include "recording/host/bpf_compat.h"
#include "recording/host/host_parts.h"
#include "util/error.h"
#include "util/json.h"
#include "util/kernel_log.h"
#include "util/sysfs.h"

/* Every kernel with BPF has this function for its self-tests, and nothing else calls it. */
#define IDLE_FUNCTION "bpf_fentry_test1"
#define IDLE_LSM_HOOK "bpf_lsm_sb_pivotroot"
#define AMPLE_MEMLOCK (64u << 20)

/* run() returns NULL if the feature is there, or else the remedy. It sets what it saw. */
struct probe {
	const char *name;
	const char *purpose;
	const char *(*run)(GString *seen);
	enum feature needs; /* FEATURE_COUNT for none */
	bool required;
	const char *path, *remedy; /* in place of run(): it is there if this file is */
};

static bool exists(GString *seen, const char *path)
{
	bool found = !access(path, F_OK);

	g_string_printf(seen, found ? "%s is there" : "%s is missing", path);
	return found;
}

static bool file_is(const char *path, const char *value)
{
	g_autofree char *text = sysfs__read("%s", path);

	return !g_strcmp0(text, value);
}

static bool has_capability(unsigned capability)
{
	g_autofree char *status = sysfs__read("/proc/self/status");
	const char *line = status ? strstr(status, "\nCapEff:") : NULL;

	return line && g_ascii_strtoull(line + strlen("\nCapEff:"), NULL, 16) >> capability & 1;
}

static bool in_user_namespace(void)
{
	g_autofree char *map = sysfs__read("/proc/self/uid_map");

	return map && !g_str_has_suffix(map, " 4294967295");
}

static const char *probe_privileges(GString *seen)
{
	if (!has_capability(CAP_SYS_ADMIN) &&
	    !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON))) {
		g_string_printf(seen, "user %u lacks CAP_SYS_ADMIN, or CAP_BPF with CAP_PERFMON",
				geteuid());
		return "run as root, with sudo; a container needs --privileged";
	}
	if (in_user_namespace()) {
		g_string_assign(seen, "capabilities inside a user namespace do not count for BPF");
		return "run as root outside the container, with 'record -p PID' or 'record -a'";
	}
	g_string_printf(seen, "user %u may load tracing programs", geteuid());
	return NULL;
}

static const char *probe_lockdown(GString *seen)
{
	g_autofree char *mode = host__lockdown();

	g_string_printf(seen, "lockdown is %s", mode ? mode : "not reported");
	return g_strcmp0(mode, "confidentiality") ?
		       NULL :
		       "boot with lockdown=integrity or without lockdown";
}

static const char *probe_bpf(GString *seen)
{
	struct rlimit memlock = bpf_compat__lift_memlock();
	int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, (uint32_t)getpagesize(), NULL);

	setrlimit(RLIMIT_MEMLOCK, &memlock);
	if (fd >= 0) {
		close(fd);
		g_string_assign(seen, "a BPF ring buffer can be made");
		return NULL;
	}
	g_string_printf(seen, "cannot make a BPF ring buffer: %s", strerror(-fd));
	if (fd == -EPERM || fd == -EACCES)
		return "allow bpf() in the seccomp, SELinux or AppArmor policy that confines verbtrace";
	return "use a kernel with CONFIG_BPF_SYSCALL=y and ring buffers (5.8 or a backport)";
}

static const char *probe_kprobes(GString *seen)
{
	if (file_is("/sys/kernel/debug/kprobes/enabled", "0")) {
		g_string_assign(seen, "kprobes are switched off");
		return "write 1 to /sys/kernel/debug/kprobes/enabled";
	}
	return exists(seen, "/sys/bus/event_source/devices/kprobe") ?
		       NULL :
		       "use a kernel with CONFIG_KPROBES=y and CONFIG_KPROBE_EVENTS=y";
}

static const char *probe_module_btf(GString *seen)
{
	if (access("/sys/module/ib_uverbs/initstate", F_OK)) {
		g_string_assign(seen, "ib_uverbs is built into the kernel");
		return NULL;
	}
	return exists(seen, "/sys/kernel/btf/ib_uverbs") ?
		       NULL :
		       "use a kernel with CONFIG_DEBUG_INFO_BTF_MODULES=y";
}

/* Loads a program that does nothing, attaches it to an idle function and removes it again. */
static bool attaches(GString *seen, enum bpf_prog_type type, enum bpf_attach_type how, int btf_id)
{
	static const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						   { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, load, .expected_attach_type = how, .attach_btf_id = btf_id);
	LIBBPF_OPTS(bpf_link_create_opts, multi, .kprobe_multi.cnt = 1);
	const char *function = IDLE_FUNCTION;
	struct rlimit memlock = bpf_compat__lift_memlock();
	int program = btf_id < 0 ? btf_id :
				   bpf_prog_load(type, NULL, "Dual BSD/GPL", nothing,
						 G_N_ELEMENTS(nothing), &load);
	int link = program;

	setrlimit(RLIMIT_MEMLOCK, &memlock);
	multi.kprobe_multi.syms = &function;
	if (program >= 0) {
		link = type == BPF_PROG_TYPE_KPROBE ? bpf_link_create(program, 0, how, &multi) :
						      bpf_raw_tracepoint_open(NULL, program);
		close(program);
	}
	if (link < 0) {
		g_string_printf(seen, "a trial program was refused: %s", strerror(-link));
		return false;
	}
	close(link);
	g_string_assign(seen, "a trial program attached");
	return true;
}

static int function_id(const char *name)
{
	const struct btf *btf = kernel__btf("vmlinux");

	return btf ? btf__find_by_name_kind(btf, name, BTF_KIND_FUNC) : -ENOENT;
}

static const char *probe_fentry(GString *seen)
{
	return attaches(seen, BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, function_id(IDLE_FUNCTION)) ?
		       NULL :
		       "use a kernel with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y; until then kprobes serve, at a higher cost";
}

static const char *probe_multi_kprobes(GString *seen)
{
	g_string_assign(seen, "BPF has no bpf_get_func_ip()");
	return !bpf_compat__lacks()->func_ip &&
			       attaches(seen, BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_MULTI, 0) ?
		       NULL :
		       "use a kernel with CONFIG_FPROBE=y; until then origins are found by replay";
}

static const char *probe_function_tracer(GString *seen)
{
	if (!exists(seen, "/proc/sys/kernel/ftrace_enabled") ||
	    !exists(seen, "/sys/kernel/tracing"))
		return "use a kernel with CONFIG_FUNCTION_TRACER=y and CONFIG_DYNAMIC_FTRACE=y";
	if (!file_is("/proc/sys/kernel/ftrace_enabled", "0"))
		return NULL;
	g_string_assign(seen, "kernel.ftrace_enabled is 0");
	return "run 'sysctl kernel.ftrace_enabled=1'";
}

static const char *probe_kernel_symbols(GString *seen)
{
	g_autofree char *text = sysfs__read("/proc/kallsyms");
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

	if (!exists(seen, "/proc/kallsyms"))
		return "use a kernel with CONFIG_KALLSYMS=y";
	for (char **line = lines; *line; line++)
		if (g_ascii_strtoull(*line, NULL, 16))
			return NULL;
	g_string_assign(seen, "/proc/kallsyms hides its addresses");
	return "run 'sysctl kernel.kptr_restrict=1', and keep CAP_SYSLOG";
}

static const char *probe_kernel_log(GString *seen)
{
	struct kernel_log *log = NULL;
	int err = kernel_log__open(&log);

	kernel_log__close(log);
	g_string_assign(seen, err ? error__text() : "/dev/kmsg can be read");
	return err ? "run as root, or run 'sysctl kernel.dmesg_restrict=0'" : NULL;
}

/* Until each console kept its own place in the log, only what was printed got to the tracepoint. */
static const char *probe_log_lines(GString *seen)
{
	g_autofree char *levels = sysfs__read("/proc/sys/kernel/printk");
	long level = levels ? strtol(levels, NULL, 10) : 0;
	const char *name;
	/* By name, virtio's struct console could not be told from printk's. */
	struct type console =
		type__parameter(type__of_function("vmlinux", "register_console"), 0, &name);

	if (type__of_member(type__target(console), "seq").id) {
		g_string_assign(seen, "the kernel shows BPF every line");
		return NULL;
	}
	g_string_printf(seen, "the kernel shows BPF only lines for the console, whose level is %ld",
			level);
	return level > LOG_INFO ? NULL : "run 'dmesg -n info'";
}

static const char *probe_memlock(GString *seen)
{
	bool exempt = has_capability(CAP_IPC_LOCK) && !in_user_namespace();
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY)
		g_string_assign(seen, "RLIMIT_MEMLOCK is unlimited");
	else
		g_string_printf(seen, "RLIMIT_MEMLOCK is %ju KiB%s",
				(uintmax_t)limit.rlim_cur >> 10,
				exempt ? ", which binds only users without CAP_IPC_LOCK" : "");
	return exempt || limit.rlim_cur >= AMPLE_MEMLOCK ?
		       NULL :
		       "raise memlock in /etc/security/limits.conf, LimitMEMLOCK= in the service, or --ulimit memlock= of the container";
}

static const char *probe_modules(GString *seen)
{
	g_autofree char *lockdown = host__lockdown();

	if (!access("/sys/module/verbtrace", F_OK)) {
		g_string_assign(seen, "verbtrace.ko is loaded");
		return NULL;
	}
	if (!file_is("/proc/sys/kernel/modules_disabled", "0") || !has_capability(CAP_SYS_MODULE)) {
		g_string_assign(seen, "loading modules is disabled, or needs CAP_SYS_MODULE");
		return "load verbtrace.ko at boot, or inject through the BPF LSM";
	}
	if (file_is("/sys/module/module/parameters/sig_enforce", "Y") ||
	    (lockdown && strcmp(lockdown, "none") != 0)) {
		g_string_assign(seen, "the kernel takes only signed modules");
		return "sign verbtrace.ko with an enrolled key, or inject through the BPF LSM";
	}
	g_string_assign(
		seen,
		"the kernel takes unsigned modules; 'make module' or DKMS builds verbtrace.ko");
	return NULL;
}

static const char *probe_bpf_lsm(GString *seen)
{
	g_autofree char *active = sysfs__read("/sys/kernel/security/lsm");
	g_auto(GStrv) names = g_strsplit(active ? active : "", ",", -1);

	if (!exists(seen, "/sys/kernel/security/lsm"))
		return "run 'mount -t securityfs securityfs /sys/kernel/security'";
	g_string_printf(seen, "the active security modules are %s", active ? active : "unknown");
	if (!g_strv_contains((const char *const *)names, "bpf"))
		return "add bpf to lsm= on the command line of a kernel with CONFIG_BPF_LSM=y";
	return attaches(seen, BPF_PROG_TYPE_LSM, BPF_LSM_MAC, function_id(IDLE_LSM_HOOK)) ?
		       NULL :
		       "use a kernel with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y";
}

#ifdef __x86_64__
#define URETPROBE_CALL 335

static volatile sig_atomic_t sigills;

static void count_sigill(int signal G_GNUC_UNUSED)
{
	sigills++;
}

/* Since Linux 6.11 a uretprobe makes this system call. From anywhere else it raises SIGILL. */
static bool filter_stops_uretprobes(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, URETPROBE_CALL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sigaction action = { .sa_handler = count_sigill };

	sigaction(SIGILL, &action, NULL);
	sigprocmask(SIG_SETMASK, &action.sa_mask, NULL);
	syscall(URETPROBE_CALL);
	if (!sigills || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ G_N_ELEMENTS(code), code }))
		return false;
	syscall(URETPROBE_CALL);
	return sigills == 1;
}
#else
static bool filter_stops_uretprobes(void)
{
	return false;
}
#endif

static const char *probe_safe_uretprobes(GString *seen)
{
	pid_t child = fork();
	int status = 0;

	if (!child)
		_exit(filter_stops_uretprobes());
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	g_string_assign(seen, status == W_EXITCODE(true, 0) ?
				      "a uretprobe can kill a process that has a seccomp filter" :
				      "seccomp filters do not stop uretprobes");
	return status == W_EXITCODE(true, 0) ? "use Linux 6.12.14, or 6.14 or later" : NULL;
}

#define NOTHING FEATURE_COUNT

static const struct probe probes[FEATURE_COUNT] = {
	[FEATURE_PRIVILEGES] = { "privileges", "recording", probe_privileges, NOTHING, true },
	[FEATURE_LOCKDOWN] = { "lockdown", "recording", probe_lockdown, NOTHING, true },
	[FEATURE_BPF] = { "bpf", "recording", probe_bpf, FEATURE_PRIVILEGES, true },
	[FEATURE_BTF] = { "btf", "recording", NULL, NOTHING, true, "/sys/kernel/btf/vmlinux",
			  "use a kernel with CONFIG_DEBUG_INFO_BTF=y" },
	[FEATURE_UVERBS] = { "uverbs", "programs that use libibverbs", NULL, NOTHING, false,
			     "/sys/class/infiniband_verbs", "run 'modprobe ib_uverbs'" },
	[FEATURE_KPROBES] = { "kprobes", "origins, exact checks, and recording without fentry",
			      probe_kprobes, NOTHING },
	[FEATURE_MODULE_BTF] = { "module_btf",
				 "fentry, names in checks without debug info, and rxe's queues",
				 probe_module_btf, FEATURE_UVERBS },
	[FEATURE_FENTRY] = { "fentry", "recording at the lowest cost", probe_fentry, FEATURE_BPF },
	[FEATURE_MULTI_KPROBES] = { "multi_kprobes", "a quick --origin=live", probe_multi_kprobes,
				    FEATURE_BPF },
	[FEATURE_FUNCTION_TRACER] = { "function_tracer", "--origin=replay", probe_function_tracer,
				      NOTHING },
	[FEATURE_UPROBES] = { "uprobes", "--data-path, and refusals inside libraries", NULL,
			      NOTHING, false, "/sys/bus/event_source/devices/uprobe",
			      "use a kernel with CONFIG_UPROBE_EVENTS=y" },
	[FEATURE_SAFE_URETPROBES] = { "safe_uretprobes", "a provider's refusals without --library",
				      probe_safe_uretprobes, FEATURE_UPROBES },
	[FEATURE_KERNEL_SYMBOLS] = { "kernel_symbols", "origins and exact checks",
				     probe_kernel_symbols, FEATURE_PRIVILEGES },
	[FEATURE_KERNEL_LOG] = { "kernel_log",
				 "kernel warnings in recordings, sweeps and bisections",
				 probe_kernel_log, NOTHING },
	[FEATURE_LOG_LINES] = { "log_lines", "the kernel's log lines beside a failure",
				probe_log_lines, FEATURE_BTF },
	[FEATURE_DEVICES] = { "devices", "running and replaying verbs", feature__probe_devices,
			      NOTHING },
	[FEATURE_LIBIBVERBS] = { "libibverbs", "programs that use libibverbs",
				 feature__probe_libibverbs, NOTHING },
	[FEATURE_RDMA_CM] = { "rdma_cm", "programs that use librdmacm", feature__probe_rdma_cm,
			      NOTHING },
	[FEATURE_MEMLOCK] = { "memlock", "registering memory", probe_memlock, NOTHING },
	[FEATURE_MODULES] = { "inject_module", "injecting faults at the driver", probe_modules,
			      FEATURE_PRIVILEGES },
	[FEATURE_BPF_LSM] = { "inject_lsm", "injecting faults without the module, and into the CM",
			      probe_bpf_lsm, FEATURE_BPF },
};

const struct feature_status *feature__status(enum feature feature)
{
	static struct feature_status known[FEATURE_COUNT];
	const struct probe *probe = &probes[feature];
	struct feature_status *status = &known[feature];
	g_autoptr(GString) seen = NULL;

	if (status->name)
		return status;
	seen = g_string_new(NULL);
	*status = (struct feature_status){ .name = probe->name,
					   .purpose = probe->purpose,
					   .required = probe->required };
	if (probe->needs != NOTHING && !feature__present(probe->needs)) {
		status->state = FEATURE_UNTESTED;
		status->remedy = known[probe->needs].remedy;
		g_string_printf(seen, "not tried without %s", probes[probe->needs].name);
	} else {
		if (probe->run)
			status->remedy = probe->run(seen);
		else if (!exists(seen, probe->path))
			status->remedy = probe->remedy;
		status->state = status->remedy ? FEATURE_ABSENT : FEATURE_PRESENT;
	}
	status->detail = g_intern_string(seen->str);
	return status;
}

bool feature__present(enum feature feature)
{
	return feature__status(feature)->state == FEATURE_PRESENT;
}

int feature__require(enum feature feature)
{
	const struct feature_status *status = feature__status(feature);

	if (status->state == FEATURE_PRESENT)
		return 0;
	if (status->state == FEATURE_UNTESTED)
		return feature__require(probes[feature].needs);
	return fail(feature == FEATURE_PRIVILEGES ? -EPERM : -EOPNOTSUPP,
		    "%s (%s; see 'verbtrace doctor')", status->detail, status->remedy);
}

int features__blame(int err)
{
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		if (probes[feature].required && feature__require(feature))
			return fail_context(err, "cannot record");
	if (!feature__present(FEATURE_KPROBES) && !feature__present(FEATURE_MODULE_BTF) &&
	    feature__require(FEATURE_KPROBES))
		return fail_context(err, "cannot record");
	return err;
}
