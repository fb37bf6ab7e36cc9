"""An export of a run folder, with every answer taken into account."""

from pathlib import Path
from typing import Any

from labelsieve.client.runs import up_to_date
from labelsieve.export.writing import Exported, write_export
from labelsieve.progress import Stage, unreported
from labelsieve.settings import load_settings


def export(folder: Path, to: Path, *, stage: Stage = unreported, **options: Any) -> Exported:
    """Write the corrected data set. The `options` are those of `write_export`."""
    stage("Working out the changes", None)
    return write_export(up_to_date(folder, load_settings()), to, stage=stage, **options)
