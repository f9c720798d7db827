# shellcheck shell=bash
# What the host scripts of verbtrace-vm share: messages, and a cache that is safe to interrupt.

set -euo pipefail
shopt -s inherit_errexit nullglob
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

home=~
cache=$(realpath -m "${VERBTRACE_CACHE:-${XDG_CACHE_HOME:-$home/.cache}/verbtrace}")

say() {
	echo "verbtrace-vm: $*" >&2
}

die() {
	say "$@"
	exit 125
}

# need PROGRAM PACKAGE
need() {
	command -v "$1" >/dev/null || die "cannot find $1 (install the package $2)"
}

# Prints Debian's name for an architecture.
debian_name() {
	case $1 in
	amd64 | x86_64 | x86-64) echo amd64 ;;
	arm64 | aarch64) echo arm64 ;;
	*) die "a guest can be x86-64 or arm64, not $1" ;;
	esac
}

digest() {
	sha256sum | cut -c 1-16
}

# Speaks up now and then until its stdin closes.
show_progress() {
	local began=$SECONDS
	while read -r -t 15 || [ $? -gt 128 ]; do
		say "still at it after $((SECONDS - began)) s: $(du -sh 2>/dev/null | cut -f 1) so far"
	done
}

# cached DIRECTORY MAKER...: unless DIRECTORY exists, runs MAKER in an empty directory that then
# takes that name. A directory in the cache is therefore whole, and only one process makes it.
cached() {
	local directory=$1
	shift
	[ ! -d "$directory" ] || return 0
	mkdir -p "${directory%/*}" || die "cannot write to $cache (set VERBTRACE_CACHE)"
	(
		if ! flock -n 9; then
			say "waiting for another process to make $directory"
			flock 9
		fi
		[ ! -d "$directory" ] || exit 0
		rm -rf "$directory.partial"
		trap 'rm -rf "$directory.partial"' EXIT
		mkdir "$directory.partial"
		cd "$directory.partial"
		"$@" >&2 8> >(show_progress 9>&-)
		mv -T "$directory.partial" "$directory"
	) 9>"$directory.lock"
}

is_series() {
	[[ $1 =~ ^(newest|[0-9]+\.[0-9]+)(-16k)?$ ]]
}

is_installed() {
	[[ ! $foreign && $1 != */* && -f /lib/modules/$1/modules.dep ]]
}

# is_packaged KERNEL: whether fetch has its parts. Otherwise it is a tree.
is_packaged() {
	if is_series "$1" || is_installed "$1"; then
		return 0
	fi
	[ -d "$1" ] || die "--kernel takes 5.10, 6.1, 6.12, newest, an installed kernel's release" \
		"or the directory of a built kernel, not '$1'"
	return 1
}

# Every script takes --arch ARCH before its own arguments. A foreign guest is an arm64 guest of an
# x86-64 host, whose programs do not run there.
host_arch=$(debian_name "$HOSTTYPE")
arch=$host_arch foreign=''
if [[ $# -ge 2 && $1 == --arch ]]; then
	arch=$(debian_name "$2")
	shift 2
fi
if [ "$arch" != "$host_arch" ]; then
	[ "$arch" = arm64 ] || die "an x86-64 guest needs an x86-64 host"
	foreign=yes
fi
