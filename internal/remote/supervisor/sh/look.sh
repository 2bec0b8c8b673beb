# shellcheck shell=sh disable=SC2086,SC2154
# The two halves of a look at the running command, which come with each request
# so that a healthy command pays nothing. The client has set $root and $mark, and
# sent package diagnose's script.

gather() {
	members=$root
	scan && look $members
}

# tell passes on the facts of look number $1. The monitor kills it before it
# signals the tree, so that no fact shows the supervisor's own doing.
tell() {
	LC_ALL=C
	lead=$(printf '\371')
	while IFS= read -r fact; do
		while [ "${fact#*"$lead"}" != "$fact" ]; do fact="${fact%%"$lead"*}?${fact#*"$lead"}"; done
		say fact $1 "$fact"
	done
	echo "looked $1" >&5
	say looked $1
}
