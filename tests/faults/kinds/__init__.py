"""The faults. Each is a function of the Stage and a Random, and has healed when it returns.

They stay clear of what no running broker could know. Through every loss of data, some broker that
knows the fleet's leases and the long holds can reach Redis.
"""

from tests.faults.kinds import data, failovers, mixtures, processes, traffic  # noqa: F401
from tests.faults.kinds.catalogue import AFTER_RECOVERY, FAULTS

__all__ = ["AFTER_RECOVERY", "FAULTS"]
