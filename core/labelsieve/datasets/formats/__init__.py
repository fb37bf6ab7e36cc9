"""The formats that data sets come in, one module each. `probe.Format` says what one offers."""

from labelsieve.datasets.formats import (
    class_folders,
    csv_file,
    hugging_face,
    json_records,
    label_studio,
    parquet,
)
from labelsieve.datasets.probe import Format

FORMATS: tuple[Format, ...] = (
    hugging_face,
    class_folders,  # Any other folder.
    parquet,
    label_studio,  # From here on, a file that is not text is refused.
    json_records,
    csv_file,  # Any other text.
)
"""The first that detects the data reads it."""

PATH_RULES = (label_studio.PATH_RULE,)
"""These hold in every table, as a tool writes its paths alike in whatever format it exports."""
