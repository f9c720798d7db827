# `make arm64` cross-builds the programs into build/arm64, for `verbtrace-vm --arch arm64`. GOALS
# names other targets to build there. It also leaves build/arm64-cc, a compiler for that guest, which
# signs return addresses as newer distributions do.

ARM64_CC := $(abspath $(BUILD))/arm64-cc
ARM64_CFLAGS ?= -O1 -g1

.PHONY: arm64 arm64-test-programs

arm64:
	@command -v aarch64-linux-gnu-gcc >/dev/null || { \
		echo 'cannot find aarch64-linux-gnu-gcc (install the package gcc-aarch64-linux-gnu)' >&2; \
		exit 1; }
	+@root=$$(user/vm/host/fetch-root --arch arm64) && lib=$$root/usr/lib/aarch64-linux-gnu && \
	script=$$(printf '#!/bin/sh\nexec aarch64-linux-gnu-gcc %s "$$@"' \
		"-mbranch-protection=standard --sysroot='$$root' -isystem '$$root/usr/include' -B'$$lib' -Wl,-rpath-link,'$$lib'") && \
	if [ "$$script" != "$$(cat '$(ARM64_CC)' 2>/dev/null)" ]; then \
		rm -rf '$(BUILD)/arm64' && \
		printf '%s\n' "$$script" | install -D -m 755 /dev/stdin '$(ARM64_CC)'; \
	fi && \
	PKG_CONFIG_SYSROOT_DIR=$$root PKG_CONFIG_LIBDIR=$$lib/pkgconfig:$$root/usr/share/pkgconfig \
	$(PARALLEL_MAKE) BUILD=$(BUILD)/arm64 CC='$(ARM64_CC)' AR=aarch64-linux-gnu-ar \
		CFLAGS='$(ARM64_CFLAGS)' CPPFLAGS= LDFLAGS= BPF_ARCH=arm64 \
		TARGET_INCLUDES="$$root/usr/include/aarch64-linux-gnu" all $(GOALS)

arm64-test-programs:
	+@$(MAKE) arm64 GOALS=test-programs
