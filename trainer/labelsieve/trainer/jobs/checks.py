"""What is checked before a job is queued, so that a bad one is refused at once."""

import re
from collections.abc import Sequence
from contextlib import suppress

from labelsieve.artifacts.model_names import canonical_name
from labelsieve.domain.job import JobSpec
from labelsieve.errors import InputError, PreconditionError, UnavailableError
from labelsieve.pipeline.backends import Backends
from labelsieve.remote.connections import Connections
from labelsieve.remote.models import RemoteModel
from labelsieve.settings import Settings
from labelsieve.trainer.data.features import verifiers_of
from labelsieve.trainer.data.reading import evaluation_examples, training_examples

_NOT_A_PATH = re.compile(r"[\w@-]+([:/][\w@-]+)*")


def check_job(spec: JobSpec, settings: Settings) -> None:
    """Raise `InputError` for bad data or settings. A service that is down is asked later."""
    if not settings.data_roots:
        raise InputError(
            "this trainer may read no data: start it with LABELSIEVE_DATA_ROOTS set to the "
            'folders that jobs may read, such as ["/data"]'
        )
    examples = training_examples(spec, settings.data_roots)
    if spec.eval_data:
        evaluation_examples(spec, examples.classes, settings.data_roots)
    with Connections(settings) as connections, suppress(UnavailableError):
        backends = Backends.on(connections)
        check_models(spec, backends)
        if spec.recipe == "paper":
            served = backends.clip.model
            from labelsieve.trainer.recipes.registry import load_base

            load_base(served, spec)


def check_models(spec: JobSpec, backends: Backends) -> None:
    """A spec only asserts which models are served. It never has one loaded."""
    if spec.model:
        _expect([backends.clip], spec.model)
    if spec.verifier not in ("", "none") and (spec.method, spec.recipe) != ("hvl", "paper"):
        _expect(verifiers_of(backends), spec.verifier)


def _expect(models: Sequence[RemoteModel], names: str) -> None:
    # A caller's path is compared as text, and never opened: it may lead outside the data roots.
    wanted = [canonical_name(n) if _NOT_A_PATH.fullmatch(n) else n for n in names.split(",")]
    served = [remote.model.name for remote in models]
    if names != ",".join(served) and sorted(wanted) != sorted(served):
        raise PreconditionError(
            f"the server runs {','.join(served) or 'no verifier'}, not {','.join(wanted)}: "
            "leave the model out, or start a server on it"
        )
