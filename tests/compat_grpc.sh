#!/usr/bin/env bash
# Usage: tests/compat_grpc.sh [pytest arguments]
# Builds the broker on conda-forge's current gRPC, Protobuf and Abseil, and runs the stream tests.
# It needs micromamba, and the packages and build/venv that ./dev installs.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/build/conda/grpc
build=build/compat-grpc
[[ -x $prefix/bin/grpc_cpp_plugin ]] ||
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge libgrpc

export PKG_CONFIG_PATH=$prefix/lib/pkgconfig CCACHE_BASEDIR=$PWD
# Debian's pkg-config would take minutes to walk every path through Abseil's libraries.
export PKG_CONFIG_MAXIMUM_TRAVERSE_DEPTH=3
echo "==> Building on gRPC $(pkg-config --modversion grpc++)" >&2
# These libraries need the newer libstdc++ that lies beside them. Nothing is measured, so nothing is
# optimised.
cmake -S . -B $build -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_CXX_FLAGS=-DNDEBUG -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
  -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_FIND_PACKAGE_PREFER_CONFIG=ON \
  -DCMAKE_EXE_LINKER_FLAGS="-fuse-ld=mold -L$prefix/lib -Wl,-rpath,$prefix/lib"
cmake --build $build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target lockbroker

# The test that is left out awaits a line about a failed handshake, which this gRPC does not log.
LOCKBROKER_BIN=$build/bin PYTHONPATH=$PWD:$PWD/client/python/src build/venv/bin/pytest -n 2 \
  --deselect tests/integration/test_security.py::TestTls::test_only_a_client_that_trusts_the_broker \
  tests/integration/test_{streams,stream_ends,sessions,restarts,listeners,loss,requests,security}.py "$@"
