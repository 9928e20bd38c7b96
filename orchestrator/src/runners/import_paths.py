"""Prints a folder under the only argument from which this Python imports, or from which it has installed a package."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse


def sources_of(folder: Path) -> list[Path]:
    """The folder itself, or the origins of the packages that an installer has put there."""
    if folder.name not in ("site-packages", "dist-packages"):
        return [folder]
    urls = [json.loads(origin.read_bytes())["url"] for origin in folder.glob("*.dist-info/direct_url.json")]
    return [Path(unquote(urlparse(url).path)).resolve() for url in urls if url.startswith("file:")]


def main() -> None:
    checkout = Path(sys.argv[1])
    for entry in sys.path:
        folder = Path(entry).resolve()
        is_of_interpreter = Path(sys.base_prefix).resolve() in folder.parents and "-packages" not in folder.name
        for source in [] if is_of_interpreter else sources_of(folder):
            if checkout == source or checkout in source.parents:
                print(source)
                return


main()
