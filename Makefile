# Builds verbtrace, rdmatest and verbtrace-vm into build/. The other targets are in mk/.

VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool) bpftool)
PKG_CONFIG ?= pkg-config

LIBRARIES := $(shell scripts/packages libraries)
# `make test` and CI pass WERROR=-Werror.
WARNINGS := -Wall -Wextra $(WERROR) -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	    -Wno-format-nonliteral -Wno-missing-field-initializers
LIBRARY_CFLAGS = $(eval LIBRARY_CFLAGS := $(patsubst -I%,-isystem %,\
	$(shell $(PKG_CONFIG) --cflags $(LIBRARIES))))$(LIBRARY_CFLAGS)
# The compiler warns of a function that this GLib lacks.
OLDEST_GLIB := -DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68
ALL_CPPFLAGS = -D_GNU_SOURCE -DVERSION='"$(VERSION)"' -Iuser -Iinclude -isystem $(BUILD)/bpf \
	       $(OLDEST_GLIB) $(LIBRARY_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 $(WARNINGS) $(CFLAGS)
ALL_LDLIBS = -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -pthread -lm $(LDLIBS)

BPF_ARCH := $(shell uname -m | sed 's/x86_64/x86/; s/aarch64/arm64/; s/ppc64le/powerpc/')
TARGET_INCLUDES = /usr/include/$(shell $(CC) -print-multiarch 2>/dev/null || echo "$$(uname -m)-linux-gnu")
BPF_CFLAGS = -target bpf -mcpu=v3 -O2 -g -Wall -Wextra $(WERROR) -Wno-unused-parameter \
	     -D__TARGET_ARCH_$(BPF_ARCH) -Iinclude -idirafter $(TARGET_INCLUDES)

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
MAINS := user/cli/main.c user/cli/rdmatest.c
LIBRARY_SOURCES := $(filter-out $(MAINS) user/vm/%,$(wildcard user/*/*.c user/*/*/*.c))
SKELETONS := $(patsubst bpf/%.bpf.c,$(BUILD)/bpf/%.skel.h,$(wildcard bpf/*.bpf.c))
ARCHIVE := $(BUILD)/libverbtrace.a
PROGRAMS := $(BUILD)/verbtrace $(BUILD)/rdmatest $(BUILD)/verbtrace-vm

# `make V=1` shows whole commands.
say = $(if $(V),,@printf '  %-7s %s\n' '$(1)' '$@';) mkdir -p $(@D);

# For targets that install packages and then build. It uses every core unless -j or JOBS is given.
JOBS ?= $(shell nproc)
PARALLEL_MAKE = $(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
MAKEFLAGS += --no-print-directory

.PHONY: all clean skeletons FORCE
.DELETE_ON_ERROR:
.SECONDARY: $(SKELETONS:.skel.h=.bpf.o)

all: $(PROGRAMS)
skeletons: $(SKELETONS)

packages-%: FORCE
	@scripts/packages install build $* $(if $(filter test,$*),vm arm64)

$(BUILD)/dependencies-found:
	@CC='$(CC)' CLANG='$(CLANG)' BPFTOOL='$(BPFTOOL)' PKG_CONFIG='$(PKG_CONFIG)' \
		scripts/packages check
	@mkdir -p $(@D) && touch $@

$(BUILD)/verbtrace: $(call objects,user/cli/main.c $(wildcard user/cli/cmd_*.c)) $(ARCHIVE)
$(BUILD)/rdmatest: $(call objects,user/cli/rdmatest.c) $(ARCHIVE)
$(BUILD)/verbtrace-vm: $(call objects,$(wildcard user/vm/*.c user/vm/mlx5/*.c)) $(ARCHIVE)
$(PROGRAMS):
	$(call say,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

$(ARCHIVE): $(call objects,$(LIBRARY_SOURCES))
	$(call say,AR) rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(BUILD)/dependencies-found $(SKELETONS)
	$(call say,CC) $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

# `gen object` drops the DWARF and keeps the BTF, so the embedded object stays small.
$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | $(BUILD)/dependencies-found
	$(call say,BPF) $(CLANG) $(BPF_CFLAGS) -MD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.dwarf $< && \
		$(BPFTOOL) gen object $@ $@.dwarf

$(BUILD)/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(call say,SKEL) $(BPFTOOL) gen skeleton $< name $*_bpf > $@

clean:
	rm -rf $(BUILD)

include $(wildcard mk/*.mk)
-include $(wildcard $(BUILD)/bpf/*.d $(BUILD)/user/*/*.d $(BUILD)/user/*/*/*.d $(BUILD)/tests/*/*.d)
