#!/usr/bin/env bash
# Runs the tests of every module, under the race detector but for the heavy ones.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

# These move much data, or repeat one suite on many hosts, and the race detector would
# triple their cost. Lighter tests take the same Go code through it.
heavy=(
	Hosts Upgrade SnippetsCompile CasesStageAndTheirTasksCanBeSent
	Memory Local SudoOnATerminal
	FileConformance PodmanConforms ChrootConforms TheSystemsSSHConforms AContainerOnAnSSHHostConforms
	TwoThousandHostsWith256Descriptors MirrorMakesWhatRsyncMakes InterruptedMirrorLeavesEachFileOldOrWhole OnlyChangedBlocksMove
	UploadsFollowTheModel SourceThatChangesMidwayIsNotInstalled AProgramThatHoldsMostDescriptors
	FiveBrokenHostsHoldUpNoneOfAHundred BadUsageIsNamedBeforeAnythingRuns
	HostsAgreesWithAnsibleOnInventories WorkIsBounded AnIncludeBombIsRefused
)
names="Test($(IFS='|' && echo "${heavy[*]}"))"
mapfile -t heavy_packages < <(sources '*_test.go' | xargs grep -lE "^func $names\(" | sed 's|^|./|; s|/[^/]*$||' | sort -ru)

if ((EUID != 0)); then
	echo "Not root: tests on real SSH servers will be skipped." >&2
fi

# A cached result knows nothing of the servers installed since. The tests often wait,
# so twelve run at once. Many more would starve the hosts, which have deadlines to keep.
# lint.sh runs vet.
flags=(-count=1 -timeout 30m -parallel 4 -vet=off)
# Linux shares the processor out by session, and each login on a test's host is one. In
# this script's session, all the tests together would get no more than one login does.
if have setsid && have setpriv; then
	flags+=(-exec 'setsid setpriv --pdeathsig TERM')
fi

go test "${flags[@]}" -p 1 -run "^$names$" "${heavy_packages[@]}" &
without_race=$!
status=0
flags+=(-race -skip "^$names$")
export GORACE="atexit_sleep_ms=0 ${GORACE:-}" # or each package waits a second at its exit
go test "${flags[@]}" -p 2 ./runner ./transport/... ./... || status=1 # the longest first
for module in $(nested_modules); do
	go -C "$module" test "${flags[@]}" ./... || status=1
done
wait "$without_race" || status=1
exit "$status"
