# `make install`, `make uninstall`, `make deb` and `make rpm`.

PREFIX ?= /usr/local
SCDOC ?= scdoc

# The programs look for their data in ../share/verbtrace, so the layout under PREFIX is fixed.
ROOT = $(DESTDIR)$(PREFIX)
DATA = $(wildcard scenarios/*) $(MODULE_SOURCES) $(wildcard user/vm/*.config) \
       $(wildcard user/vm/host/* user/vm/guest/* kernel/models/*)
MAN_PAGES := $(patsubst docs/man/%.scd,$(BUILD)/man/%,$(wildcard docs/man/*.scd))
# The pages keep their paths, so that the links between them work.
MANUAL = README.md $(wildcard docs/*.md docs/internals/*.md)
COMPLETIONS = $(ROOT)/share/bash-completion/completions

.PHONY: man install install-dkms uninstall deb rpm

man: $(MAN_PAGES)

$(BUILD)/man/%: docs/man/%.scd
	$(call say,SCDOC) $(SCDOC) < $< > $@

# A missing scdoc costs the man pages and nothing else.
install: all $(if $(shell command -v $(SCDOC)),man)
	install -D -m 755 -t '$(ROOT)/bin' $(PROGRAMS)
	@for file in $(DATA); do \
		install -D -m "$$(test -x $$file && echo 755 || echo 644)" $$file \
			'$(ROOT)/share/verbtrace/'$$file || exit; \
	done
	@command -v $(SCDOC) >/dev/null || echo 'no man pages: they need scdoc (Debian package scdoc)' >&2
	@for page in $(MAN_PAGES); do \
		test ! -f $$page || \
			install -D -m 644 -t '$(ROOT)/share/man/man'$${page##*.} $$page || exit; \
	done
	@for page in $(MANUAL); do install -D -m 644 $$page '$(ROOT)/share/doc/verbtrace/'$$page || exit; done
	install -D -m 644 scripts/completion.bash '$(COMPLETIONS)/verbtrace'
	ln -sf verbtrace '$(COMPLETIONS)/rdmatest'
	ln -sf verbtrace '$(COMPLETIONS)/verbtrace-vm'

install-dkms: DKMS = $(DESTDIR)/usr/src/verbtrace-$(VERSION)
install-dkms:
	@for file in $(MODULE_SOURCES); do install -D -m 644 $$file '$(DKMS)/'$$file || exit; done
	sed 's/@VERSION@/$(VERSION)/' debian/dkms.conf.in > '$(DKMS)/dkms.conf'
	for hooks in '$(DESTDIR)'/etc/kernel/postinst.d '$(DESTDIR)'/etc/kernel/header_postinst.d; do \
		sed 's/@VERSION@/$(VERSION)/' debian/kernel-hook.in | \
			install -D -m 755 /dev/stdin "$$hooks/verbtrace" || exit; \
	done

uninstall:
	rm -rf '$(ROOT)/share/verbtrace' '$(ROOT)/share/doc/verbtrace'
	rm -f $(foreach name,$(notdir $(PROGRAMS)),'$(ROOT)/bin/$(name)' '$(COMPLETIONS)/$(name)') \
		$(foreach page,$(notdir $(MAN_PAGES)),'$(ROOT)/share/man/man$(subst .,,$(suffix $(page)))/$(page)')

SOURCE_TREE = $(filter-out build $(BUILD) %.data %.data.old,$(wildcard *))
OWN_MAKE = env -u MAKEFLAGS -u MAKELEVEL -u BUILD

# dpkg-buildpackage cleans the tree and writes beside it, so it gets a copy. A packager who sets
# DEBFULLNAME and DEBEMAIL is the package's maintainer.
deb: packages-deb
	rm -rf $(BUILD)/deb $(BUILD)/verbtrace_*.deb
	mkdir -p $(BUILD)/deb/verbtrace
	cp -a $(SOURCE_TREE) $(BUILD)/deb/verbtrace
	$(if $(and $(DEBFULLNAME),$(DEBEMAIL)),perl -pi -e 's/^Maintainer: \K.*/$$ENV{DEBFULLNAME} <$$ENV{DEBEMAIL}>/' \
		$(BUILD)/deb/verbtrace/debian/control)
	cd $(BUILD)/deb/verbtrace && $(OWN_MAKE) dpkg-buildpackage -b -us -uc -J$(JOBS)
	mv $(BUILD)/deb/*.deb $(BUILD)

# Debian's rpm knows of no installed package, so there it cannot check the build's requirements.
rpm: packages-rpm
	rm -rf $(BUILD)/rpm $(BUILD)/verbtrace-*.rpm
	mkdir -p $(BUILD)/rpm/SOURCES
	tar -czf $(BUILD)/rpm/SOURCES/verbtrace-$(VERSION).tar.gz --exclude __pycache__ \
		--transform 's,^,verbtrace-$(VERSION)/,S' $(SOURCE_TREE)
	$(OWN_MAKE) rpmbuild -ba $(if $(wildcard /etc/debian_version),--nodeps) \
		--define '_topdir $(abspath $(BUILD))/rpm' --define '_smp_mflags -j$(JOBS)' packaging/verbtrace.spec
	mv $(BUILD)/rpm/RPMS/*/verbtrace-$(VERSION)-*.rpm $(BUILD)
