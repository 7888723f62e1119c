#!/usr/bin/env bash
# Makes ROOT a whole file system for the programs in ROOT/usr/bin, from this Debian's files.
set -euo pipefail
root=${1:?usage: add-libraries.sh ROOT}
# shellcheck source=deploy/libraries.sh
source "$(dirname "$0")/../libraries.sh"

mapfile -t libraries < <(libraries_of "$root"/usr/bin/*)
cp --parents --dereference "${libraries[@]}" "$root"

# The roots for a Redis with a public certificate, where OpenSSL looks for them.
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"

# Each library's licence, and its package's record where vulnerability scanners look for one.
mkdir -p "$root/var/lib/dpkg/status.d"
packages_of "${libraries[@]}" | while read -r package; do
  dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
  install -D -m 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
done
install -D -m 644 /etc/os-release "$root/etc/os-release"

echo 'lockbroker:x:65532:65532::/:/sbin/nologin' >"$root/etc/passwd"
echo 'lockbroker:x:65532:' >"$root/etc/group"
# A volume mounted here for the unix socket takes this owner.
install -d -o 65532 -g 65532 "$root/run/lockbroker"
