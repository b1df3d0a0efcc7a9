"""Files that a user names."""

import os
import re
from pathlib import Path

from cytorule.errors import CytoruleError


def existing_file(name: str | os.PathLike[str]) -> Path:
    """Return the path of a file that the user named, or refuse."""
    path = name if isinstance(name, Path) else Path(name)
    if not path.is_file():
        raise CytoruleError(
            f"{path} is a folder, not a file." if path.is_dir() else f"There is no file {path}."
        )
    if re.search("[\ud800-\udfff]", str(path)):  # no report or table could hold such a name
        shown = os.fsencode(path).decode(errors="replace")
        raise CytoruleError(f"The name {shown} is in another encoding than this computer's. Rename it.")
    return path
