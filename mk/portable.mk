# `make portable` links the ordinary objects and Debian 12's static libraries against glibc 2.28.
# packaging/portable/ supplies what that lacks, and the link fails if something else is needed.

PORTABLE := $(BUILD)/portable
SYSROOT ?= $(BUILD)/glibc-2.28/x86_64-conda-linux-gnu/sysroot
LINKED_IN := glib-2.0 pcre2-8 jansson bpf dw elf capstone zstd z lzma bz2
# The packages whose licences go with them. Debian has no static libmnl, so it is carried.
LINKED_PACKAGES := libglib2.0-dev libpcre2-dev libjansson-dev libbpf-dev libdw-dev libelf-dev \
	libcapstone-dev libzstd-dev zlib1g-dev liblzma-dev libbz2-dev libmnl-dev
PORTABLE_OBJECTS := $(patsubst packaging/portable/%.c,$(BUILD)/compat/%.o,$(wildcard packaging/portable/*.c))
PORTABLE_PROGRAMS := $(PORTABLE)/bin/verbtrace $(PORTABLE)/bin/rdmatest
host_library = $(shell $(CC) -print-file-name=lib$(1))

.PHONY: portable

portable: packages-portable
	+@$(PARALLEL_MAKE) $(PORTABLE_PROGRAMS)
	@install -D -m 644 -t $(PORTABLE)/lib $(call host_library,mnl.so.0)
	@install -D -m 644 -t $(PORTABLE)/share/verbtrace/scenarios scenarios/*
	@install -D -m 644 -t $(PORTABLE)/share/licenses/verbtrace LICENSE LICENSES/*
	@install -D -m 644 -t $(PORTABLE)/share/licenses/common /usr/share/common-licenses/*GPL-[23]*
	@for package in $(LINKED_PACKAGES); do \
		install -m 644 /usr/share/doc/$$package/copyright $(PORTABLE)/share/licenses/$$package || exit; \
	done

$(BUILD)/glibc-%/x86_64-conda-linux-gnu/sysroot:
	@command -v micromamba >/dev/null || \
		{ echo 'install micromamba, or set SYSROOT to a root with glibc $* and its -devel files' >&2; exit 1; }
	micromamba create -q -y -p $(abspath $(BUILD))/glibc-$* --override-channels -c conda-forge sysroot_linux-64=$*

$(BUILD)/compat/errno_names.inc:
	$(call say,GEN) $(CC) -E -dM -include errno.h - </dev/null | \
		sed -n 's/^#define \(E[A-Z0-9]*\) [0-9]*$$/[\1] = "\1",/p' >$@

# Hidden, so that the host's libraries keep calling the host's functions.
$(PORTABLE_OBJECTS): $(BUILD)/compat/%.o: packaging/portable/%.c $(BUILD)/compat/errno_names.inc
	$(call say,CC) $(CC) $(ALL_CPPFLAGS) -I$(@D) $(ALL_CFLAGS) -fvisibility=hidden -c -o $@ $<

$(PORTABLE)/bin/verbtrace: $(call objects,user/cli/main.c $(wildcard user/cli/cmd_*.c))
$(PORTABLE)/bin/rdmatest: $(call objects,user/cli/rdmatest.c)
$(PORTABLE_PROGRAMS): $(PORTABLE_OBJECTS) $(ARCHIVE) | $(SYSROOT)
	$(call say,LINK) $(CC) --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64 -L$(SYSROOT)/usr/lib64 \
		$(LDFLAGS) -o $@ $(filter %.o,$^) $(ARCHIVE) $(foreach name,$(LINKED_IN),$(call host_library,$(name).a)) \
		-Wl,--as-needed $(foreach name,mnl ibverbs rdmacm,$(call host_library,$(name).so)) -pthread -ldl -lm \
		-Wl,--allow-shlib-undefined,--exclude-libs=ALL,-z,now,-rpath,'$$ORIGIN/../lib'
