"""An export of a run folder, with every answer taken into account."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from labelsieve.artifacts.answers import AnswerLog, dormant_notes
from labelsieve.client.runs import up_to_date
from labelsieve.export.writing import Exported, write_export
from labelsieve.progress import Stage, unreported
from labelsieve.settings import load_settings


def export(folder: Path, to: Path, *, stage: Stage = unreported, **options: Any) -> Exported:
    """Write the corrected data set. The `options` are those of `write_export`."""
    stage("Working out the changes", None)
    run = up_to_date(folder, load_settings())
    dormant = dormant_notes(AnswerLog(folder).answers(), run.evidence.keys, run.evidence.classes)
    done = write_export(run, to, stage=stage, **options)
    return replace(done, notes=done.notes + dormant)
