"""A broker whose wall clock can be set, by Debian's libfaketime."""

import os
from pathlib import Path

from tests.support import Broker


class SkewableBroker(Broker):
    def _spawn(self, command, env=None):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        assert library, "libfaketime is not installed"
        if not self._offset_file.exists():
            self.skew(0)
        faked = {
            "LD_PRELOAD": library,
            "FAKETIME_TIMESTAMP_FILE": self._offset_file,
            "FAKETIME_CACHE_DURATION": 1,
            "FAKETIME_DONT_FAKE_MONOTONIC": 1,
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        super()._spawn(command, faked | (env or {}))

    @property
    def _offset_file(self):
        return self.folder / "clock-offset"

    def skew(self, seconds):
        """Within a second, its wall clock is off by that much."""
        draft = self._offset_file.with_suffix(".new")
        draft.write_text(f"{seconds:+d}\n")
        draft.replace(self._offset_file)

    def kill(self):
        super().kill()
        for leftover in Path("/dev/shm").glob(f"*faketime_???_{self.pid}"):
            leftover.unlink(missing_ok=True)
