"""What is done with a tuned model: `labelsieve evaluate`, `predict` and `onnx`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelsieve import atomic
from labelsieve.cli import console, options
from labelsieve.errors import AlreadyExistsError, InputError

if TYPE_CHECKING:
    from labelsieve.domain.evaluation import Evaluation

app = typer.Typer()

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A tuned model's folder, or its name in the store.")
]


@app.command()
def evaluate(
    context: typer.Context,
    model: ModelArgument,
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA-or-RUN",
            help="Class folders, a label file or a run folder. With splits, the test split counts.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="PAGE.html", help="Default: MODEL-evaluation.html, in this folder."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    images: options.Images = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    group_column: Annotated[
        str | None,
        typer.Option(
            metavar="C",
            help="Leave out the rows whose group was trained on. Default: the model's own column.",
        ),
    ] = None,
    class_level: options.ClassLevel = None,
    as_is: options.AsIs = False,
    verifier: options.Verifier = None,
    server: options.Server = None,
) -> None:
    """Measure a tuned model on labelled images, of which some labels may be wrong."""
    from labelsieve import tuning

    page = out or Path(page_name(Path(model)))
    given = {name: value for name, value in context.params.items() if name != "as_json"}
    given["out"] = page
    with console.stages() as stage:
        found = tuning.evaluate(**given, stage=stage)
    if as_json:
        print(found.model_dump_json(indent=2, ensure_ascii=True))
        return
    print_evaluation(found, page)
    console.note(found.notes)


@app.command()
def predict(
    model: ModelArgument,
    data: options.Data,
    out: Annotated[Path, typer.Option(metavar="P.csv", help="The table of predictions to write.")],
    images: options.Images = None,
    image_column: options.ImageColumn = None,
    top: Annotated[int, typer.Option(metavar="K", min=1, help="How many classes a row gets.")] = 3,
    server: options.Server = None,
) -> None:
    """Label images with a tuned model."""
    from labelsieve import tuning
    from labelsieve.datasets.delimited import write_csv

    if out.suffix.lower() not in (".csv", ""):
        raise InputError(f"predictions are written as CSV: end --out in .csv, not {out.suffix}")
    if out.exists() and not (out.is_file() and _holds_predictions(out)):
        raise AlreadyExistsError(f"{out} exists and holds no predictions: choose another --out")
    with atomic.replacing(out) as staging, console.stages() as stage:
        table = tuning.predict(
            model,
            data,
            images=images,
            image_column=image_column,
            top=top,
            server=server,
            stage=stage,
        )
        write_csv(staging, table)
    failed = table["label"].null_count
    console.say(f"Labelled {len(table) - failed:,} of {len(table):,} images in {out}.")
    if outliers := table["outlier"].to_numpy().sum():
        console.say(f"Images that seem to be of no class (see the `outlier` column): {outliers:,}")
    if failed:
        console.say(f"Rows that could not be read (see the `error` column): {failed:,}")


@app.command()
def onnx(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The new file to write.")],
) -> None:
    """Export a tuned model as one standalone ONNX classifier."""
    from labelsieve.settings import load_settings
    from labelsieve.tuning.models import find_model

    if out.exists():
        raise AlreadyExistsError(f"{out} already exists: choose another --out")
    _, tuned = find_model(model, load_settings())
    from labelsieve.trainer.classifier_onnx import export_classifier

    with atomic.replacing(out) as staging:
        export_classifier(tuned, staging)
    console.say(f"Wrote {out}: uint8 `pixels` in, `probabilities` of its `labels` out.")


def page_name(model: Path) -> str:
    """What the page on a model's evaluation is called, unless the user names it."""
    return f"{model.resolve().name}-evaluation.html"


def print_evaluation(found: "Evaluation", page: Path) -> None:
    """The accuracy with and without the doubted labels, and where the model is weakest."""
    from labelsieve.pages import counted
    from labelsieve.report.evaluation import left_out

    def measured(rows: int, interval: tuple[float, float]) -> str:
        return f"on {counted(rows, 'image')}, 95% interval {interval[0]:.1%} to {interval[1]:.1%}"

    base, split = found.zero_shot_accuracy, found.split and f" ({found.split} split)"
    before = "" if base is None else f" (zero-shot {base:.1%})"
    console.say(f"Accuracy {found.accuracy:.1%}{before}", style="bold", end=" ")
    console.say(f"{measured(found.rows, found.interval)}{split}.")
    console.say(f"Doubted labels among them: {found.doubted:,}.")
    if found.doubted and (interval := found.interval_without_doubted):
        console.say(
            f"Accuracy without them {found.accuracy_without_doubted:.1%}", style="bold", end=" "
        )
        console.say(
            f"{measured(found.rows - found.doubted, interval)}. This can be too high or low."
        )
    console.say(left_out(found))
    if found.confusions:
        worst = (
            f"{c.label} {c.accuracy:.0%} of {c.rows:,}" for c in found.classes[:5] if c.accuracy < 1
        )
        mixed = (f"{c.label} taken for {c.predicted} ({c.rows:,})" for c in found.confusions[:3])
        console.say(f"Worst classes: {', '.join(worst)}", f"Most confused: {', '.join(mixed)}")
    console.say(f"Every class, and the worst images: {page}")


def _holds_predictions(file: Path) -> bool:
    from labelsieve.datasets.vocabulary import is_predictions_header

    with file.open(encoding="utf-8", errors="replace") as stream:
        header = stream.readline(100)
    return not header or is_predictions_header(header)
