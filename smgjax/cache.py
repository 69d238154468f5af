"""Where downloads and compiled code are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder(purpose: str) -> Path:
    """A folder under `$SMGJAX_CACHE`, or else the user's cache. It is not created here."""
    return Path(os.environ.get("SMGJAX_CACHE") or platformdirs.user_cache_dir("smgjax")) / purpose
