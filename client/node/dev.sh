#!/usr/bin/env bash
# Usage: dev.sh build|lint|generate
set -euo pipefail
cd "$(dirname "$0")"
root=$(cd ../.. && pwd)
out=$root/build/clients/node
PATH=$PWD/node_modules/.bin:$PATH

install() {
  cmp -s package-lock.json node_modules/.installed && return
  npm ci --ignore-scripts --loglevel=error
  cp package-lock.json node_modules/.installed
}

case ${1:-} in
  build)
    install
    npm run --silent build
    # The driver imports the package by its name, as an application does.
    mkdir -p "$out/node_modules"
    ln -sfn "$PWD" "$out/node_modules/lockbroker"
    cp "$root/tests/clients/drivers/node/driver.mjs" "$out"
    # shellcheck disable=SC2016 # expanded when the driver starts
    printf '#!/bin/sh\nexec node --expose-gc "$(dirname "$0")/driver.mjs"\n' >"$out/conformance_driver"
    chmod +x "$out/conformance_driver"
    ;;
  lint)
    install
    npm run --silent build
    tsc --project tsconfig.examples.json
    biome ci --error-on-warnings --config-path . ./*.mjs src examples test "$root/tests/clients" "$root/tests/bench"
    ;;
  generate)
    install
    pbf "$root/proto/lockbroker/v1/broker.proto" >generated/broker.js
    pbf --dts "$root/proto/lockbroker/v1/broker.proto" >generated/broker.d.ts
    ;;
  *)
    echo "Usage: $0 build|lint|generate" >&2
    exit 2
    ;;
esac
