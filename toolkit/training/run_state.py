"""Where a run stands: all that it needs to go on, besides tensors."""

import json
from dataclasses import asdict, dataclass, field

from edgenmt.toolkit.data.order import Position
from edgenmt.toolkit.training.dev_score import DevScore
from edgenmt.toolkit.training.metrics import Measurement
from edgenmt.toolkit.training.schedule import Plateau


@dataclass
class RunState:
    position: Position
    plateau: Plateau = field(default_factory=Plateau)
    step: int = 0
    minutes: float = 0.0
    loss: float = 0.0  # summed since the last measurement,
    tokens: int = 0  # over this many target tokens
    best: DevScore | None = None
    history: list[Measurement] = field(default_factory=list)

    def serialize(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def parse(cls, content: bytes) -> "RunState":
        fields = json.loads(content)
        return cls(
            Position(**fields["position"]),
            Plateau(**fields["plateau"]),
            **{name: fields[name] for name in ("step", "minutes", "loss", "tokens")},
            best=fields["best"] and DevScore(**fields["best"]),
            history=[Measurement(**row) for row in fields["history"]],
        )
