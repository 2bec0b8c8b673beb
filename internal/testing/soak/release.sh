#!/usr/bin/env bash
# Runs today's soak, with these flags, on the library of the first release. It has
# to fail: that release has faults which the soak is meant to find.
set -euo pipefail
cd "$(dirname "$0")/../../.."

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
git archive "$(cat api/RELEASE)" | tar -x -C "$tree"
mkdir -p "$tree/internal/testing"
cp -R internal/testing/lab internal/testing/soak "$tree/internal/testing"
go -C "$tree" run -tags firstrelease ./internal/testing/soak "$@"
