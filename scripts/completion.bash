# shellcheck shell=bash
# Completion for verbtrace, rdmatest and verbtrace-vm. It reads --help, so it cannot go stale.

_verbtrace_words() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}")
}

_verbtrace_scenarios() {
	local rdmatest=rdmatest
	[[ $1 != */* ]] || rdmatest=${1%/*}/rdmatest
	_verbtrace_words "$("$rdmatest" --list 2>/dev/null | awk '/^[a-z]/ { print $1 }')"
}

_verbtrace() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} i
	local command=("${COMP_WORDS[0]}")
	COMPREPLY=()

	for ((i = 1; i < COMP_CWORD; i++)); do
		[ "${COMP_WORDS[i]}" = -- ] || continue
		if declare -F _command_offset >/dev/null; then
			_command_offset $((i + 1))
		elif ((i + 1 == COMP_CWORD)); then
			mapfile -t COMPREPLY < <(compgen -c -- "$word")
		fi
		return
	done

	if [ "${command[0]##*/}" = verbtrace ]; then
		if ((COMP_CWORD == 1)); then
			_verbtrace_words "--help --version $("${command[0]}" --help 2>/dev/null |
				sed -n 's/^  \([a-z]\+\)  .*/\1/p')"
			return
		fi
		command+=("${COMP_WORDS[1]}")
	fi

	[ "$previous" != = ] || previous=${COMP_WORDS[COMP_CWORD - 2]}
	case $previous,$word in
	--arch,*) _verbtrace_words 'x86-64 arm64' ;;
	--kernel,*) _verbtrace_words '5.10 6.1 6.12 newest' ;;
	--origin,*) _verbtrace_words 'live replay off' ;;
	--device,*) _verbtrace_words "$(ls /sys/class/infiniband 2>/dev/null)" ;;
	*,-*)
		_verbtrace_words "$("${command[@]}" --help 2>/dev/null |
			sed -n 's/^ \+\(-., \)\?\(--[a-z-]\+\).*/\2/p')"
		;;
	*)
		[[ ${command[-1]##*/} == @(rdmatest|replay) ]] || return 0
		_verbtrace_scenarios "${command[0]}"
		compopt -o filenames 2>/dev/null
		mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$word")
		;;
	esac
}

complete -o default -F _verbtrace verbtrace rdmatest verbtrace-vm
