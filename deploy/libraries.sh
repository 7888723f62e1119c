# shellcheck shell=bash
# For the scripts that ship the programs together with this Debian's libraries.

# The files that the given programs load, the loader among them.
libraries_of() { ldd "$@" | grep -oP '/\S+(?= \(0x)' | sort -u; }

# The packages that the given libraries come from.
packages_of() {
  local library
  for library; do
    # dpkg knows some files under /lib and others under /usr/lib.
    dpkg-query --search "*${library#/usr}" | grep -v '^diversion' | cut -d: -f1
  done | sort -u
}
