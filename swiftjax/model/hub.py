"""Find a model's folder: the bundled one, a local one, or a download from the Hugging Face Hub."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from swiftjax.errors import SwiftjaxError
from swiftjax.model.storage import BUNDLED, DESCRIPTION, WEIGHTS

_HUB_ID = re.compile(
    r"(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(@(?P<revision>\S+))?", re.ASCII
)


def find_model(name: str | os.PathLike[str] | None) -> Path:
    return BUNDLED if name is None else find_folder(name, [DESCRIPTION, WEIGHTS])


def find_folder(name: str | os.PathLike[str], files: Sequence[str]) -> Path:
    """Download these files if `name` is a string like `owner/model` or `owner/model@revision`."""
    hub_id = _HUB_ID.fullmatch(name) if isinstance(name, str) else None
    # A mistyped `runs/asw-9`, or one given from the wrong folder, must not fetch a stranger's model.
    if hub_id is None or hub_id["owner"] == "runs" or Path(hub_id["owner"]).is_dir():
        return Path(name)
    from huggingface_hub import hf_hub_download

    try:
        # Asking by name needs no listing of the repository, which not every mirror gives.
        repository = hub_id["repository"]
        folder = Path(hf_hub_download(repository, files[0], revision=hub_id["revision"])).parent
        for file in files[1:]:  # The folder is named after the commit.
            hf_hub_download(repository, file, revision=folder.name)
        return folder
    except Exception as error:  # Its HTTP library, and so its errors, differ between versions.
        cause = " ".join(str(error).split())[:300]
        raise SwiftjaxError(
            f"{name}: no such folder, and no download from the Hugging Face Hub ({cause})"
        ) from None
