# verbtrace.ko, the fault-injection module. `make module KDIR=...` builds it outside the tree.

obj-m := verbtrace.o
verbtrace-y := kernel/devices.o kernel/fault.o kernel/wrappers.o
ccflags-y := -I$(src)/include -I$(src)/kernel $(WERROR)

# Distributions backport RDMA, so the header is asked what it has, and never the kernel's version.
verbs-header := $(firstword $(wildcard \
	$(patsubst -I%,%/rdma/ib_verbs.h,$(filter -I%,$(LINUXINCLUDE)))))
has = $(shell grep -qw $(1) $(verbs-header) </dev/null && echo -DHAS_$(2))
ccflags-y += $(call has,ib_dmah,DMA_HANDLES) $(call has,create_user_cq,CREATE_USER_CQ) \
	$(call has,resize_user_cq,RESIZE_USER_CQ)
