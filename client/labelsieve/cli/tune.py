"""`labelsieve tune`, and the commands for its jobs."""

import shlex
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from labelsieve.cli import console, options
from labelsieve.cli.pod import TerminationLog, start_pod
from labelsieve.cli.tuned import page_name, print_evaluation
from labelsieve.errors import InputError

if TYPE_CHECKING:
    from labelsieve.domain.job import Job

app = typer.Typer()

NewFolder = Annotated[Path, typer.Option(metavar="MODEL", help="The new folder for the model.")]
TrainerAddress = Annotated[
    str | None, typer.Option("--server", metavar="HOST:PORT", help="The server that has the jobs.")
]


@app.command()
def tune(
    context: typer.Context,
    method: Annotated[
        Literal["srr", "hvl"],
        typer.Argument(
            metavar="METHOD",
            help="srr (screen, rectify, re-screen) learns from noisy labels, "
            "hvl (human-verified labels) from yes/no answers.",
        ),
    ],
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA-or-RUN",
            help="A run folder; for srr also class folders or a label file; for hvl also a table "
            "of image, label and answer.",
        ),
    ],
    out: NewFolder,
    recipe: Annotated[
        Literal["fast", "paper"], typer.Option(help="fast suits a CPU; paper wants a GPU.")
    ] = "fast",
    eval_data: Annotated[
        str | None,
        typer.Option("--eval", metavar="DATA", help="Labelled images or a run to `evaluate` on."),
    ] = None,
    validation_data: Annotated[
        str | None,
        typer.Option(
            "--validation",
            metavar="DATA",
            help="Rightly labelled images that choose the epoch to keep (recipe paper).",
        ),
    ] = None,
    images: options.Images = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: Annotated[
        str | None,
        typer.Option(
            metavar="C", help="The column that says which rows belong together, such as a patient."
        ),
    ] = None,
    classes: options.Classes = None,
    template: options.Template = None,
    model: options.Model = None,
    verifier: options.Verifier = None,
    server: options.Server = None,
    name: Annotated[
        str | None, typer.Option(help="The name in the server's store. Default: that of --out.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: the recipe's own.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds every random choice.")] = 0,
) -> None:
    """Tune a CLIP classifier that wrong labels do not spoil. Run it again to resume."""
    from labelsieve import tuning
    from labelsieve.report.evaluation import check_place
    from labelsieve.tuning.evaluation import write_stored_evaluation

    page = (out if out.name else out.resolve()).with_name(page_name(out))
    if eval_data:
        check_place(page)
    try:
        with console.stages() as stage:
            job = tuning.tune(**context.params, stage=stage)
    except KeyboardInterrupt:
        ending = " The job goes on; `labelsieve jobs --cancel ID` stops it." if server else ""
        console.err.print(f"Run the same command to resume.{ending}")
        raise
    _print_result(job)
    if eval_data and (found := write_stored_evaluation(out, page)):
        print_evaluation(found, page)
    console.note(job.notes)
    console.say(f"Wrote {out}" + (f", which the server has as {job.model}." if server else "."))
    console.say(f"Next: labelsieve predict {shlex.quote(str(out))} DATA --out predictions.csv")


@app.command()
def jobs(
    server: TrainerAddress = None,
    cancel: Annotated[str | None, typer.Option(metavar="ID", help="Stop this job.")] = None,
) -> None:
    """List a server's tuning jobs, or cancel one."""
    from labelsieve.tuning.jobs import remote_trainer

    with remote_trainer(server) as trainer:
        found = [trainer.cancel(cancel)] if cancel else list(trainer.jobs())
    for job in found:
        state, spec = job.state.name.lower(), job.spec
        line = f"{job.id}  {state:<9} {job.progress:>4.0%}  {spec.method} {spec.recipe:<5}"
        console.say(f"{line}  {spec.output}  {job.error_message or job.stage}".rstrip())
    if not found:
        console.say("The server has no jobs.")


@app.command()
def pull(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A tuned model's name in the store.")],
    out: NewFolder,
    server: TrainerAddress = None,
) -> None:
    """Copy a tuned model from a server's store to a folder."""
    from labelsieve.artifacts.tuned import write_tuned
    from labelsieve.tuning.jobs import new_folder, remote_trainer

    folder = new_folder(out)
    with remote_trainer(server) as trainer:
        write_tuned(str(folder), trainer.read_model(name))
    console.say(f"Wrote {out}.")


@app.command(rich_help_panel="Operations")
def job(
    spec: Annotated[str, typer.Option(metavar="JSON", help="The fields of a JobSpec.")],
    folder: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the job's checkpoints are kept.")
    ],
    termination_log: TerminationLog = None,
) -> None:
    """Run one tuning job against running services, as a Kubernetes Job's Pod does."""
    report = start_pod(termination_log)
    from labelsieve.domain.job import JobState, parse_spec
    from labelsieve.remote.trainer import error_of
    from labelsieve.settings import load_settings
    from labelsieve.trainer.jobs import pod

    try:
        finished = pod.run(parse_spec(spec), folder, load_settings())
    except InputError as error:
        report(str(error))
        raise
    if finished is None:
        raise typer.Exit(128 + signal.SIGTERM)
    report(pod.short_report(finished))
    if finished.state != JobState.SUCCEEDED:
        failure = error_of(finished)
        raise InputError(str(failure)) if pod.is_final(finished) else failure


def _print_result(job: "Job") -> None:
    from labelsieve.pages import about

    what = "labels" if job.spec.method == "srr" else "given or proposed labels"
    console.say(
        f"Tuned on {job.rows:,} images. {about(job.estimated_noise or 0)} of their {what} are "
        f"wrong; {job.corrected_rows:,} {'was' if job.corrected_rows == 1 else 'were'} corrected."
    )
