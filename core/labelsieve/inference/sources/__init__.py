"""What gives class scores. A new kind of source is one module here, and one entry in `KINDS`."""

from labelsieve.domain.evidence import Evidence
from labelsieve.inference.hyperparameters import Hyperparameters
from labelsieve.inference.sources.base import Source, Space
from labelsieve.inference.sources.names import Names
from labelsieve.inference.sources.ridge import Ridge
from labelsieve.inference.witnesses import Witnesses

KINDS: tuple[type[Source], ...] = (Names, Ridge)


def sources_of(evidence: Evidence, witnesses: Witnesses, hyper: Hyperparameters) -> list[Source]:
    """Every source that the evidence allows."""
    spaces = [
        Space(view, witnesses, evidence.labels)
        for view in evidence.views
        if witnesses.weights[view.rows].any()
    ]
    return [source for kind in KINDS for source in kind.offered(evidence, spaces, hyper)]
