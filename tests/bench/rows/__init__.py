"""Every row of the benchmark, by section, in the order in which they run and are shown."""

from tests.bench.model import Row
from tests.bench.rows import cache, contention, distinct, footprint, paths, spring

SECTIONS: dict[str, list[Row]] = {
    "Distinct names": distinct.ROWS,
    "Contention and modes": contention.ROWS,
    "Cache": cache.ROWS,
    "Spring Boot": spring.ROWS,
    "Topologies and other paths": paths.ROWS,
    "Memory and recovery": footprint.ROWS,
}
ROWS = [row for rows in SECTIONS.values() for row in rows]
