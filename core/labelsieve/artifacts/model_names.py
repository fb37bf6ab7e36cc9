"""What `--model` and `--verifier` mean. Nothing here imports torch or uses the network."""

import os
from pathlib import Path

from labelsieve.artifacts.bundle import HEADER
from labelsieve.artifacts.tuned import TunedModel, read_tuned
from labelsieve.errors import InputError

HUB = "hf-hub:"
OPEN_CLIP_CONFIG = "open_clip_config.json"
TRANSFORMERS_CONFIG = "config.json"
_ALIASES = {
    "siglip2": "ViT-B-16-SigLIP2:webli",
    "blip": HUB + "Salesforce/blip-itm-base-coco",
    "dinov2": HUB + "facebook/dinov2-small",
}
_BY_OPENAI = {
    *("RN50", "RN101", "RN50x4", "RN50x16", "RN50x64"),
    *("ViT-B-32", "ViT-B-16", "ViT-L-14", "ViT-L-14-336"),
}
_FOLDER_MARKS = (OPEN_CLIP_CONFIG, TRANSFORMERS_CONFIG, HEADER)


def canonical_name(name: str) -> str:
    """The one spelling of a model's name, as `ModelId.name` has it.

    That is `ARCHITECTURE[:WEIGHTS]`, `hf-hub:OWNER/REPOSITORY`, or a folder's absolute path.
    A tuned model's folder gives the name of its base model.
    """
    if tuned := tuned_in(name):
        return tuned.embeddings.model.name
    if folder := _model_folder(name):
        return str(folder)
    if name.startswith(HUB) or name.lower() in _ALIASES:
        return _ALIASES.get(name.lower(), name)
    is_path = name.startswith(("/", ".", "~", "local-dir:")) or (
        "/" in name and _path(name).exists()
    )
    if is_path or not name:
        raise InputError(
            f"there is no model at {name!r}: name a folder that holds "
            f"{OPEN_CLIP_CONFIG}, {TRANSFORMERS_CONFIG} or a tuned model"
        )
    architecture, _, weights = name.partition(":")
    if "/" in architecture and not architecture.startswith("ViT-"):
        return HUB + name
    architecture = architecture.replace("/", "-").replace("@336px", "-336")
    family = architecture.removesuffix("-quickgelu")
    if family in _BY_OPENAI and weights in ("", "openai"):
        return f"{family}-quickgelu:openai"
    if _path(weights).is_file():
        weights = str(_path(weights).resolve())
    weights = weights or ("webli" if "SigLIP" in architecture else "")
    return f"{architecture}:{weights}" if weights else architecture


def split_verifiers(setting: str) -> list[str]:
    """The models that `--verifier` lists, as typed. A comma in an existing path separates none."""
    if setting == "none":
        return []
    names, parts = [], setting.split(",")
    while parts:
        runs = (",".join(parts[:count]) for count in range(len(parts), 1, -1))
        name = next((run for run in runs if _is_local(run.strip())), parts[0])
        names.append(name if _is_local(name) else name.strip())
        del parts[: name.count(",") + 1]
    if len(names) > 1 and (
        {"none", ""} & {*names} or len({*map(canonical_name, names)}) < len(names)
    ):
        raise InputError(f"the verifiers {setting!r} must be different models, or `none` alone")
    return names


def verifier_names(setting: str) -> list[str]:
    """The canonical name of each model that `--verifier` lists. `none` lists none."""
    return [canonical_name(name) for name in split_verifiers(setting)]


def tuned_in(name: str) -> TunedModel | None:
    """The tuned model in the folder `name`, if it is such a folder."""
    folder = _model_folder(name)
    return read_tuned(str(folder)) if folder and (folder / HEADER).is_file() else None


def _is_local(name: str) -> bool:
    architecture, _, weights = name.partition(":")
    return bool(_model_folder(name)) or ("," not in architecture and _path(weights).is_file())


def _model_folder(name: str) -> Path | None:
    folder = _path(name.removeprefix("local-dir:"))
    if name and any((folder / mark).is_file() for mark in _FOLDER_MARKS):
        return folder.resolve()
    return None


def _path(typed: str) -> Path:
    return Path(os.path.expanduser(typed))  # noqa: PTH111 (Path's raises for an unknown user)
