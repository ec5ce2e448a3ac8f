"""The settings file that `dctl init` writes: every setting, explained and commented out."""

import json
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from .errors import UsageError
from .settings import FILE_NAME, Handling, InboxSettings, Schedule, Settings

_INTRODUCTION = """\
# Settings of denoised. To change one, remove the # in front of it and restart `dctl up`.
# Each shows its default, unless it says that it is an example.
# `dctl doctor` checks this file. Relative paths start at the folder that it is in.
# A variable such as DENOISED_SETTLE_SECONDS overrides the key of that name.
"""
# The name of each table's example, and the model of its keys.
_TABLES: dict[str, tuple[str, type[BaseModel]]] = {
    "inboxes": ("microscope", InboxSettings),
    "schedules": ("nightly", Schedule),
}
_COMMENT_WIDTH = 96
_OWNER_ONLY = 0o600


def settings_template() -> str:
    fields = Settings.model_fields
    keys = (_entry(name, field) for name, field in fields.items() if name not in _TABLES)
    tables = (part for name in _TABLES for part in _table(name))
    return "\n".join((_INTRODUCTION, *keys, *tables))


def write_template(home: Path) -> Path:
    """Only its owner may read the file, since a URL in it may come to hold a password."""
    path = home / FILE_NAME
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _OWNER_ONLY)
    except FileExistsError:
        raise UsageError(f"{path} exists already; `dctl init --print` shows a new one") from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(settings_template())
    return path


def _table(name: str) -> Iterator[str]:
    example, model = _TABLES[name]
    about = f"{Settings.model_fields[name].description} Keep tables at the end of this file."
    if issubclass(model, Handling):
        about += f" An inbox may also set {', '.join(Handling.model_fields)}."
    yield f"\n{_comment(about)}#[{name}.{example}]\n"
    for key, field in model.model_fields.items():
        if key not in Handling.model_fields:
            yield _entry(key, field)


def _entry(name: str, field: FieldInfo) -> str:
    """JSON's strings, numbers, booleans and arrays are TOML's too."""
    about = str(field.description)
    value = field.default
    if field.is_required():
        about += " Required."
    elif field.default is None:
        about += " For example:"
    if field.examples:
        value = field.examples[0]
    return f"{_comment(about)}#{name} = {json.dumps(value, default=str)}\n"


def _comment(text: str) -> str:
    return textwrap.fill(text, _COMMENT_WIDTH, initial_indent="# ", subsequent_indent="# ") + "\n"
