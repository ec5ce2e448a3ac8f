"""Prints the requirements that the imaging tests need, with the bounds of pyproject.toml."""

import re
import tomllib
from pathlib import Path

NEEDED = {
    "imagecodecs",
    "netpbmfile",
    "numpy",
    "pillow",
    "pillow-heif",
    "pytest",
    "simplejpeg",
    "tifffile",
}

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["test"]:
    name = re.split(r"[^\w-]", requirement)[0]
    if name in NEEDED:
        print(requirement)
