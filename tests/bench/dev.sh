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
  rm -rf "${out:?}/$1/lib"
  mvn --quiet --batch-mode --file "$1/pom.xml" dependency:copy-dependencies \
    -DoutputDirectory="$out/$1/lib"
}

# Builds the worker in the folder $1 against our jars in $2. Its other sources are those in java.
build_for_jvm() {
  local worker=$1 client=$2 stamp=$out/$1/arguments
  install "$worker/pom.xml" copy_jars "$worker"
  [[ -f $stamp && -z $(find java "$worker" "${client%%:*}" -newer "$stamp") ]] && return
  javac -Xlint:all,-path,-classfile -Werror -proc:none -parameters -sourcepath java \
    -cp "$client:$out/$worker/lib/*" -d "$out/$worker/classes" "$worker"/bench/*.java
  # The JVM does not expand wildcards in a file of arguments.
  local jars=("$out/$worker"/lib/*.jar)
  (IFS=: && printf -- '-cp "%s"\n' "$out/$worker/classes:$client:${jars[*]}") >"$stamp"
}

build_java() {
  "$root/client/java/dev.sh" build
  build_for_jvm java "$(<"$root/build/clients/java/classpath")"
}

build_spring() {
  "$root/client/java/dev.sh" build
  local jars=("$root"/client/java/{spring,shaded}/target/lockbroker-*.jar)
  build_for_jvm spring "$(IFS=: && echo "${jars[*]}")"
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
    --no-deps --upgrade --target "$out/python" --requirement python/requirements.txt
}

lint_go() {
  diff <(gofmt -d go) /dev/null
  go vet -C go .
}

# The compiler's warnings are errors.
lint_java() { build_java; }
lint_spring() { build_spring; }

# client/node/dev.sh runs Biome on this folder too.
lint_node() { node --check node/worker.mjs; }

lint_python() {
  "$venv/bin/ruff" check .
  "$venv/bin/ruff" format --check .
  (cd "$root" && "$venv/bin/mypy" --config-file tests/bench/mypy.ini)
}

verb=${1:-}
if [[ $verb != build && $verb != lint ]]; then
  echo "Usage: $0 build|lint [go|java|spring|node|python...]" >&2
  exit 2
fi
languages=("${@:2}")
if ((${#languages[@]} == 0)); then
  for pair in python:python3 go:go java:mvn spring:mvn node:npm; do
    if command -v "${pair#*:}" >/dev/null; then languages+=("${pair%:*}"); fi
  done
fi
for language in "${languages[@]}"; do "${verb}_$language"; done
