"""Label Studio's JSON export: a list of tasks, each with its data and its annotations."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from labelsieve.errors import InputError

Task = dict[str, Any]

_LOCAL_FILE = re.compile(r"^(?:https?://[^/]+)?/data/local-files/?\?d=")
_UPLOAD = re.compile(r"^(?:https?://[^/]+)?/data/upload/(?:\d+/)?")


def is_export(records: Sequence[Task]) -> bool:
    """Whether JSON records are Label Studio tasks."""
    return all(isinstance(task.get("data"), dict) for task in records)


def flatten(tasks: Sequence[Task], name: str) -> list[dict[str, Any]]:
    """Each task's data, and the choices made under each control's name.

    A data field with a control's name, such as an imported label, becomes `data.NAME`.
    """
    try:
        made = [
            {control(result): result["value"]["choices"] for result in choices(final(task))}
            for task in tasks
        ]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{name} has annotations that are not in Label Studio's form") from None
    controls = {key for task in made for key in task}
    return [
        chosen | {f"data.{key}" if key in controls else key: v for key, v in task["data"].items()}
        for task, chosen in zip(tasks, made, strict=True)
    ]


def controls(tasks: Sequence[Task]) -> list[str]:
    """The names of the controls in which choices were made."""
    return sorted({control(result) for task in tasks for result in choices(final(task))})


def control(result: dict[str, Any]) -> str:
    """The name of the control that a result comes from."""
    return str(result.get("from_name", "choice"))


def final(task: Task) -> dict[str, Any]:
    """The annotation that counts: the ground truth, or the latest that was not cancelled."""
    made = [one for one in task.get("annotations") or () if not one.get("was_cancelled")]
    if len(made) == 1:
        return made[0]
    return max(
        reversed(made),
        key=lambda one: (
            bool(choices(one)),
            bool(one.get("ground_truth")),
            str(one.get("updated_at") or ""),
        ),
        default={},
    )


def choices(annotation: dict[str, Any]) -> list[dict[str, Any]]:
    """The results of an annotation that are choices."""
    return [one for one in annotation.get("result") or () if "choices" in one.get("value", {})]


def relabel(task: Task, name: str, label: str, *, image: str) -> None:
    """Change what `flatten` gives under `name`. An empty label removes every choice made there."""
    annotations = task.get("annotations") or []
    made = [one for one in choices(final(task)) if control(one) == name]
    if not made and name in task["data"]:
        task["data"][name] = label
    elif not label:
        for annotation in annotations:
            gone = [one for one in choices(annotation) if control(one) == name]
            annotation["result"] = [r for r in annotation.get("result") or () if r not in gone]
    elif made:
        made[-1]["value"]["choices"] = [label]
    else:
        value = {"choices": [label]}
        result = {"from_name": name, "to_name": image, "type": "choices", "value": value}
        if annotation := final(task):
            annotation["result"] = [*(annotation.get("result") or ()), result]
        else:
            task["annotations"] = [*annotations, {"result": [result]}]


def file_path(cell: str) -> str:
    """The file behind an address on a Label Studio server. Any other cell is left alone."""
    if "/data/" not in cell:
        return cell
    path, served = _LOCAL_FILE.subn("", cell)
    return unquote(path) if served else _UPLOAD.sub("", cell)
