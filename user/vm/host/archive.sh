# shellcheck shell=bash
# Reads Debian's archive through an apt state of our own, so that it needs no root, changes nothing
# on the host, and can use suites that the host does not.

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
apt_options=()

# mirror_of debian|debian-security: the host's own mirror, if it is a Debian system.
mirror_of() {
	# shellcheck disable=SC2016
	apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Component: main' |
		awk -v tail="/$1/\$" -v usual="http://deb.debian.org/$1/" \
			'$0 ~ tail && !found { found = $0 } END { print found ? found : usual }'
}

# open_archive ARCHITECTURE SUITE...: reads the package lists into ./apt.
open_archive() {
	local architecture=$1 suite mirror
	shift
	need apt-get apt
	[ -f $keyring ] || die "cannot find $keyring (install the package debian-archive-keyring)"
	mkdir -p apt/{lists/partial,empty}
	touch apt/status
	for suite; do
		mirror=debian
		[[ $suite != *-security ]] || mirror=debian-security
		echo "deb [signed-by=$keyring] $(mirror_of $mirror) $suite main"
	done >apt/sources.list
	apt_options=(-o "Dir::Etc::SourceList=$PWD/apt/sources.list"
		-o "Dir::Etc::SourceParts=$PWD/apt/empty" -o "Dir::Etc::PreferencesParts=$PWD/apt/empty"
		-o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::State::status=$PWD/apt/status"
		-o "Dir::Cache=$PWD/apt" -o "APT::Sandbox::User=$(id -un)" -o APT::Default-Release=
		-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
		-o Acquire::Languages=none -o Acquire::Retries=3)
	# One suite that is out of reach need not stop what the others have.
	apt-get "${apt_options[@]}" -qq update || true
}

close_archive() {
	rm -rf apt
}

# package_names PREFIX
package_names() {
	apt-cache "${apt_options[@]}" pkgnames "$1"
}

# download PACKAGE...: leaves their .deb files here.
download() {
	say "downloading $*"
	apt-get "${apt_options[@]}" -qq download "$@" ||
		die "cannot download $* (if it left the archive, remove ${cache:?}/series)"
	say "unpacking $(du -ch ./*.deb | tail -n 1 | cut -f 1) into ${PWD%.partial}"
}

unpack() {
	local package
	download "$@"
	for package in ./*.deb; do
		dpkg-deb -x "$package" .
		rm "$package"
	done
}

# unpack_root PACKAGE...: makes this directory a root that has them and all that they depend on.
unpack_root() {
	local package
	mkdir -p apt/archives/partial usr/{bin,sbin,lib,lib64}
	ln -s usr/{bin,sbin,lib,lib64} .
	apt-get "${apt_options[@]}" -qq -y install --download-only --no-install-recommends "$@" ||
		die "cannot download the packages of a root (is Debian's archive in reach?)"
	for package in apt/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink
	done
	ln -s mawk usr/bin/awk
}
