# `make demo [SCENARIO=NAME] [VM_OPTIONS='--kernel 6.1 --debuginfo']`.

SCENARIO ?= qedr-create-qp-einval

.PHONY: demo

demo: packages-vm
	+@$(PARALLEL_MAKE) all
	@scripts/demo $(BUILD) '$(SCENARIO)' $(VM_OPTIONS)
