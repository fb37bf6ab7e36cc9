"""`labelsieve export`."""

import math
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from labelsieve.cli import console, options
from labelsieve.errors import InputError

app = typer.Typer()


@app.command()
def export(
    run: options.Run,
    to: Annotated[
        str, typer.Option(metavar="PATH", help="A new folder, or a .csv or .parquet file.")
    ],
    form: Annotated[
        Literal["folders", "csv", "parquet"] | None,
        typer.Option("--format", help="Default: that of PATH's suffix, or the data set's own."),
    ] = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            min=0,
            max=1,
            help="Let the model give any label that it is this sure of. Default: it changes or "
            "fills a label only on strong evidence.",
        ),
    ] = None,
    answers_only: Annotated[
        bool, typer.Option("--answers-only", help="Make only the changes that a person made.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier export at PATH.")
    ] = False,
) -> None:
    """Write the corrected data set, with a record of each change."""
    if "://" in to or not to:
        raise InputError("--to must be a path on this machine: export first, then upload")

    from labelsieve.client import exporting

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # To clean up.
    with console.stages() as stage:
        done = exporting.export(
            run,
            Path(to).expanduser(),
            form=form,
            min_confidence=math.inf if answers_only else min_confidence,
            overwrite=overwrite,
            stage=stage,
        )
    by_person = done.changes["by"].to_pylist().count("person")
    removed = done.changes["new_label"].to_pylist().count("")
    console.say(
        f"Wrote {done.rows:,} rows to {done.path}.",
        f"Changed {len(done.changes):,} labels, {by_person:,} by a person and "
        f"{len(done.changes) - by_person:,} by the model. {done.record} lists them.",
    )
    left, review = done.left, f"labelsieve review {shlex.quote(str(run))}"
    if removed:
        console.say(f"{removed:,} rejected labels have no replacement yet, and are left empty.")
    if left.unlabelled:
        console.say(f"{left.unlabelled:,} rows still have no label: {review}")
    if left.flagged:
        console.say(
            f"{left.flagged:,} flagged labels stay as they were until a person answers: {review}"
        )
    if left.likely:
        console.say(
            "The model changes a label only on strong evidence. With --min-confidence 0.9 it "
            f"would change {left.likely:,} more, some of them wrongly."
        )
    console.note(done.notes)
