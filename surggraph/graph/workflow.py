"""The workflow of a procedure: which stages (phases and steps) it has, and in which order."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

from surggraph.graph.durations import Duration, parse_duration

NAME_LISTS = ("steps", "extra_steps", "requires", "involves")
"""The fields of `Stage` that list other labels."""

type Sequence = tuple[tuple[str, ...], ...]
"""The positions of an order. Each holds one stage, or several alternatives."""


@dataclass(frozen=True)
class Stage:
    """One entry under `workflow`. docs/workflow.md explains the fields."""

    name: str
    steps: tuple[str, ...] = ()
    extra_steps: tuple[str, ...] = ()
    optional: bool = False
    repeatable: bool = False
    anytime: bool = False
    instead_of: str | None = None
    requires: tuple[str, ...] = ()
    involves: tuple[str, ...] = ()
    duration: str = ""
    description: str = ""

    @cached_property
    def parsed_duration(self) -> Duration | None:
        return parse_duration(self.duration) if self.duration else None

    def map_names(self, get_name: Callable[[str], str | None]) -> Stage:
        """Rename the labels that this stage refers to, and drop those for which `get_name` returns None."""
        lists = {field: tuple(filter(None, map(get_name, getattr(self, field)))) for field in NAME_LISTS}
        instead_of = self.instead_of and get_name(self.instead_of)
        return replace(self, name=get_name(self.name) or self.name, instead_of=instead_of, **lists)  # type: ignore[arg-type]


class Workflow:
    """What follows from the kinds' orders and the stages.

    Attributes:
        sequences: each kind's order. A kind without one gets the `steps` of its phases, in the order of the phases.
        ranks: each stage's position in its sequence. Alternatives share one.
        alternatives: for each stage, those that may be done instead of it.
        parents: the phase that lists each step, or its alternative, under `steps`.
    """

    def __init__(self, orders: Iterable[tuple[str, ...]], stages: Mapping[str, Stage]) -> None:
        self.stages = stages
        alternatives = defaultdict(list)
        for stage in stages.values():
            if stage.instead_of:
                alternatives[stage.instead_of].append(stage.name)
        self.alternatives = dict(alternatives)
        self.parents = {
            name: stage.name
            for stage in stages.values()
            for step in stage.steps
            for name in (step, *alternatives[step])
        }
        self.sequences: list[Sequence] = []
        self.ranks: dict[str, int] = {}
        pending_orders = [order for order in orders if order]
        for order in pending_orders:
            if any(name in self.ranks for name in order):
                continue
            positions = ((name, *alternatives[name]) for name in order if self[name].instead_of not in order)
            self.sequences.append(sequence := tuple(positions))
            self.ranks |= {name: rank for rank, names in enumerate(sequence) for name in names}
            if steps := tuple(dict.fromkeys(step for names in sequence for name in names for step in self[name].steps)):
                pending_orders.append(steps)

    def __getitem__(self, name: str) -> Stage:
        """A stage without an entry has the defaults."""
        return self.stages.get(name) or Stage(name)

    def iterate_successions(self) -> Iterator[tuple[str, str]]:
        """Yield the pairs of stages in which the second usually follows the first."""
        for sequence in self.sequences:
            for earlier, later in pairwise(sequence):
                yield from product(earlier, later)

    def iterate_hyperedges(self) -> Iterator[dict[str, tuple[str, ...]]]:
        """Yield each hyperedge as a map from role to members."""
        for earlier, later in self.iterate_successions():
            yield {"before": (earlier,), "after": (later,)}
        for stage in self.stages.values():
            for field in (*NAME_LISTS, "instead_of"):
                if names := getattr(stage, field):
                    yield {"stage": (stage.name,), field: (names,) if isinstance(names, str) else names}
