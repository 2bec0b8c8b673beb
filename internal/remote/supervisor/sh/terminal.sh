# shellcheck shell=sh disable=SC2154
# Runs one command on a terminal. The terminal is the command's own stdin, so it
# can carry neither lease nor cancel: a supervisor on a second channel guards it.

# attend runs the job $1.
attend() {
	exec 7>&3 8>&4
	trap : INT QUIT TERM
	stty sane
	bracket started $$
	(
		job=$1
		set --
		eval "$job"
		exec "$@" >&7 2>&8 3>&- 4>&- 7>&- 8>&-
	)
	bracket exit $?
	exit 0
}

say terminal $$
