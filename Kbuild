# verbtrace.ko, the fault-injection module. `make module KDIR=...` builds it outside the tree.

obj-m := verbtrace.o
verbtrace-y := kernel/devices.o kernel/fault.o kernel/wrappers.o \
	kernel/allocators.o kernel/blocks.o kernel/frees.o kernel/inside.o kernel/mlx5.o
ccflags-y := -I$(src)/include -I$(src)/kernel $(WERROR)

# NVIDIA's OFED replaces ib_core, so a client needs OFED's headers and symbol versions for this kernel.
# Its `default` may be for another one. OFED=DIRECTORY names another place, and OFED= builds without.
OFED_ROOT ?= /usr/src/ofa_kernel
ofed-default = $(shell grep -qsxF KVERSION=$(KERNELRELEASE) $(OFED_ROOT)/default/configure.mk.kernel && \
	echo default)
OFED ?= $(patsubst %/Module.symvers,%,$(firstword $(wildcard \
	$(patsubst %,$(OFED_ROOT)/%/Module.symvers,*/$(KERNELRELEASE) $(KERNELRELEASE) $(ofed-default)))))
ifneq ($(OFED),)
LINUXINCLUDE := -I$(OFED)/include -I$(OFED)/include/uapi $(LINUXINCLUDE)
ccflags-y += $(addprefix -include ,$(wildcard $(OFED)/include/linux/compat-2.6.h))
KBUILD_EXTRA_SYMBOLS += $(OFED)/Module.symvers
endif

# Distributions backport RDMA, so the header is asked what it has, and never the kernel's version.
verbs-header := $(firstword $(wildcard \
	$(patsubst -I%,%/rdma/ib_verbs.h,$(filter -I%,$(LINUXINCLUDE)))))
has = $(shell grep -qw '$(1)' $(verbs-header) </dev/null && echo -DHAS_$(2))
ccflags-y += $(call has,ib_dmah,DMA_HANDLES) $(call has,create_user_cq,CREATE_USER_CQ) \
	$(call has,resize_user_cq,RESIZE_USER_CQ) $(call has,reg_user_mr_dmabuf,DMA_BUFFERS) \
	$(call has,create_user_ah,CREATE_USER_AH) $(call has,int ..create_qp,QP_FROM_CORE) \
	$(call has,int ..rereg_user_mr,REREG_IN_PLACE)
