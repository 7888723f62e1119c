#!/usr/bin/env bash
# Packs the programs of the CMake folder BUILD with all that they load, for any Linux, into OUTPUT.
#
# Debian has no static spdlog, fmt or prometheus-cpp. So the archive has the shared libraries, glibc
# and its loader, and bin/ has a static launcher that runs each program through that loader.
set -euo pipefail
build=${1:?usage: make.sh BUILD OUTPUT}
output=${2:?usage: make.sh BUILD OUTPUT}
here=$(dirname "$0")
# shellcheck source=deploy/libraries.sh
source "$here/../libraries.sh"

name=$("$build/bin/lockbroker" --version | tr ' ' -)-linux-$(uname -m)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/$name

cmake --install "$build" --component runtime --strip --prefix "$root" >/dev/null
mv "$root/bin" "$root/libexec"
mkdir "$root/bin" "$root/lib/loader"

mapfile -t libraries < <(libraries_of "$root"/libexec/*)
loader=$(printf '%s\n' "${libraries[@]}" | grep '/ld-linux')
libc=$(printf '%s\n' "${libraries[@]}" | grep '/libc\.so')
# A host's name-service modules may load these, and they must be of the same glibc.
libraries+=("${libc%/*}"/{libdl.so.2,libpthread.so.0,libresolv.so.2,librt.so.1})
cp --dereference "${libraries[@]}" "$root/lib"

c++ -std=c++20 -Os -static -s -Wl,--gc-sections -o "$stage/launcher" "$here/launcher.cc"
for program in lockbroker lockctl; do
  cp "$stage/launcher" "$root/bin/$program"
  # A process is named after the file that it runs.
  ln -s "../${loader##*/}" "$root/lib/loader/$program"
done

licences=$root/share/lockbroker/licenses
mapfile -t packages < <(packages_of "${libraries[@]}")
# The libraries that are compiled in.
packages+=(libasio-dev grpc-proto)
for package in "${packages[@]}"; do
  install -D -m 644 "/usr/share/doc/$package/copyright" "$licences/$package"
done
# Those files refer to these for the full texts.
cp --recursive --dereference /usr/share/common-licenses "$licences"
{
  echo "The libraries are Debian's, unchanged. These are their packages, and where their source is."
  dpkg-query --show --showformat '${Package}: apt-get source ${source:Package}=${source:Version}\n' \
    "${packages[@]}"
} >"$licences/SOURCES"

mkdir -p "$output"
tar --create --gzip --owner=0 --group=0 --mode=u+w,go=rX --file "$output/$name.tar.gz" \
  --directory "$stage" "$name"
echo "$output/$name.tar.gz"
