"""Follows the links of a report page."""

from pathlib import Path
from urllib.parse import unquote, urlparse


def linked_file(link):
    url = link.evaluate("link => link.href")
    return Path(unquote(urlparse(url).path))
