"""Files that a user names."""

import os
import re
from pathlib import Path

from cytorule.errors import CytoruleError


def existing_file(name: str | os.PathLike[str]) -> Path:
    """Return the path of a file that the user named, or refuse."""
    path = name if isinstance(name, Path) else Path(name)
    if path.is_dir():
        raise CytoruleError(f"{path} is a folder, not a file.", code="missing_file")
    if not path.is_file():
        raise CytoruleError(f"There is no file {path}.", code="missing_file")
    # Python keeps the bytes of a name that it cannot decode as surrogates, which no report or table can hold.
    if re.search("[\ud800-\udfff]", str(path)):
        shown = os.fsencode(path).decode(errors="replace")
        raise CytoruleError(
            f"The name {shown} is in another encoding than this computer's. Rename it.",
            code="invalid_file_name",
        )
    return path
