# shellcheck shell=sh disable=SC2154
# The host's side of one transfer. It reads calls of the functions below from stdin,
# one on each line and each preceded by $nonce, and answers each on stdout with
#
#	OUTPUT $nonce STATUS STDERR $nonce
#
# The client has set two random words: $nonce, and $separator for listings. Every path
# that it sends starts with a slash or a dot, so none can be taken for an option.

LC_ALL=C
export LC_ALL
unset CDPATH LC_CTYPE QUOTING_STYLE
umask 077

# A call is one line, so the client writes a newline in a path as "$nl".
# shellcheck disable=SC2034
nl=${IFS#??}

# Descriptors 4 and 6 stay the client's stdout and stdin inside substitutions and
# background commands. 7 is the pipe to the janitor.
exec 4>&1 6<&0

# answer STATUS STDERR ends the answer to a call.
answer() {
	printf '%s%s %s%s' "$nonce" "$1" "$2" "$nonce"
}

# try COMMAND... runs a command in a subshell, and answers with its outcome.
try() {
	if stderr=$("$@" 2>&1 >&4 </dev/null); then
		answer 0 ''
	else
		answer $? "$stderr"
	fi
}

has() {
	command -v "$1" >/dev/null 2>&1
}

# probe finds the host's tools. It prints "sum" if there is one for checksums, the names of
# some others, and on the next line the working directory.
probe() {
	sum_small=
	if has sha256sum; then
		sum_small=sha256sum
	elif has sha256; then
		sum_small='sha256 -r'
	elif has shasum; then
		sum_small='shasum -a 256'
	fi
	# openssl is slower to start, and much faster on large files.
	sum_large=$sum_small
	if has openssl; then
		sum_large='openssl dgst -sha256 -r'
		sum_small=${sum_small:-$sum_large}
	fi

	# The formats give the mode in hexadecimal, the size, the time of modification, the
	# user, the group, the device, the inode, the time of change and the path.
	stat_flag=
	if stat -c %f / >/dev/null 2>&1; then
		stat_flag=-c
		stat_format="$separator%f %s %Y %u %g %d %i %z/%n/"
	elif stat -f %Xp / >/dev/null 2>&1; then
		stat_flag=-f
		stat_format="$separator%Xp %z %m %u %g %d %i %Fc/%N/"
	fi

	tools="${sum_small:+sum} ${stat_flag:+stat}"
	for tool in tar xargs gzip find; do
		has $tool && tools="$tools $tool"
	done
	echo "$tools"
	pwd -P 2>/dev/null
	echo probed >&7 # The janitor answers, so that nothing is staged before it ignores TERM.
}

# ---- Listing

# stat_targets PATH... prints a record for each path that exists, following links.
stat_targets() {
	stat -L "$stat_flag" "$stat_format" "$@"
}

# stat_paths PATH... prints a record for each path that exists, and then the path and
# the target of each link. Its status is stat's.
stat_paths() {
	[ $# -gt 0 ] || return 0
	stat "$stat_flag" "$stat_format" "$@"
	stat_status=$?
	for link; do
		if [ -h "$link" ]; then
			printf '%slink %s%s' "$separator" "$link" "$separator"
			readlink -n "$link" 2>/dev/null
		fi
	done
	return $stat_status
}

# check_listed DIR COUNT fails if the patterns that gave COUNT names in DIR missed some.
# A pattern matches nothing in a directory that cannot be read, and in yash it skips a
# name that is not valid in the locale.
check_listed() {
	if [ "$2" = 0 ]; then
		ls "$1/." >/dev/null || return
	fi
	if [ "${YASH_VERSION-}" ]; then
		# Only the first line of each name has the "//./".
		[ "$(find "$1//." ! -name . -prune | LC_ALL=C grep -c '//\./')" = "$2" ] && return
		printf '%s has a name that yash cannot represent\n' "$1" >&2
		return 1
	fi
}

# list DIR... runs stat_paths on the entries of the directories, 200 at a time. Its
# status is 1 if stat failed on some, and 2 if a directory could not be read.
list() {
	status=
	for dir; do
		# The loop has its own copy of the arguments, so they can hold the batch.
		if [ -z "$status" ]; then
			status=0
			set --
		fi
		count=0
		for path in "$dir"/* "$dir"/.[!.]* "$dir"/..?*; do
			# A pattern that matches nothing is left as it is.
			case ${path##*/} in
			'*' | '.[!.]*' | '..?*') [ -e "$path" ] || [ -h "$path" ] || continue ;;
			esac
			count=$((count + 1))
			set -- "$@" "$path"
			if [ $# -ge 200 ]; then
				stat_paths "$@" || status=1
				set --
			fi
		done
		check_listed "$dir" $count || return 2
	done
	stat_paths "$@" || status=1
	return $status
}

# ---- Reading

# read_range FILE OFFSET SKIP COUNT REST prints COUNT blocks of 16 KiB and REST bytes
# more, from OFFSET on, which is SKIP blocks. It never gives dd a count of zero, which
# some take for no limit.
read_range() {
	if [ "$4" != 0 ]; then
		dd bs=16384 skip="$3" count="$4" || return
	elif [ "$2" != 0 ]; then
		dd ibs=1 obs=16384 skip="$2" count="$5"
		return
	fi
	[ "$5" = 0 ] || dd bs="$5" count=1
}

# get FILE ... is read_range on FILE.
get() {
	read_range "$@" <"$1"
}

# sum_range FILE ... prints the checksum of what get prints.
sum_range() {
	# The status of the pipeline would not show that the file cannot be opened.
	true <"$1" || return
	get "$@" | $sum_large
}

# sum_files FILE... prints a line for each file that starts with its checksum.
sum_files() {
	$sum_small "$@"
}

# sum_file FILE is sum_files for a name that the tools would print in different ways.
sum_file() {
	$sum_small <"$1"
}

# ---- Writing

# copy_input SEEK SIZE copies exactly SIZE bytes from stdin to stdout, after SEEK blocks
# of 16 KiB there. Its status is 99 if dd fails. Without iflag=fullblock, only reading
# a byte at a time is sure to get the right number from a pipe.
copy_input() {
	if [ "$2" = 0 ]; then
		return 0
	elif [ "$fullblock" = yes ]; then
		dd obs=16384 seek="$1" conv=notrunc ibs="$2" count=1 iflag=fullblock || return 99
	else
		dd obs=16384 seek="$1" conv=notrunc ibs=1 count="$2" || return 99
	fi
}

# write_input FILE SEEK SIZE is copy_input to FILE, which it creates if SEEK is zero.
write_input() {
	if [ "$2" != 0 ] && [ ! -f "$1" ]; then
		echo 'No such file or directory' >&2
		return 1
	fi
	copy_input "$2" "$3" 5<>"$1" >&5
}

# put FILE SEEK SIZE writes the SIZE bytes that follow the call to FILE, after its
# first SEEK blocks. Any error message is the call's output.
fullblock=
put() {
	if [ -z "$fullblock" ]; then
		fullblock=no
		dd iflag=fullblock count=1 </dev/null >/dev/null 2>&1 && fullblock=yes
	fi
	(write_input "$@") 2>&4
	status=$?
	if [ $status = 0 ]; then
		answer 0 ''
	elif [ $status != 99 ] && copy_input 0 "$3" >/dev/null 2>&1; then
		answer 1 '' # the file did not open, and its content has been skipped
	else
		# Part of the content is unread, and must never be taken for calls.
		rm -f "$1"
		rmdir "${1%/*}" 2>/dev/null
		answer 1 ''
		exit 1
	fi
}

# make_dirs UMASK DIR... makes directories. With a umask in place of a mode, they keep
# a setgid bit that they inherit.
make_dirs() {
	umask "$1"
	shift
	mkdir "$@"
}

# set_time TIME PATH... sets the time of modification, which is given in UTC.
set_time() {
	TZ=UTC0 touch -c -m -t "$@"
}

# ---- Staging directories, which are removed however the script ends

staging_dirs=

# add_staging_dirs WORDS adds quoted paths to the list.
add_staging_dirs() {
	staging_dirs="$staging_dirs $1"
	print_line "$1$nonce" >&7 # The nonce shows that no path was cut short.
	answer 0 ''
}

# shellcheck disable=SC2120 # it sets its own arguments
remove_staging_dirs() {
	[ "$staging_dirs" ] || return 0
	eval "set -- $staging_dirs"
	if ! rm -rf "$@"; then
		# An SFTP server may still have been writing, or a directory may be read-only.
		chmod -R u+rwx "$@"
		rm -rf "$@" || { sleep 1 && rm -rf "$@"; }
	fi
}

unstage() {
	remove_staging_dirs >/dev/null 2>&1
	staging_dirs=
	echo removed >&7
	answer 0 ''
}

# janitor removes the directories that are left when serve ends, and exits with its status.
# A child of serve that was just being forked can miss the signal. It may then hang, or make
# a directory after all, so they are removed both before and after the wait for it.
janitor() {
	trap '' HUP TERM PIPE
	status=143
	while IFS= read -r line; do
		case $line in
		probed) answer 0 '' ;;
		*"$nonce") staging_dirs="$staging_dirs ${line%"$nonce"}" ;;
		removed) staging_dirs= ;;
		*)
			status=${line##* } # It may follow a line that was cut short.
			remove_staging_dirs >/dev/null 2>&1
			;;
		esac
	done
	remove_staging_dirs >/dev/null 2>&1
	exit "$status"
}

# A line without the nonce is content that a faulty dd left unread. It is never run.
serve() {
	while IFS= read -r request; do
		case $request in
		"$nonce"*) eval "${request#"$nonce"}" ;;
		*)
			echo 'dd left some of the content unread' >&2
			exit 1
			;;
		esac
	done
}

# attend runs serve, and prints its status. A busy shell can miss a signal that comes just
# as it begins to read, so the traps are here and in the janitor, which only wait.
attend() {
	serve <&6 7>&1 >&4 &
	trap 'kill -KILL $! 2>/dev/null' HUP TERM
	wait $!
	echo "exited $?"
}

attend | (janitor)
