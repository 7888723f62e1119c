"""Every row of the benchmark, in the order in which they run."""

from tests.bench.model import Row
from tests.bench.rows import cache, contention, distinct, fleet, footprint, paths, pods, spring

# By their slot in docs/benchmarks.md, the rows whose headlines make a table.
SECTIONS: dict[str, list[Row]] = {
    "fair": contention.ROWS,
    "many-callers": distinct.ROWS,
    "cache": cache.ROWS,
    "spring": spring.ROWS,
    "footprint": footprint.ROWS,
    "fleet": fleet.ROWS,
}
ROWS = [*pods.ROWS, *(row for rows in SECTIONS.values() for row in rows), *paths.ROWS]
