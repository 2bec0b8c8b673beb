#!/usr/bin/env bash
# Runs today's soak, with these flags, on the library of the first release. It has
# to fail: that release has faults which the soak is meant to find.
set -euo pipefail
cd "$(dirname "$0")/../../.."

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
first_release=ad116283707d8e87388c47e2ed729c42bf9ef99f
git archive "$first_release" | tar -x -C "$tree"
mkdir -p "$tree/internal/testing"
cp -R internal/testing/lab internal/testing/soak "$tree/internal/testing"
go -C "$tree" run -tags firstrelease ./internal/testing/soak "$@"
