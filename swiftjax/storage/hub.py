"""Find a model's files: the bundled ones, local ones, or downloads from the Hugging Face Hub."""

import logging
import os
import re
import time
from pathlib import Path

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import BUNDLED, DESCRIPTION, LANGUAGES, NAMED, WEIGHTS
from swiftjax.support.reporting import logging_at
from swiftjax.support.waiting import waiting

_HUB_ID = re.compile(
    r"(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(@(?P<revision>\S+))?", re.ASCII
)
_LANGUAGE = re.compile(r"[\w-]+")
"""The form of a model's name in other parsers, such as `fr`, `French` or `fr_core_news_sm`."""
_CONNECT_SECONDS = 2
_SECONDS_BETWEEN_TRIES = 0.5


def find_model(name: str | os.PathLike[str] | None) -> Path:
    """Return the folder of a model that is given by its name, its path or its Hub id.

    None means the default model. A model on the Hub is downloaded if it is not in the cache.
    """
    if name is None:
        return BUNDLED
    if not isinstance(os.fspath(name) if isinstance(name, os.PathLike) else name, str):
        raise SwiftjaxError(f"a model is a folder's path or a Hub id, not {type(name).__name__}")
    if isinstance(name, str) and name in NAMED:
        return local_model(name)
    if isinstance(name, str) and _LANGUAGE.fullmatch(name) and not Path(name).exists():
        raise SwiftjaxError(
            f"{name}: not a model folder, nor one of {', '.join(LANGUAGES)}, with -fast or -accurate after "
            "it if you like. For another language, run swiftjax distill, or swiftjax train --treebank NAME"
        )
    files = ModelFiles(name, "so it is not a swiftjax model")
    files.find(DESCRIPTION)
    return files.find(WEIGHTS).parent


def local_model(name: str) -> Path:
    """Return the folder of a bundled model, or a path as it is.

    A user's model comes first if its folder has the name of a bundled one.
    """
    return NAMED[name] if name in NAMED and not Path(name, DESCRIPTION).exists() else Path(name)


class ModelFiles:
    """The files of a model, in a local folder or in a repository on the Hub.

    A repository's `name` is a string like `owner/model` or `owner/model@revision`. `if_missing`
    ends the message about a file that it lacks.
    """

    def __init__(
        self, name: str | os.PathLike[str], if_missing: str, commit: str | None = None
    ) -> None:
        hub_id = _HUB_ID.fullmatch(name) if isinstance(name, str) else None
        # A mistyped `runs/asw-9`, or one given from the wrong folder, must not fetch a stranger's model.
        is_local = hub_id is None or hub_id["owner"] == "runs" or Path(hub_id["owner"]).is_dir()
        self._name = name
        self._hub_id = None if is_local else hub_id
        self._if_missing = if_missing
        self.commit = self._pinned = commit
        """The commit of the first download. The rest come from it too, even if the branch moves."""

    def find(self, file: str) -> Path:
        """Return a file's local path, downloading it if need be. A folder's file may be missing."""
        if self._hub_id is None:
            return Path(self._name, file)
        repository = self._hub_id["repository"]
        revision = self.commit or self._hub_id["revision"]
        try:
            # The library warns twice at each of its tries, which would bury our line about the cause.
            with (
                logging_at(logging.ERROR, logging.getLogger("huggingface_hub.utils._http")),
                waiting(f"Fetching {file} of {repository}"),
            ):
                path = _download(repository, file, revision)
        except Exception as error:  # Its HTTP library, and so its errors, differ between versions.
            raise SwiftjaxError(f"{self._name}: {self._explain(error, file, revision)}") from None
        self.commit = path.parent.name
        return path

    def _explain(self, error: BaseException, file: str, revision: str | None) -> str:
        """Return the cause of a failed download, in one line."""
        from huggingface_hub import errors

        # The library wraps whatever kept it from an answer in "not in the cache", even a 404.
        is_unanswered = isinstance(error, errors.LocalEntryNotFoundError)
        if is_unanswered:
            error = error.__cause__ or error
        status = getattr(getattr(error, "response", None), "status_code", None)
        details = " ".join(str(error).split())[:200]
        if isinstance(error, errors.GatedRepoError):
            return (
                "it is gated; accept its terms on the Hugging Face Hub, "
                "and set HF_TOKEN to your token"
            )
        if status == 404 and self._pinned:
            return f"the Hugging Face Hub has no {file} at commit {self._pinned[:12]}"
        if status == 404 and (self.commit or isinstance(error, errors.EntryNotFoundError)):
            return f"its repository on the Hugging Face Hub has no {file}, {self._if_missing}"
        if isinstance(error, errors.RevisionNotFoundError):
            return f"its repository on the Hugging Face Hub has no revision {revision or 'main'}"
        if isinstance(error, errors.RepositoryNotFoundError):
            cause = "it has no such repository; if that is private, set HF_TOKEN to your token"
        elif status == 404:  # A mirror may not say which is missing.
            cause = f"it has no such repository, or no {file} in it"
        elif isinstance(error, errors.OfflineModeIsEnabled):
            cause = f"HF_HUB_OFFLINE is set, and {file} is not in the cache"
        elif is_unanswered and status is None:
            cause = f"it cannot be reached, and {file} is not in the cache ({details})"
        else:
            cause = f"{file} failed ({details})"
        return f"no such folder, and no download from the Hugging Face Hub: {cause}"


def _download(repository: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, hf_hub_url, try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(repository, file, revision=revision), str):
        _check_reachable(hf_hub_url(repository, file, revision=revision))
    # Asking by name needs no listing of the repository, which not every mirror gives.
    return Path(hf_hub_download(repository, file, revision=revision))


def _check_reachable(url: str) -> None:
    """Fail quickly if the Hub cannot be reached, where its library would try for 23 s.

    Other failures are left to the library, as is a slow answer.
    """
    from huggingface_hub import errors, get_hf_file_metadata

    for is_last in (False, True):
        try:
            get_hf_file_metadata(url, timeout=_CONNECT_SECONDS)
            return
        except Exception as error:
            # By name, since these are of requests or of httpx, by the library's version.
            kinds = {kind.__name__ for kind in type(error).__mro__}
            if "ReadTimeout" in kinds or not kinds & {"ConnectionError", "TransportError"}:
                return
            if is_last or kinds & {"ConnectTimeout", "OfflineModeIsEnabled"}:
                raise errors.LocalEntryNotFoundError(url) from error
        time.sleep(_SECONDS_BETWEEN_TRIES)
