#!/usr/bin/env bash
# Usage: pin.sh [COMMIT]
#
# Has each nested module require the root at COMMIT, by default HEAD. Users' builds
# ignore the replace line and fetch that commit, so it has to stay on main as it is.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
. scripts/common.sh

commit=$(git rev-parse --verify "${1:-HEAD}^{commit}")
time=$(TZ=UTC git show -s --format=%cd --date=format-local:%Y%m%d%H%M%S "$commit")

# A pseudo-version sorts just after the last release: https://go.dev/ref/mod#pseudo-versions
base=v0.0.0-
if tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' --exclude '*-*' "$commit" 2>/dev/null); then
	base=${tag%.*}.$((${tag##*.} + 1))-0.
fi
require_root "$base$time-${commit:0:12}"
