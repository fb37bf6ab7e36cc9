"""Runs a tuning job on a server or in this process, and brings its model home."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from xxhash import xxh3_64_hexdigest

from labelsieve.artifacts.run import read_manifest
from labelsieve.artifacts.run_folder import is_run_folder, locked
from labelsieve.artifacts.tuned import write_tuned
from labelsieve.atomic import check_writable
from labelsieve.datasets.storage import OBJECT_STORES, PathLike, is_remote, locate, portable
from labelsieve.domain.evidence import OWN
from labelsieve.domain.job import Job, JobSpec, JobState, parse_spec
from labelsieve.errors import AlreadyExistsError, InputError
from labelsieve.pipeline.backends import named_models
from labelsieve.progress import Stage, unreported
from labelsieve.remote.connections import Connections, address_of
from labelsieve.remote.trainer import RemoteTrainer, error_of
from labelsieve.settings import Settings, load_settings
from labelsieve.stack import connect

_PATHS = ("data", "images", "classes", "eval_data", "validation_data")


def tune(
    method: str,
    data: PathLike,
    *,
    out: PathLike,
    name: str | None = None,
    model: str | None = None,
    verifier: str | None = None,
    server: str | None = None,
    stage: Stage = unreported,
    **options: Any,
) -> Job:
    """Tune a classifier, write it to the new folder `out`, and return the finished job.

    `options` are the other fields of `JobSpec`, such as `recipe` and `eval_data`. A server also
    keeps the model in its store, as `name` or else under the name of `out`. Called again after a
    kill, this goes on where the job was.
    """
    folder = new_folder(out)
    settings = load_settings(model=model, verifier=verifier, server=server)
    fields = {key: value for key, value in options.items() if value is not None} | {"data": data}
    fields |= {key: portable(locate(fields[key])) for key in _PATHS if key in fields}
    output = name or re.sub(r"[^A-Za-z0-9._-]+", "-", folder.name).lstrip("._-") or "model"
    spec = parse_spec(fields | named_models(settings) | {"method": method, "output": output})
    stage("Checking the data", None)
    with _trainer(spec, folder, settings) as trainer:
        unfinished = (job for job in trainer.jobs() if job.spec == spec and not job.finished)
        job = trainer.watch((next(unfinished, None) or trainer.create(spec)).id, _showing(stage))
        if job.state != JobState.SUCCEEDED:
            raise error_of(job)
        write_tuned(str(folder), trainer.read_model(job.model))
    return job


@contextmanager
def remote_trainer(server: str | None) -> Iterator[RemoteTrainer]:
    """The trainer at `server`, or at the address in the environment."""
    settings = load_settings(server=server)
    if not address_of("trainer", settings):
        raise InputError("say which server is meant: add --server HOST:PORT")
    with Connections(settings) as connections:
        yield RemoteTrainer(connections.to("trainer"))


def new_folder(out: PathLike) -> Path:
    """Where a model can be written. Any other place is refused before work is spent on it."""
    folder = Path(out).resolve()
    if "::" in str(folder) or re.match(r"\w{2,}:/", os.fspath(out)):
        raise InputError(f"{out} is not a plain local folder: choose another --out")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise AlreadyExistsError(
            f"{folder} already exists and is never replaced: choose another --out"
        )
    check_writable(folder.parent)
    return folder


@contextmanager
def _trainer(spec: JobSpec, out: Path, settings: Settings) -> Iterator[RemoteTrainer]:
    """The user's trainer, or a private one whose jobs outlast a kill."""
    if address_of("trainer", settings):
        with Connections(settings) as connections:
            yield RemoteTrainer(connections.to("trainer"))
        return
    digest = xxh3_64_hexdigest(os.fsencode(out) + spec.model_dump_json().encode())
    work = settings.cache / "jobs" / digest
    work.mkdir(parents=True, exist_ok=True)
    private = {
        "jobs": work / "jobs",
        "store": str(work / "store"),
        "data_roots": ["/", *(f"{scheme}://" for scheme in OBJECT_STORES)],
    }
    settings = settings.model_copy(update=private | _own_models(spec))
    try:
        with FileLock(work / ".lock", blocking=False):
            shutil.rmtree(work / "store", ignore_errors=True)
            with connect(settings, ["clip", "similarity", "screening", "trainer"]) as connections:
                yield RemoteTrainer(connections.to("trainer"))
    except Timeout:
        raise AlreadyExistsError(f"another `labelsieve tune` is making {out}") from None
    except InputError:
        shutil.rmtree(work, ignore_errors=True)
        raise
    shutil.rmtree(work, ignore_errors=True)


def _own_models(spec: JobSpec) -> dict[str, str]:
    """The models to start where the user has named none: a run's own CLIP, and the paper's BLIP."""
    models = {}
    if not spec.verifier and (spec.method, spec.recipe) == ("srr", "paper"):
        models["verifier"] = "blip"
    data = locate(spec.data)
    if not spec.model and not is_remote(data) and is_run_folder(Path(data)):
        with locked(Path(data)):
            if (first := read_manifest(Path(data)).models[0]) not in OWN:
                models["model"] = first.name
    return models


def _showing(stage: Stage) -> Callable[[Job], None]:
    """Passes a job's changes on as stages and steps."""
    current, shown, advance = ("", 0), 0, unreported("", None)

    def changed(job: Job) -> None:
        nonlocal current, shown, advance
        title = "Waiting for earlier jobs" if job.state == JobState.QUEUED else job.stage
        if title and (title, job.steps_total) != current:
            current, shown = (title, job.steps_total), 0
            advance = stage(title, job.steps_total or None)
        if job.steps_done > shown:
            advance(job.steps_done - shown)
            shown = job.steps_done

    return changed
