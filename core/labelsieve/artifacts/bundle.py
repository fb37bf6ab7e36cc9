"""A bundle: a folder of versioned JSON plus safetensors. Profiles and tuned models are bundles."""

import errno
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import fsspec
import numpy as np
import safetensors.numpy
from fsspec.implementations.local import LocalFileSystem
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from xxhash import xxh3_128_hexdigest

from labelsieve import atomic
from labelsieve.errors import AlreadyExistsError, NotFoundError, PreconditionError

Tensors = dict[str, NDArray[Any]]
HEADER = "bundle.json"
WEIGHTS = "weights.safetensors"


class Header(BaseModel):
    """The start of every stored JSON file. A subclass gives both fields their defaults."""

    format: str
    format_version: int


H = TypeVar("H", bound=Header)


def parse_header(text: str | bytes, kind: type[H], where: str) -> H:
    """Read a header, refusing one that is damaged, of another kind, or from a later version."""
    name, version = (kind.model_fields[key].default for key in ("format", "format_version"))
    try:
        found = Header.model_validate_json(text)
        if found.format != name:
            raise PreconditionError(f"{where} is a {found.format}, not a {name}")
        if found.format_version > version:
            raise PreconditionError(
                f"{where} has format version {found.format_version}, and this labelsieve reads up "
                f"to {version}: upgrade labelsieve"
            )
        return kind.model_validate(json.loads(text))
    except ValidationError as error:
        raise PreconditionError(f"{where} is damaged: {error.errors()[0]['msg']}") from None


def open_url(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system and path of a URL. It keeps no listings, since other processes write too."""
    return fsspec.url_to_fs(url, use_listings_cache=False)


def is_taken(url: str) -> bool:
    """Whether a bundle is there. The header is written last, so weights alone are no bundle."""
    fs, path = open_url(url)
    return fs.exists(f"{path}/{HEADER}")


def write_bundle(url: str, header: Header, tensors: Mapping[str, NDArray[Any]]) -> None:
    """Write a new bundle at a path or fsspec URL. It appears whole or not at all."""
    taken = AlreadyExistsError(f"{url} already exists and is never replaced: choose another name")
    if is_taken(url):
        raise taken
    weights = safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in tensors.items()})
    fields = header.model_dump(mode="json") | {"weights_digest": xxh3_128_hexdigest(weights)}
    files = {WEIGHTS: weights, HEADER: json.dumps(fields, indent=2).encode()}
    fs, path = open_url(url)
    if not isinstance(fs, LocalFileSystem):  # An object store writes each object whole.
        for name, content in files.items():
            fs.pipe_file(f"{path}/{name}", content)
        return
    try:
        with atomic.replacing(Path(path)) as staging:
            staging.mkdir()
            for name, content in files.items():
                (staging / name).write_bytes(content)
    except OSError as error:
        raise taken if error.errno in (errno.ENOTEMPTY, errno.ENOTDIR) else error from None


def read_bundle(url: str, kind: type[H]) -> tuple[H, Tensors]:
    """Read the bundle at a path or fsspec URL."""
    fs, path = open_url(url)
    try:
        text, weights = fs.cat_file(f"{path}/{HEADER}"), fs.cat_file(f"{path}/{WEIGHTS}")
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(f"there is no {kind.model_fields['format'].default} at {url}") from None
    header = parse_header(text, kind, url)
    if json.loads(text).get("weights_digest") != xxh3_128_hexdigest(weights):
        raise PreconditionError(f"{url} is damaged: {WEIGHTS} does not match its digest")
    return header, safetensors.numpy.load(weights)
