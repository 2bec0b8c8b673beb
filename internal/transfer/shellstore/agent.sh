# shellcheck shell=sh disable=SC2154
# Serves one transfer. Each line of stdin is $nonce and a call of a function below,
# and gets the answer: OUTPUT $nonce STATUS COMPLAINT $nonce. The client has set $nonce.
# No path starts with a dash.

LC_ALL=C TZ=UTC0 stages=''
export LC_ALL TZ
unset CDPATH QUOTING_STYLE
# shellcheck disable=SC2034 # the client's lines use it
nl=$(printf '\n.') && nl=${nl%.}
umask 077
exec 4>&1 6<&0

unstage() {
	# An SFTP server may still be writing the last of its files.
	[ -z "$stages" ] || eval "rm -rf $stages" || { sleep 1; eval "rm -rf $stages"; }
	stages=
}

# The stages go however this ends: the link and the client may be gone.
trap 'trap "" HUP TERM PIPE; unstage >/dev/null 2>&1' EXIT
trap 'exit 1' HUP TERM PIPE

answer() { printf '%s%s %s%s' "$nonce" "$1" "$2" "$nonce"; }

# try answers with what a command does.
try() {
	why=$("$@" 2>&1 >&4 </dev/null)
	status=$?
	[ $status = 0 ] && why=
	answer $status "$why"
}

# hello finds a tool for checksums, and one that is fast with large files.
hello() {
	small=''
	if command -v sha256sum >/dev/null; then small=sha256sum
	elif command -v sha256 >/dev/null; then small='sha256 -r'
	elif command -v shasum >/dev/null; then small='shasum -a 256'
	fi
	large=$small
	command -v openssl >/dev/null && large='openssl dgst -sha256 -r'
	answer 0 "${small:=$large}"
}

# equip finds what moving files without SFTP needs, in its GNU or BSD form.
equip() {
	if stat -c %f / >/dev/null 2>&1; then flag=-c format='0x%f %s %Y %u %g'
	elif stat -f %Xp / >/dev/null 2>&1; then flag=-f format='0x%Xp %z %m %u %g'
	else answer 1 'the host has neither SFTP nor stat'; return
	fi
	whole=
	dd iflag=fullblock count=0 </dev/null >/dev/null 2>&1 && whole=yes
	answer 0 ''
}

# describe prints a line of numbers for each path, and then each one's name and target.
describe() {
	[ $# -gt 0 ] || return 0
	# shellcheck disable=SC2086 # $follow is a flag or nothing
	stat $follow "$flag" "$format" "$@" || return
	for path; do
		printf '\0%s\0' "${path##*/}"
		[ "$follow" ] || [ ! -h "$path" ] || readlink "$path" || return
	done
	printf '\0\0'
}

look() { follow=$1; shift; describe "$@"; }

# present prints a digit for each path: whether there is something.
present() {
	for path; do
		if [ -e "$path" ] || [ -h "$path" ]; then printf 1; else printf 0; fi
	done
}

list() {
	follow=
	ls -d "$1/." >/dev/null && cd "$1" || return
	[ -r . ] || { echo 'Permission denied' >&2; return 1; }
	set --
	for name in ./* ./.[!.]* ./..?*; do
		[ -e "$name" ] || [ -h "$name" ] || continue
		set -- "$@" "$name"
		[ $# -lt 200 ] || { describe "$@" || return; set --; }
	done
	describe "$@"
}

# span prints $3 blocks of 32 KiB and $4 bytes more, after the first $2 blocks of file $1.
span() {
	{
		{ [ "$2$3" = 00 ] || dd bs=32768 skip="$2" count="$3"; } &&
			{ [ "$4" = 0 ] || dd bs="$4" count=1; }
	} <"$1"
}

# upto prints file $1, up to $2 bytes. Unlike span, it copes with short reads.
upto() { head -c "$2" <"$1"; }

sum() {
	true <"$1" || return
	span "$@" | $large
}

# shellcheck disable=SC2086 # $small is a command and its flags
sum_all() { cd "$1" && shift && $small "$@"; }
sum_one() { $small <"$1"; }

# take copies exactly $2 bytes from stdin to stdout, after $1 blocks of 32 KiB there.
take() {
	if [ "$2" = 0 ]; then :
	elif [ "$whole" ]; then dd obs=32768 seek="$1" conv=notrunc ibs="$2" count=1 iflag=fullblock
	else dd obs=32768 seek="$1" conv=notrunc ibs=1 count="$2"
	fi || return 99
}

# put writes the next $3 bytes of stdin to file $1, after its first $2 blocks.
# What dd has to say is its output.
put() {
	why=
	# In the background, so that a signal is acted on at once. A child that is just
	# being forked misses it, and would wait for content that never comes.
	if [ "$2" = 0 ] || [ -f "$1" ]; then { take "$2" "$3" 5<>"$1" >&5; } <&6 2>&4 & wait $!
	else why='No such file or directory'; false
	fi
	case $? in
	0) answer 0 ''; return ;;
	99) ;;
	*) take 0 "$3" >/dev/null 2>&1 && answer 1 "$why" && return ;; # the file did not open
	esac
	# Part of the content is unread, and must never be taken for calls.
	rm -f "$1"
	rmdir "${1%/*}" 2>/dev/null
	answer 1 "$why"
	exit 1
}

# keep takes charge of stages, given as quoted words.
keep() { stages="$stages $1"; answer 0 ''; }
drop() { unstage >/dev/null 2>&1; answer 0 ''; }

own() { chown -h "$1:$2" "$3" || chgrp -h "$2" "$3"; }
remove() { rmdir "$1" || rm -f "$1"; }

# make_dirs makes directories with a umask, which keeps a setgid bit that they inherit.
make_dirs() { umask "$1" && shift && mkdir "$@"; }

# Should a tool leave content unread and not say so, that is still never run.
while IFS= read -r line; do
	case $line in
	"$nonce"*) eval "${line#"$nonce"}" ;;
	*) echo 'dd left some of the content unread' >&2; exit 1 ;;
	esac
done
