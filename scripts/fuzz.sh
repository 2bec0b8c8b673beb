#!/usr/bin/env bash
# Usage: fuzz.sh [PATTERN] [go test flag...]
#
# Runs each fuzz target whose name matches, one at a time, for 30 seconds unless
# -fuzztime says otherwise. Go saves a failing input under the package's
# testdata/fuzz, where it becomes a test.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

pattern=${1:-}
shift || true

# targets lists the directory and the name of every fuzz target.
targets() {
	sources '*_test.go' | xargs grep -Ho '^func Fuzz[A-Za-z0-9_]*' | sed 's|/[^/]*:func | |'
}

status=0
found=false
while read -r -u 3 dir target; do
	[[ $target =~ $pattern ]] || continue
	found=true
	echo "== $dir $target"
	# By default, shrinking one new input can take a minute.
	go -C "$dir" test -run '^$' -fuzz "^$target\$" -fuzztime 30s -fuzzminimizetime 1s "$@" . || {
		echo "FAILED: $dir $target" >&2
		status=1
	}
done 3< <(targets)

if ! $found; then
	echo "No fuzz target matches $pattern." >&2
	exit 2
fi
exit "$status"
