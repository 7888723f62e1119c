#!/usr/bin/env bash
# Usage: dev.sh build|lint|generate. Needs build/venv, which ./dev makes.
set -euo pipefail
cd "$(dirname "$0")/../.."
venv=$PWD/build/venv
out=$PWD/build/clients/python
source=client/python/src

# Installs the pinned tools into a folder of their own: they need another protobuf than the tests.
install() {
  local folder=$out/$1
  shift
  [[ -f $folder/wanted && $(<"$folder/wanted") == "$*" ]] && return
  rm -rf "$folder"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --target "$folder" "$@"
  echo "$*" >"$folder/wanted"
}

case ${1:-} in
  build)
    mkdir -p "$out"
    printf '#!/usr/bin/env bash\nPYTHONPATH=%q exec %q %q "$@"\n' "$PWD/$source" "$venv/bin/python" \
      "$PWD/tests/clients/drivers/python/driver.py" >"$out/conformance_driver"
    chmod +x "$out/conformance_driver"
    ;;
  lint)
    install types types-grpcio==1.85.0.20261028 types-protobuf==7.37.0.20261227
    "$venv/bin/ruff" check client/python tests/clients
    "$venv/bin/ruff" format --check client/python tests/clients
    PYTHONPATH=$out/types "$venv/bin/mypy" --config-file client/python/pyproject.toml \
      --cache-dir "$out/mypy" $source client/python/examples
    ;;
  generate)
    # Stubs demand a runtime no older than their generator, so this is the oldest that we support.
    install generator grpcio-tools==1.71.2 protobuf==5.29.6
    PYTHONPATH=$out/generator "$venv/bin/python" -m grpc_tools.protoc \
      -Iproto --python_out=$source --grpc_python_out=$source \
      --pyi_out=$source proto/lockbroker/v1/broker.proto
    ;;
  *)
    echo "Usage: $0 build|lint|generate" >&2
    exit 2
    ;;
esac
