# shellcheck shell=sh disable=SC2086,SC2154,SC2317
# One request about files: a verb and its operands, as arguments. The package comment
# has the protocol. Every path starts with a slash or a dot, so none is an option.

export LC_ALL=C
unset CDPATH LC_CTYPE QUOTING_STYLE INHAUL_PROGRAM
exec 4>&1

# answer COMMAND... runs a command in a subshell, and reports how it ended.
answer() {
	if complaint=$("$@" 2>&1 >&4); then status=0 complaint=''; else status=1; fi
	printf '%s%s %s%s' "$INHAUL_NONCE" $status "$complaint" "$INHAUL_NONCE"
	return $status
}

# fail ends the command that is being answered, in the words of strerror.
fail() {
	echo "$1" >&2
	exit 1
}

# probe_stat sets the option and the formats of this host's stat, GNU's or BSD's.
probe_stat() {
	if stat -c %f /dev/null >/dev/null 2>&1; then
		format=-c fields=%f/%s/%Y/%u/%g/%U/%G/%i name_field=%n
	else
		format=-f fields=%Xp/%z/%m/%u/%g/%Su/%Sg/%i name_field=%N
	fi
}

is_directory() {
	[ -d "$1" ] && [ ! -h "$1" ]
}

# require fails, with the reason, unless there is something at the path $1.
require() {
	ls -d "$1" >/dev/null || exit
}

# ---- Reading

do_stat() {
	# The BSDs' stat -L describes a dangling link itself.
	if [ -h "$1" ] && [ ! -e "$1" ] && stat -L $format %i "$1" >/dev/null 2>&1; then
		fail 'No such file or directory'
	fi
	stat -L $format "$fields/././" "$1"
}

do_lstat() {
	stat $format "$fields/././" "$1"
}

do_readlink() {
	[ -h "$1" ] || { require "$1" && fail 'Invalid argument'; }
	readlink -n "$1"
}

