"""Brings a run's scores up to date with its answers. No model is needed, only Screening."""

from dataclasses import replace

from labelsieve.artifacts.run import Run
from labelsieve.domain.annotations import Annotations
from labelsieve.remote.screening import RemoteScreening


def refit(run: Run, answers: Annotations, screening: RemoteScreening) -> Run:
    """The run with findings that take these answers, and no others, into account."""
    evidence = replace(run.evidence, answers=answers)
    return replace(run, evidence=evidence, findings=screening.audit(evidence))
