"""Reduces samples to one time per case and implementation, at a common core distance."""

import statistics
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from bench.driver.catalog import Case
from bench.driver.implementations import is_peer

NEAR, FAR = "near", "far"
MOVED = "moved"  # of a sample: the distance changed while it was taken
ANY = "any"  # of a sample: the distance is irrelevant, or the measurement is too long for it
MIXED = "mixed"  # of a comparison: the implementations have no distance in common


class Sample(NamedTuple):
    ns: float
    distance: str


def classify_distance(before: float, after: float, near_ns: float) -> str:
    return NEAR if max(before, after) < near_ns else FAR if min(before, after) >= near_ns else MOVED


@dataclass
class Record:
    """The samples, failures and timeouts of one case, by implementation."""
    case: Case
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    capped: set[str] = field(default_factory=set)

    def get_times(self, name: str, distance: str) -> list[float]:
        return [sample.ns for sample in self.samples.get(name, [])
                if distance == MIXED or sample.distance in (distance, ANY)]

    def list_successful_names(self) -> list[str]:
        """Returns the implementations that have samples and no failure."""
        return [name for name in self.samples if name not in self.failures]

    def select_distance(self) -> str:
        """Returns the distance that maximizes the minimum sample count over implementations."""
        return max((NEAR, FAR), key=lambda distance: sorted(
            len(self.get_times(name, distance)) for name in self.list_successful_names()))


class Comparison(NamedTuple):
    case: Case
    distance: str
    times: dict[str, float]

    @property
    def best_peer(self) -> Optional[str]:
        peers = [(ns, name) for name, ns in self.times.items() if is_peer(name)]
        return min(peers)[1] if peers else None

    def get_ratio(self, name: str, other: Optional[str] = None) -> Optional[float]:
        """How many times faster `name` is than `other`, which by default is the best peer."""
        other = other or self.best_peer
        if other is None or other not in self.times or name not in self.times:
            return None
        return self.times[other] / self.times[name]


def compare_samples(record: Record, preferred: Optional[str] = None) -> Comparison:
    names = record.list_successful_names()
    distance = next((distance for distance in (preferred, record.select_distance())
                     if distance and all(record.get_times(name, distance) for name in names)),
                    MIXED)
    times = {name: statistics.median(record.get_times(name, distance)) for name in names}
    if all(sample.distance == ANY for name in names for sample in record.samples[name]):
        distance = ANY
    return Comparison(record.case, distance, times)
