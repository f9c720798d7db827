rdmatest(1)

# NAME

rdmatest - run RDMA scenarios through libibverbs

# SYNOPSIS

*rdmatest* [_OPTION_]... [_NAME_ | _SCENARIO_]...

# DESCRIPTION

*rdmatest* makes the calls of each scenario in a child process, and compares
each outcome with the written one. An operand is a file or, if there is none of
that name, a built-in scenario. A file may be gzipped or a pipe, and *-* means
standard input. With no operand it runs *rc-exchange*.

It needs no root and no BPF. It injects nothing: it says that it ignores a
scenario's faults, so the outcomes are the device's own.

# OPTIONS

*-l*, *--list*
	List the built-in scenarios.

*-p*, *--print*
	Print the scenarios instead of running them.

*-q*, *--quiet*
	Show only the calls that fail or differ. Scenarios of more than 100 steps
	are always shown this way.

*-d*, *--device* _DEV_
	Use _DEV_ for every device of the scenario.

*--allow-remote*
	Let a scenario connect and send to other hosts.

*-h*, *--help*, *--version*
	Show the usage or the version.

# EXIT STATUS

0 if every outcome is the written one, 1 if not, and 125 if a scenario cannot be
read or needs something that this host lacks.

# EXAMPLES

```
rdmatest rc-exchange cm-connect
sudo verbtrace record -- rdmatest qedr-create-qp-einval
```

# SEE ALSO

*verbtrace*(1), *verbtrace-scenario*(5), *verbtrace-vm*(1)
