# Link-time optimization does not see the symbols that top-level assembly (.incbin) defines.
%global _lto_cflags %{nil}
# These scripts run in guests, whose /bin is not the host's.
%global __brp_mangle_shebangs_exclude_from ^%{_datadir}/%{name}/user/vm/guest/
%global __requires_exclude_from ^%{_datadir}/%{name}/user/vm/guest/

Name:           verbtrace
Version:        0.1.0
Release:        1%{?dist}
Summary:        Record RDMA verbs and name the kernel check that refused one
License:        GPL-2.0-only OR BSD-2-Clause
# "make rpm" makes this archive from the source tree.
Source:         %{name}-%{version}.tar.gz

# The analysis of kernel code is written for each architecture.
ExclusiveArch:  x86_64 aarch64

BuildRequires:  bpftool
BuildRequires:  clang
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  scdoc
BuildRequires:  pkgconfig(capstone) >= 4.0
BuildRequires:  pkgconfig(glib-2.0) >= 2.68
BuildRequires:  pkgconfig(jansson) >= 2.14
BuildRequires:  pkgconfig(libbpf) >= 1.0
BuildRequires:  pkgconfig(libdw) >= 0.177
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(libibverbs) >= 1.14.44
BuildRequires:  pkgconfig(libkmod)
BuildRequires:  pkgconfig(libmnl)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(libzstd)
BuildRequires:  pkgconfig(zlib)

Suggests:       busybox
Suggests:       elfutils-debuginfod-client
Suggests:       qemu-system-x86-core

%description
verbtrace records a program's RDMA calls with eBPF, finds the kernel check
behind a failure and the values that it compared, turns a recording into a
small scenario that replays on another host, and injects faults.

rdmatest runs scenarios without privileges. verbtrace-vm runs a command in a
throwaway guest that has a soft-RoCE device.

%prep
%autosetup

%build
%set_build_flags
%make_build all man

%install
%make_install PREFIX=%{_prefix}

%check
# The other tests boot guests and download kernels.
%{buildroot}%{_bindir}/verbtrace report tests/samples/version1.data
%{buildroot}%{_bindir}/rdmatest --list

%files
%license LICENSE LICENSES/*
%doc %{_docdir}/%{name}/
%{_bindir}/rdmatest
%{_bindir}/verbtrace
%{_bindir}/verbtrace-vm
%{_datadir}/%{name}/
%dir %{_datadir}/bash-completion
%dir %{_datadir}/bash-completion/completions
%{_datadir}/bash-completion/completions/rdmatest
%{_datadir}/bash-completion/completions/verbtrace*
%{_mandir}/man*/rdmatest*
%{_mandir}/man*/verbtrace*

%changelog
* Fri Dec 25 2026 Verbtrace maintainers <maintainers@users.noreply.verbtrace.example> - 0.1.0-1
- First release
