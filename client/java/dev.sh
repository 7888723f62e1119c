#!/usr/bin/env bash
# Usage: dev.sh build|lint|generate
set -euo pipefail
cd "$(dirname "$0")/../.."
out=$PWD/build/clients/java
tests=tests/clients/drivers/java
starter=client/java/spring
spring=tests/clients/drivers/spring
shop=client/java/examples/shop
peers=tests/interop/java
quick_start=(-XX:TieredStopAtLevel=1 -Xshare:auto -XX:+UseSerialGC)

maven() {
  MAVEN_OPTS="${MAVEN_OPTS:-} ${quick_start[*]}" mvn --batch-mode --quiet --file $tests/pom.xml "$@"
}

# Runs the command in $2 unless the files that follow are as they were when step $1 last passed.
if_changed() {
  local stamp=$out/$1.stamp sums
  sums=$(pwd && find client/java/dev.sh "${@:3}" -name target -prune -o -type f -print0 |
    sort -z | xargs -0 sha256sum)
  [[ -f $stamp && $(<"$stamp") == "$sums" ]] && return
  "$2"
  echo "$sums" >"$stamp"
}

# Writes the program $1, which runs class $3 on the class path $2.
launcher() {
  printf '#!/bin/sh\nexec java %s -cp "%s" %s "$@"\n' "${quick_start[*]}" "$2" "$3" >"$out/$1"
  chmod +x "$out/$1"
}

compile() { javac "${quick_start[@]/#/-J}" --release 17 -proc:none -Xlint:all,-path -Werror "$@"; }

build_jars() {
  maven package org.apache.maven.plugins:maven-dependency-plugin:3.11.0:build-classpath \
    -Dmdep.outputFile=target/classpath
  cp client/java/target/lockbroker-client-*.jar "$out/lockbroker-client.jar.new"
  mv "$out/lockbroker-client.jar"{.new,}
  echo "$out/lockbroker-client.jar:$(<client/java/target/classpath)" >"$out/classpath"
  launcher shop "$PWD/$shop/target/classes:$(<$shop/target/classpath)" shop.Shop
}

build_tests() {
  local library junit
  library=$(<"$out/classpath") junit=$(<$tests/target/classpath)
  awk '/^## /{here = $0 == "## Bare stubs"} /^```/{code = !code; next} here && code' \
    docs/clients/java.md >"$out/BareHold.java"
  compile -cp "$library:$junit" -d "$out/classes" $tests/*.java "$out/BareHold.java"
  launcher conformance_driver "$out/classes:$library" ConformanceDriver
  launcher bare_hold "$out/classes:$library" BareHold
  launcher junit "$out/classes:$library:$junit" org.junit.platform.console.ConsoleLauncher
}

# The jars that Maven resolved for the project $1, less those that match $2.
jars_of() { tr : '\n' <"$1/target/classpath" | grep -v "$2" | paste -sd :; }

# The tests are compiled once, against Boot 3 as the starter is, and run on both.
build_spring_tests() {
  local ours version classes=$out/spring-classes
  local -A projects=([3]=$spring/boot3 [4]=$spring)
  ours=$(printf '%s:' "$PWD"/client/java/{spring,shaded}/target/lockbroker-*.jar)
  ours+=$(tr : '\n' <$tests/target/classpath | grep junit)
  rm -rf "$classes"
  compile -parameters -Xlint:-classfile,-auxiliaryclass -d "$classes" $spring/*.java \
    -cp "$ours:$(<$spring/boot3/target/classpath)"
  for version in 3 4; do
    launcher "junit_boot$version" "$classes:$ours:$(jars_of "${projects[$version]}" spring-cloud)" \
      org.junit.platform.console.ConsoleLauncher
    launcher "resolve_redis_boot$version" \
      "classes:$classes:$(jars_of "${projects[$version]}" 'actuator\|micrometer-metrics')" ResolveRedis
  done
}

build_peer() {
  compile -Xlint:-classfile -cp "$(<$peers/target/classpath)" -d "$out/peer-classes" $peers/*.java
  launcher peer "$out/peer-classes:$(<$peers/target/classpath)" Peer
}

build() {
  mkdir -p "$out"
  [[ -f client/java/target/classpath ]] || rm -f "$out"/*.stamp
  if_changed jars build_jars proto/lockbroker client/java/src $starter $shop \
    {client/java{,/shaded},$tests,$spring{,/boot3},$peers}/pom.xml
  if_changed spring build_spring_tests "$out/jars.stamp" $spring
  if_changed tests build_tests "$out/jars.stamp" $tests docs/clients/java.md
  if_changed peer build_peer $peers
}

case ${1:-} in
  build) build ;;
  lint)
    build # javac's warnings are errors
    maven --non-recursive checkstyle:check
    ;;
  generate) ;; # Maven generates the stubs in each build, and none are committed
  *)
    echo "Usage: $0 build|lint|generate" >&2
    exit 2
    ;;
esac
