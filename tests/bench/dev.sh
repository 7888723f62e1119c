#!/usr/bin/env bash
# Usage: dev.sh build|lint [LANGUAGE...]
# The benchmark's workers and their peers, in build/bench: by default, those whose toolchains are
# here. CMake builds the C++ one.
set -euo pipefail
cd "$(dirname "$0")"
root=$(cd ../.. && pwd)
out=$root/build/bench
venv=$root/build/venv

# Runs the command unless it has succeeded since the file that lists its dependencies changed.
install() {
  local list=$1 stamp=$out/$1.installed
  shift
  cmp -s "$list" "$stamp" && return
  mkdir -p "$(dirname "$stamp")"
  "$@"
  cp "$list" "$stamp"
}

build_go() { go build -C go -o "$out/go/worker" .; }

copy_jars() {
  rm -rf "$out/java/lib"
  mvn --quiet --batch-mode --file java/pom.xml dependency:copy-dependencies \
    -DoutputDirectory="$out/java/lib"
}

build_java() {
  "$root/client/java/dev.sh" build
  install java/pom.xml copy_jars
  local client stamp=$out/java/arguments
  client=$(<"$root/build/clients/java/classpath")
  [[ -f $stamp && -z $(find java "${client%%:*}" -newer "$stamp") ]] && return
  javac -Xlint:all,-path,-classfile -Werror -proc:none -cp "$client:$out/java/lib/*" \
    -d "$out/java/classes" java/bench/*.java
  # The JVM does not expand wildcards in a file of arguments.
  local jars=("$out"/java/lib/*.jar)
  (IFS=: && printf -- '-cp "%s"\n' "$out/java/classes:$client:${jars[*]}") >"$stamp"
}

install_node_peers() {
  cp node/package.json node/package-lock.json "$out/node"
  npm ci --prefix "$out/node" --ignore-scripts --loglevel=error
}

build_node() {
  "$root/client/node/dev.sh" build
  install node/package-lock.json install_node_peers
  ln -sfn "$root/client/node" "$out/node/node_modules/lockbroker"
  cp node/worker.mjs "$out/node"
}

# Outside the venv, so that only the benchmark's redis-py finds the faster parser.
build_python() {
  install python/requirements.txt "$venv/bin/pip" install --quiet --disable-pip-version-check \
    --upgrade --target "$out/python" --requirement python/requirements.txt
}

lint_go() {
  diff <(gofmt -d go) /dev/null
  go vet -C go .
}

# The compiler's warnings are errors.
lint_java() { build_java; }

# client/node/dev.sh runs Biome on this folder too.
lint_node() { node --check node/worker.mjs; }

lint_python() {
  "$venv/bin/ruff" check .
  "$venv/bin/ruff" format --check .
  (cd "$root" && "$venv/bin/mypy" --config-file tests/bench/mypy.ini)
}

verb=${1:-}
if [[ $verb != build && $verb != lint ]]; then
  echo "Usage: $0 build|lint [go|java|node|python...]" >&2
  exit 2
fi
languages=("${@:2}")
if ((${#languages[@]} == 0)); then
  for pair in python:python3 go:go java:mvn node:npm; do
    if command -v "${pair#*:}" >/dev/null; then languages+=("${pair%:*}"); fi
  done
fi
for language in "${languages[@]}"; do "${verb}_$language"; done
