"""Brings a run's scores up to date with its answers. No model is needed, only Screening."""

import logging
from dataclasses import replace

from labelsieve.artifacts.run import Run
from labelsieve.domain.annotations import Annotations
from labelsieve.remote.screening import RemoteScreening

log = logging.getLogger(__name__)


def is_fitted(run: Run, answers: Annotations) -> bool:
    """Whether the run was scored with just these answers, and by this version's label model."""
    return run.evidence.answers == answers and bool(run.findings.overview.noise_range)


def refit(run: Run, answers: Annotations, screening: RemoteScreening) -> Run:
    """The run with findings that take these answers, and no others, into account."""
    if not run.findings.overview.noise_range:
        log.info("An earlier version scored this run, so it is scored again. Its answers are kept.")
    evidence = replace(run.evidence, answers=answers)
    return replace(run, evidence=evidence, findings=screening.audit(evidence))
