"""A job that every pod's timer starts at night, and that only one of them runs.

Usage: python nightly_job.py REPORT_FILE
"""

import socket
import sys
from datetime import UTC, datetime
from pathlib import Path

import lockbroker

AN_HOUR = 3600


def write_report(path: Path, hold: lockbroker.Hold) -> None:
    with path.open("a") as report:
        for section in ("orders", "refunds", "stock"):
            if not hold.valid:
                return  # leaving the `with` block raises LostError
            print(datetime.now(UTC).date(), section, f"fence={hold.fence}", file=report)


def main() -> None:
    with lockbroker.Client() as client:
        # `wait=0` skips the job while another pod runs it, and `keep` skips it on pods whose
        # timers fire after it has finished. A job that fails keeps nobody out.
        lock = client.lock("job:nightly-report", wait=0, keep=AN_HOUR, label=socket.gethostname())
        try:
            with lock as hold:
                write_report(Path(sys.argv[1]), hold)
        except lockbroker.BusyError:
            print("skipped: another pod has tonight's report")
        else:
            print("done")


if __name__ == "__main__":
    main()
