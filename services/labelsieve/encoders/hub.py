"""Model files, from the Hugging Face cache if they are there, or else from the hub."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)

from labelsieve.errors import InputError

log = logging.getLogger(__name__)


def cached(repository: str, name: str) -> Path | None:
    """A file of a repository, if the cache has it."""
    with contextlib.suppress(LocalEntryNotFoundError, HFValidationError):
        return Path(hf_hub_download(repository, name, local_files_only=True))
    return None


def fetch(repository: str, names: Sequence[str]) -> Path:
    """The first of `names` that a repository has. A cached file is used without the network."""
    for name in names:
        if file := cached(repository, name):
            return file
    for name in names:
        try:
            # Unlike the download, this is not retried for half a minute when there is no network.
            size = get_hf_file_metadata(hf_hub_url(repository, name)).size or 0
            log.info("Downloading %s of %s (%.0f MB, once)", name, repository, size / 1e6)
            return Path(hf_hub_download(repository, name))
        except Exception as error:  # The hub's, its HTTP client's, or the disk's.
            cause = error
            if not isinstance(error, HfHubHTTPError):
                break
    reason = str(cause).strip().partition("\n")[0]
    raise InputError(
        f"cannot download {names[0]} of {repository} ({reason}): check the model's name and the "
        "network, or name a local folder that holds the model"
    )
