#!/usr/bin/env bash
# Usage: gpu-pack.sh BUILD-DIR
# Packs what gpu-check.sh runs, with all the shared libraries but the C library's own.
set -euo pipefail

build=$1
pack=$build/gpu-check
rm -rf "$pack"
mkdir -p "$pack"/{lib,tests}
cp "$(dirname "$0")"/{gpu-check.sh,pytorch.py} "$pack"
cp -a "$build/bin" "$pack"
strip -o "$pack/tests/unit" "$build/tests/unit"
strip -o "$pack/tests/bench" "$build/tests/bench"
ldd "$pack"/tests/* "$pack"/bin/nnetkit* |
  awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|mvec)\.so/ { print $3 }' |
  sort -u | xargs cp -t "$pack/lib"
tar -C "$build" -czf "$pack.tar.gz" gpu-check
rm -rf "$pack"
echo "Wrote $pack.tar.gz; unpack it, and run gpu-check/gpu-check.sh"
