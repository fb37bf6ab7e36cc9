"""Model files, from the Hugging Face cache if they are there, or else from the hub."""

import contextlib
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import tenacity
from huggingface_hub import (
    _CACHED_NO_EXIST,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

from labelsieve.encoders.failures import one_line
from labelsieve.errors import InputError

log = logging.getLogger(__name__)


def cached(repository: str, name: str) -> Path | None:
    """A file of a repository, if the cache has it."""
    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else None


def fetch(repository: str, names: Sequence[str], *, absent: Collection[int] = (404,)) -> Path:
    """The first of `names` that a repository has. A cached file is used without the network.

    Other weights are another model. So a later name is taken, even from the cache, only once the
    hub has answered for the earlier ones with a status in `absent`, or HF_HUB_OFFLINE is set.
    """
    for name in names:
        try:
            if (
                name == names[-1]
                or try_to_load_from_cache(repository, name) is not _CACHED_NO_EXIST
            ):
                return cached(repository, name) or _download(repository, name)
        except Exception as error:  # The hub's, its HTTP client's, or the disk's.
            cause = error
            if _status(error) not in absent and not isinstance(error, OfflineModeIsEnabled):
                break
    status = _status(cause)
    reason = f"the hub answers {status}" if status else one_line(cause)
    raise InputError(
        f"cannot download {name} of {repository} ({reason}): check the model's name and the "
        "network, name a folder that holds the model, or set HF_HUB_OFFLINE=1 to use what is cached"
    )


def _status(error: BaseException) -> int:
    """The HTTP status behind an error, or 0."""
    failures = [each for each in (error, error.__cause__) if isinstance(each, HfHubHTTPError)]
    return failures[0].response.status_code if failures else 0


# The library waits as long as a 429 asks, but gives up on a 5xx in the transfer itself.
@tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: _status(error) >= 500),
    wait=tenacity.wait_exponential(max=8),
    stop=tenacity.stop_after_attempt(5) | tenacity.stop_after_delay(20),
    reraise=True,
)
def _download(repository: str, name: str) -> Path:
    # Unlike the download, this is not retried for half a minute when there is no network.
    with contextlib.suppress(HfHubHTTPError):  # The download retries it, or caches the absence.
        size = get_hf_file_metadata(hf_hub_url(repository, name)).size or 0
        log.info("Downloading %s of %s (%.0f MB, once)", name, repository, size / 1e6)
    return Path(hf_hub_download(repository, name))
