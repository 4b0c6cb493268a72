"""Where glsw keeps what it can make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    """This user's folder for `name`, which nobody else may read."""
    root = os.environ.get("GLSW_CACHE") or user_cache_path("glsw", appauthor=False, opinion=False)
    folder = Path(root, name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
