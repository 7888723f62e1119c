#!/bin/sh
# Usage: tests/fuzz/run.sh SECONDS [config|token|session]...
# Runs each fuzzer for that long. Corpora and failing inputs stay in build/fuzz; to replay one,
# run build/fuzz/FUZZER FILE.
set -eu

seconds=${1:?usage: run.sh SECONDS [config|token|session]...}
shift
[ $# -gt 0 ] || set -- config token session
cd "$(dirname "$0")/../.."
build=build/fuzz

cmake -S tests/fuzz -B $build -G Ninja --log-level=WARNING \
  -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
cmake --build $build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"

mkdir -p $build/corpus/config
cp config/*.yml tests/fuzz/seeds/config/* $build/corpus/config
for fuzzer; do
  mkdir -p "$build/corpus/$fuzzer"
  log=$build/$fuzzer.log
  if ! "$build/$fuzzer" -max_total_time="$seconds" -timeout=20 -malloc_limit_mb=128 -max_len=2048 \
    -len_control=0 -artifact_prefix="$build/$fuzzer-" "$build/corpus/$fuzzer" >"$log" 2>&1; then
    tail -n 80 "$log"
    exit 1
  fi
  echo "$fuzzer: $(tail -n 1 "$log")"
done
