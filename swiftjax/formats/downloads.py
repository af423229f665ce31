"""Universal Dependencies treebanks by name, downloaded once into the user's cache folder."""

import errno
import logging
import os
import re
import zipfile
from pathlib import Path

import platformdirs

from swiftjax.errors import SwiftjaxError
from swiftjax.support.locks import locked
from swiftjax.support.reporting import logging_at
from swiftjax.support.temporaries import draft_in

RELEASE = "2.16"
_SITE = "https://github.com/UniversalDependencies"
_NAME = re.compile(r"(UD_)?[A-Z][A-Za-z_]+-[A-Za-z0-9]+")

log = logging.getLogger(__name__)


def is_ud_name(name: str) -> bool:
    """Tell whether a string is shaped like the name of a UD treebank."""
    return bool(_NAME.fullmatch(name))


def find_treebank(path: Path) -> Path:
    """Return a treebank's folder: the path itself, or the download for a name such as `English-EWT`."""
    if path.exists() or not is_ud_name(str(path)):
        return path
    name = "UD_" + path.name.removeprefix("UD_")
    folder = platformdirs.user_cache_path("swiftjax") / f"ud-{RELEASE}" / name
    if not folder.is_dir():
        _download(f"{os.getenv('SWIFTJAX_UD_URL', _SITE)}/{name}/archive/r{RELEASE}.zip", folder)
    log.info(f"Using {name} {RELEASE}. Its licence and its makers are in {folder}")
    return folder


def _download(url: str, folder: Path) -> None:
    """Download and unpack a treebank into a folder, which appears only once it is whole."""
    import pooch

    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        locked(Path(f"{folder}.lock")),
        draft_in(folder.parent) as draft,
        logging_at(logging.WARNING, pooch.get_logger()),
    ):
        if folder.is_dir():  # Another process held the lock.
            return
        log.info(f"Downloading {url}")
        try:
            files = pooch.retrieve(url, None, "all.zip", draft, pooch.Unzip(extract_dir="files"))
        except (OSError, zipfile.BadZipFile) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise SwiftjaxError(f"{folder}: {error.args[1]}") from None
            raise SwiftjaxError(f"could not download {url}: {_cause(error)}") from None
        trees = [Path(file) for file in files if file.endswith(".conllu")]
        if not trees:
            raise SwiftjaxError(f"{url}: it holds no .conllu file")
        min(trees, key=lambda tree: len(tree.parts)).parent.rename(folder)


def _cause(error: Exception) -> str:
    """Return why a download failed, in a few words."""
    if (response := getattr(error, "response", None)) is not None:
        is_missing = response.status_code == 404
        hint = f"; UD {RELEASE} has no treebank of that name" if is_missing else ""
        return f"the server answered {response.status_code}{hint}"
    if isinstance(error, zipfile.BadZipFile):
        return "it is not a whole zip file"
    return (
        f"{type(error).__name__}; if you are offline, give the folder of a treebank that you have"
    )
