# shellcheck shell=sh disable=SC2154
# Calls for agent.sh that handle many files with few processes. The client trusts only
# what they prove, and does the rest with plainer calls.

# extract ARCHIVE FORMAT FLAGS unpacks a tar archive, through gzip if FORMAT says so.
extract() {
	unset TAR_OPTIONS GZIP
	umask 0 # busybox applies it in spite of -p; the files are in private directories
	# OpenBSD's tar has another meaning for o, and with p it would give the files the archive's group.
	if [ "$stat_flag" = -f ] && [ "$(uname)" = OpenBSD ]; then set -- "$1" "$2" "-xv${3#-xvop}"; fi
	if [ "$2" = gzip ]; then
		gzip -dc <"$1" | tar "$3" -
	else
		tar "$3" - <"$1"
	fi
}

# describe_listed LIST FLAGS prints the checksums of the files that LIST names, and then their
# permissions and, unless tar was given m among its FLAGS, their times.
describe_listed() {
	case $stat_flag$2 in
	-c*m*) format=%a ;;
	-c*) format='%a %Y' ;;
	*m*) format=%Lp ;;
	*) format='%Lp %m' ;;
	esac
	# shellcheck disable=SC2086 # the tool may have arguments
	xargs -0 $sum_small <"$1" | cut -c 1-64
	xargs -0 stat "$stat_flag" "$format" <"$1"
}

# unpack DIR ARCHIVE FORMAT FLAGS LIST extracts ARCHIVE in DIR, and removes it and LIST. It
# prints the names as a sign of life, and last the checksum of what describe_listed prints.
unpack() {
	cd -P "$1" || return
	extract "$2" "$3" "$4" 2>&1 && printf %s "$separator" && describe_listed "$5" "$4" | $sum_small
	status=$?
	rm -f "$2" "$5"
	return $status
}

# survey TOP NAMES SIZE DIR... describes the directories in TOP and the regular files
# directly in them, and then sums the files that are not empty and under SIZE bytes. It
# does nothing if there are over NAMES names, or if a directory is a link.
survey() {
	cd -P "$1" || return
	names=$2 size=$3
	shift 3
	for dir; do
		[ ! -h "$dir" ] || return
	done
	[ $(($(find "$@" -maxdepth 1 2>/dev/null | head -n $((names + 1)) | wc -l))) -le "$names" ] || return
	TZ=UTC0
	export TZ
	stat "$stat_flag" "$stat_format" "$@" 2>/dev/null
	find "$@" -maxdepth 1 -type f -exec stat "$stat_flag" "$stat_format" {} + 2>/dev/null
	printf '%ssums' "$separator"
	[ "$sum_small" ] || return 0
	# The tools print some names in different ways, and a newline could forge a line.
	# shellcheck disable=SC2086 # the tool may have arguments
	find "$@" -maxdepth 1 -type f -size +0c -size "-${size}c" ! -name "*$nl*" -exec $sum_small {} + 2>/dev/null
	return 0
}
