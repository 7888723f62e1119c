"""A broker and a Redis whose wall clocks can be set, by skewed_clock.cc."""

import os
import struct

from tests.support import BIN, Broker, Redis


class _Skewable:
    def _spawn(self, command, env=None):
        if not self._offset_file.exists():
            self._offset_file.write_bytes(bytes(8))
        skewed = {
            "LD_PRELOAD": BIN / "libskewed_clock.so",
            "CLOCK_OFFSET_FILE": self._offset_file,
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        super()._spawn(command, skewed | (env or {}))

    @property
    def _offset_file(self):
        return self.folder / "clock-offset"

    def skew(self, seconds):
        """From now on, its wall clock is off by that much."""
        with self._offset_file.open("r+b") as file:
            file.write(struct.pack("q", seconds))


class SkewableBroker(_Skewable, Broker):
    pass


class SkewableRedis(_Skewable, Redis):
    pass
