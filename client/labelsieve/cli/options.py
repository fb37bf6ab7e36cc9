"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="A folder of class folders, a folder of images, or a label file."
    ),
]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder that `scan` wrote.")]
Images = Annotated[
    str | None,
    Option(metavar="DIR", help="Where a label file's images are, if they are not beside it."),
]
ImageColumn = Annotated[str | None, Option(metavar="C", help="The column that names the images.")]
LabelColumn = Annotated[str | None, Option(metavar="C", help="The column that holds the labels.")]
Classes = Annotated[
    Path | None,
    Option(metavar="FILE", help="A table with `label`, and optionally `name` and `description`."),
]
Template = Annotated[
    str | None, Option(metavar="TEXT", help='The prompt, in place of "a photo of a {}.".')
]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME", help="An open_clip NAME, NAME:WEIGHTS, hub id or folder. Default: ViT-B-32."
    ),
]
Verifier = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="The models that give a second opinion, with commas, or none. "
        "Default: siglip2,dinov2.",
    ),
]
Server = Annotated[
    str | None,
    Option(
        metavar="HOST:PORT", help="Use these running services instead of starting private ones."
    ),
]
