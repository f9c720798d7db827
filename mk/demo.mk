# `make demo [SCENARIO=NAME] [VM_OPTIONS='--kernel 6.1 --debuginfo']`.

SCENARIO ?= qedr-iwarp-inline

.PHONY: demo

demo: packages-vm
	+@$(PARALLEL_MAKE) all
	@scripts/demo $(BUILD) '$(SCENARIO)' $(VM_OPTIONS)
