"""Assigns tracked objects to the rows of a fixed-size tensor."""

from collections.abc import Hashable, Sequence

from surggraph.nn import BoxHistory

PREFERRED_SLOT_COUNT = 12
_MAX_IDENTITY = 2**23  # exact in float32


class TrackSlotAllocator:
    """Gives each object a slot and an identity, causally.

    A slot is reused once its object has left the history window or, from 12 slots on, as soon as it is absent.
    """

    def __init__(self) -> None:
        self.assignments: dict[Hashable, tuple[int, int]] = {}  # object -> slot, identity
        self.slot_objects: list[Hashable] = []
        self.last_steps: list[int] = []
        self.last_identity = 0

    @property
    def slot_count(self) -> int:
        return len(self.slot_objects)

    def assign(self, step: int, objects: Sequence[Hashable]) -> list[tuple[int, int]]:
        """Return the slot and the identity of each object that is present at `step`."""
        for key in sorted(objects, key=lambda key: key not in self.assignments):
            if key not in self.assignments:
                self.last_identity = self.last_identity % _MAX_IDENTITY + 1
                self.assignments[key] = self._allocate_slot(step, key), self.last_identity
            self.last_steps[self.assignments[key][0]] = step
        return [self.assignments[key] for key in objects]

    def _allocate_slot(self, step: int, key: Hashable) -> int:
        oldest_step = min(self.last_steps, default=step)
        if step - oldest_step > (0 if self.slot_count >= PREFERRED_SLOT_COUNT else BoxHistory.history_size):
            slot = self.last_steps.index(oldest_step)
            del self.assignments[self.slot_objects[slot]]
            self.slot_objects[slot] = key
            return slot
        self.slot_objects.append(key)
        self.last_steps.append(step)
        return self.slot_count - 1
