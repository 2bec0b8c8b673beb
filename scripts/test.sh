#!/usr/bin/env bash
# Runs the tests of every module under the race detector.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

if ((EUID != 0)); then
	echo "Not root: tests on real SSH servers will be skipped." >&2
fi

status=0
for module in $(modules); do
	# A cached result knows nothing of the servers installed since. The tests mostly
	# wait, so more run at once than there are cores.
	go -C "$module" test -race -count=1 -timeout 30m -p 3 -parallel 6 ./... || status=1
done
exit "$status"
