"""What the runtime must know about each kind of decomposing network."""

from dataclasses import dataclass
from typing import ClassVar

# The columns of what `daylight` is told about a point or a cell.
POSITION, NORMAL, OPENNESS, SUNLIGHT, COLOUR = (
    slice(0, 3),
    slice(3, 6),
    slice(6, 8),
    slice(8, 13),
    slice(13, 17),
)
FACTS = COLOUR.stop
ROUND_INPUTS = ("round", "context", "around", "greetings", "facts", "state", "neighbours")
ROUND_OUTPUTS = ("new_state", "new_greetings", "verdict")

PLD_ELEVATIONS, PLD_AZIMUTHS = 9, 36
TRANSFORMER_LEVELS, TRANSFORMER_NEIGHBOURS = 4, 16
TRANSFORMER_CELLS = 16_384  # in one run


@dataclass(frozen=True)
class DaylightPlan:
    kind: ClassVar[str] = "daylight"
    command: ClassVar[str] = "decompose"

    levels: tuple[int, ...]  # the grid that each round works on; 0 is the points themselves
    context_after: int  # the round whose mean state, over the whole cloud, all later ones are told
    state_size: int
    greeting_size: int


@dataclass(frozen=True)
class IpcdPlan:
    kind: ClassVar[str] = "ipcd"
    command: ClassVar[str] = "decompose"

    uses_pld: bool
