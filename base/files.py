"""Where shared files live, and how they are written."""

import hashlib
import io
import os
import tempfile
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Prepared models. Nothing personal is kept here, and all of it can be made again."""
    return Path(os.environ.get("STILLYOU_CACHE") or platformdirs.user_cache_path("stillyou"))


def sha256(file: Path | bytes) -> str:
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_taken(folder: Path, marker: str) -> bool:
    """Whether a folder holds something else than the kind of thing that has a file named `marker`."""
    return not (folder / marker).exists() and any(not path.name.startswith(".") for path in folder.glob("*"))


def write_whole(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read. A reader sees the old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".stillyou-")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
