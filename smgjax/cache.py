"""Where downloads and compiled code are kept between runs."""

import os
from pathlib import Path

import platformdirs

from smgjax.settings import to_path


def cache_folder(purpose: str) -> Path:
    """A folder under `$SMGJAX_CACHE`, or else the user's cache. It is not created here."""
    root = os.environ.get("SMGJAX_CACHE") or platformdirs.user_cache_dir("smgjax")
    return to_path(root, "$SMGJAX_CACHE") / purpose
