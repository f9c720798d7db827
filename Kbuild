# verbtrace.ko, the fault-injection module. `make module KDIR=...` builds it outside the tree.

obj-m := verbtrace.o
verbtrace-y := kernel/devices.o kernel/fault.o kernel/wrappers.o
ccflags-y := -I$(src)/include -I$(src)/kernel -Werror
