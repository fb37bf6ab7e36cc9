"""Brings a run's scores up to date with its answers. No model is needed, only Screening."""

from dataclasses import replace

import numpy as np

from labelsieve.artifacts.run import Run
from labelsieve.domain.evidence import Answers
from labelsieve.remote.screening import RemoteScreening


def takes_account_of(run: Run, answers: Answers) -> bool:
    """Whether the run's findings were fitted to exactly these answers."""
    fitted = vars(run.evidence.answers)
    return all(np.array_equal(fitted[name], values) for name, values in vars(answers).items())


def refit(run: Run, answers: Answers, screening: RemoteScreening) -> Run:
    """The run with findings that take these answers, and no others, into account."""
    evidence = replace(run.evidence, answers=answers)
    return replace(run, evidence=evidence, findings=screening.audit(evidence))
