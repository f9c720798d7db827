# `make module [KDIR=...]` leaves build/module/RELEASE/verbtrace.ko, where `verbtrace inject` looks.

KDIR ?= /lib/modules/$(shell uname -r)/build
MODULE_RELEASE = $(shell cut -d'"' -f2 '$(KDIR)/include/generated/utsrelease.h' 2>/dev/null)
MODULE_DIR ?= $(BUILD)/module/$(MODULE_RELEASE)
MODULE_SOURCES := Kbuild include/inject_module.h $(wildcard kernel/*.[ch])

.PHONY: module module-install

# Kbuild writes beside the sources, so each kernel gets its own copy of them. It also picks the
# compiler that built the kernel, which the variables of this make must not override.
module:
	@test -n '$(MODULE_RELEASE)' || \
		{ echo "no kernel headers in $(KDIR): unpack or install them, and set KDIR" >&2; exit 1; }
	@mkdir -p '$(MODULE_DIR)' && cp -p --parents $(MODULE_SOURCES) '$(MODULE_DIR)'
	@env -u MAKEFLAGS -u CFLAGS -u CC make $(if $(V),V=1,-s) -C '$(KDIR)' \
		M="$$(realpath '$(MODULE_DIR)')" modules
	@printf '  %-7s %s\n' MODULE '$(MODULE_DIR)/verbtrace.ko'

module-install: module
	install -D -m 644 '$(MODULE_DIR)/verbtrace.ko' \
		'$(DESTDIR)/lib/modules/$(MODULE_RELEASE)/extra/verbtrace.ko'
	$(if $(DESTDIR),,depmod '$(MODULE_RELEASE)')