# do_list describes the entries of the directory $1, 200 at a time.
do_list() {
	if ! cd -P "$1" 2>/dev/null; then
		ls "$1/." >/dev/null && fail 'Permission denied'
		exit 1
	fi
	count=0
	set --
	for entry in ./* ./.[!.]* ./..?*; do
		# A pattern that matches nothing is left as it is.
		[ -h "$entry" ] || [ -e "$entry" ] || continue
		count=$((count + 1))
		set -- "$@" "$entry"
		[ $# -lt 200 ] && continue
		describe_entries "$@"
		set --
	done
	[ $# = 0 ] || describe_entries "$@"
	# Patterns match nothing in a directory that cannot be read, and in yash they
	# skip a name that is not valid in the locale.
	[ $count != 0 ] || ls >/dev/null || exit
	if [ "${YASH_VERSION-}" ] && [ "$(find . ! -name . -prune | grep -c /)" -gt $count ]; then
		fail 'the directory has a name that yash cannot represent'
	fi
}

# describe_entries fails unless the only entries that it leaves out have just been removed.
describe_entries() {
	problems=$(stat $format "$fields/$name_field/" "$@" 2>&1 >&4) && return
	case $problems in
	*'No such file or directory') ;;
	*) fail "$problems" ;;
	esac
}

# do_content prints the regular file $1 if its size has at most $2 digits, for some
# shells count in 32 bits. Of a larger one it only checks that it can be read.
do_content() {
	[ -f "$1" ] || return 0
	size=${record#*/}
	size=${size%%/*}
	if [ ${#size} -le "$2" ]; then cat "$1"; else dd if="$1" of=/dev/null bs=1 count=1; fi
}

open_file() {
	record=$(do_stat "$1" 2>/dev/null)
	if [ "$record" ]; then answer print_line "$record"; else answer do_stat "$1"; fi && answer do_content "$@"
}

do_blocks() {
	dd if="$1" bs=65536 skip="$2" count="$3"
}

# ---- Changing

do_mkdir() {
	mkdir -m "$2" "$1"
}

do_mkdirall() {
	[ -d "$1" ] && return
	parent=${1%/*}
	if [ "$parent" ] && [ "$parent" != "$1" ]; then do_mkdirall "$parent" "$2" || return; fi
	if [ -e "$1" ] && [ ! -d "$1" ]; then fail 'Not a directory'; fi
	mkdir -m "$2" "$1" || [ -d "$1" ]
}

do_remove() {
	if is_directory "$1"; then rmdir "$1"; else require "$1" && rm -f "$1"; fi
}

do_removeall() {
	rm -rf "$1"
}

# do_rename leaves to mv only what it does with one rename.
do_rename() {
	source=$(stat $format %d:%i "$1") || exit
	from=$(stat -L $format %d "${1%/*}/.") && to=$(stat -L $format %d "${2%/*}/.") || exit
	! is_directory "$2" || fail 'File exists'
	target=$(stat $format %d:%i "$2" 2>/dev/null)
	[ "$source" != "$target" ] || return 0
	[ "$from" = "$to" ] || fail 'Invalid cross-device link'
	if is_directory "$1"; then
		case $(cd -P "${2%/*}/." && print_line "$PWD/") in
		"$(cd -P "$1" && print_line "$PWD/")"*) fail 'Invalid argument' ;;
		esac
		[ -z "$target" ] || fail 'Not a directory'
	elif [ "$target" ] && [ "$(stat -L $format %d:%i "$1" 2>/dev/null)" = "$target" ]; then
		fail 'Invalid argument' # a link would replace the file that it leads to
	fi
	if [ ! -d "$2" ]; then
		move_over "$2" "$1" "$2"
	elif ! { mv -fT "$1" "$2" || mv -fh "$1" "$2"; } 2>/dev/null; then
		# $2 is a link to a directory, and this mv has no option that keeps it from
		# entering that. The old name goes a moment after the new one has come.
		if [ -h "$1" ]; then replace "$2" cp -RP "$1"; else replace "$2" ln "$1"; fi && rm -f "$1"
	fi
}

# move_over PATH SOURCE DESTINATION runs mv, which is to replace PATH. busybox's refuses
# if that is a link which can lead nowhere, so nobody misses it for a moment. macOS's
# refuses a link to the same file, unless it is given the link's own name.
move_over() {
	mv -f "$2" "$3" && return
	[ -h "$1" ] || return
	mv -fh "$2" "$1" 2>/dev/null && return
	case $(stat -L $format %i "$1" 2>&1) in
	*'symbolic links' | *'link loop' | *'Not a directory') rm -f "$1" && mv -f "$2" "$3" ;;
	*) return 1 ;;
	esac
}

# replace PATH COMMAND... puts at PATH what the command makes, given a path as its last
# argument. It is made under its final name in a temporary directory, because every
# mv can move it up from there in one rename.
replace() {
	final=$1
	shift
	staging=${final%/*}/.inhaul-${INHAUL_NONCE#?} # the whole nonce would end a complaint
	trap 'rm -rf "$staging"; exit 1' HUP TERM
	mkdir -m 700 "$staging" || exit
	"$@" "$staging/${final##*/}" && move_over "$final" "$staging/${final##*/}" "${final%/*}/"
	outcome=$?
	rm -rf "$staging"
	return $outcome
}

do_symlink() {
	if [ -e "$1" ] && [ ! -h "$1" ]; then fail 'File exists'; fi
	if [ -h "$1" ] && [ "$(readlink -n "$1" && echo .)" = "$2." ]; then return; fi
	replace "$1" ln -s -- "$2"
}

do_chmod() {
	do_stat "$1" >/dev/null && chmod "$2" "$1"
}

do_chown() {
	do_stat "$1" >/dev/null || exit
	if [ "$2" ]; then chown "$2${3:+:$3}" "$1"; else chgrp "$3" "$1"; fi
}

verb=$1
shift
probe_stat
case $verb in
list) for directory; do answer do_list "$directory"; done ;;
open) open_file "$@" ;;
blocks) answer do_blocks "$@" && answer do_stat "$1" ;;
*) answer "do_$verb" "$@" ;;
esac
exit 0
