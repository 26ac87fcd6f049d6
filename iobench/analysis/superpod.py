"""Which of NVIDIA's SuperPOD storage tiers a result reaches, for one node and in total."""

from collections.abc import Sequence
from dataclasses import dataclass

from iobench.analysis.best import has_small_requests
from iobench.analysis.caveats import CAVEATS, caveats_of
from iobench.analysis.headlines import finished
from iobench.analysis.measurements import Measurement, Spread
from iobench.catalogue.superpod import Scope, Tier, all_scopes
from iobench.results.model import Run

_DISQUALIFYING = (CAVEATS["errors"], CAVEATS["unverified-direct"])


@dataclass(frozen=True)
class Bandwidth:
    """The evidence for one direction."""

    measured: Measurement
    gb_per_second: Spread
    is_mean: bool  # over several machines, of which one alone might get more


@dataclass(frozen=True)
class Standing:
    scope: Scope
    read: Bandwidth | None
    write: Bandwidth | None
    withheld: str | None  # why no tier can be named

    @property
    def machines(self) -> int:
        """The most client machines in the evidence."""
        evidence = filter(None, (self.read, self.write))
        return max((each.measured.example.machines for each in evidence), default=0)

    def _highest(self, figure: str) -> Tier | None:
        if self.withheld or not self.read or not self.write:
            return None
        read, write = (getattr(each.gb_per_second, figure) for each in (self.read, self.write))
        reached = [
            tier
            for tier in self.scope.tiers
            if read >= tier.read_gb_per_second and write >= tier.write_gb_per_second
        ]
        return reached[-1] if reached else None

    @property
    def tier(self) -> Tier | None:
        """The highest tier whose read and write figures the medians both reach."""
        return self._highest("median")

    @property
    def below_lowest(self) -> list[str]:
        """The directions that miss the lowest tier. One is enough, whatever the other did."""
        lowest = self.scope.tiers[0]
        needs = {
            "reads": (self.read, lowest.read_gb_per_second),
            "writes": (self.write, lowest.write_gb_per_second),
        }
        return [
            name for name, (got, need) in needs.items() if got and got.gb_per_second.median < need
        ]

    @property
    def holds_in_every_repeat(self) -> bool:
        return self._highest("low") == self.tier


def _objection(measured: Measurement) -> str | None:
    grave = (c for c in caveats_of(measured) if c.effect == "overstates" or c in _DISQUALIFYING)
    return next((caveat.text for caveat in grave), None)


def _evidence(among: Sequence[Measurement], *, per_node: bool) -> Bandwidth | None:
    """Return the fastest measurement that nothing may have flattered."""

    def bandwidth(measured: Measurement) -> Bandwidth:
        # Client nodes that share a machine are one node to NVIDIA.
        machines = max(measured.example.machines, 1) if per_node else 1
        speeds = [run.bytes_per_second / machines / 1e9 for run in measured.runs]
        return Bandwidth(measured, Spread(speeds), machines > 1)

    usable = (bandwidth(measured) for measured in among if not _objection(measured))
    return max(usable, key=lambda each: each.gb_per_second.median, default=None)


def _standing(scope: Scope, found: Sequence[Measurement]) -> Standing:
    per_node, reasons = scope.nodes == 1, []
    if not per_node:
        several = [m for m in found if m.example.machines > 1]
        if not (found := [m for m in several if m.example.sharing != "local"]):
            why = "each node used its own drives" if several else "one machine made all the load"
            return Standing(scope, None, None, why)
    evidence = []
    for writes, name in ((False, "read"), (True, "write")):
        among = [m for m in found if m.example.writes == writes]
        evidence.append(best := _evidence(among, per_node=per_node))
        if not among:
            reasons.append(
                f"no large {name}s were measured" + " on several machines" * (not per_node)
            )
        elif not best:
            reasons.append(_objection(max(among, key=lambda m: m.bytes_per_second)) or "")
    return Standing(scope, evidence[0], evidence[1], "; ".join(dict.fromkeys(reasons)) or None)


def standings(runs: Sequence[Run]) -> list[Standing]:
    """Return a standing for each scope, or none if the result has no large reads or writes."""
    # Small requests and a set rate do not try for the most bandwidth.
    found = finished(runs, lambda run: run.is_plain and not (has_small_requests(run) or run.rate))
    return [_standing(scope, found) for scope in all_scopes()] if found else []
