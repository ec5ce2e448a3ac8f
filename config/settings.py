"""Settings: `denoised.toml` in the home folder, overridden by `DENOISED_*` variables."""

import difflib
import re
import tomllib
import zoneinfo
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from .engines import DEFAULT_ENGINE
from .errors import UsageError
from .noises import AUTO
from .output import Output
from .paths import check_path
from .treatment import LEVEL_SETTINGS, Treatment

FILE_NAME = "denoised.toml"

_ADDRESS = re.compile(r"(?:(?P<host>[\w.-]*|\[[\da-fA-F:.]+\]):)?(?P<port>\d{1,5})")
_PORTS = range(1, 2**16)
_CRON_FIELDS = 5


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `9464`, `0.0.0.0:9464` or `[::1]:9464`. No host means loopback."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match["port"]) not in _PORTS:
        raise UsageError("give a port or host:port, such as 9464 or 0.0.0.0:9464")
    host = match["host"] or "127.0.0.1"
    return host.strip("[]"), int(match["port"])


def _address(text: str | int) -> str:
    split_address(str(text))
    return str(text)


def _time_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"unknown time zone {name!r}; use one such as Europe/Berlin") from None
    return name


def _cron(line: str) -> str:
    if len(line.split()) != _CRON_FIELDS:
        raise UsageError("give minute, hour, day, month and weekday, such as '0 2 * * *'")
    return line


def _noise(name: str) -> str:
    return Treatment(name).noise


Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(pattern=r"^[\w -]+$")]
LocalPath = Annotated[Path, AfterValidator(check_path)]


class Handling(BaseModel):
    """What is done with an inbox's files. At the top level, the defaults of every inbox."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    engine: str = Field(
        default=DEFAULT_ENGINE,
        description="pyramid, mlp, bm-mlp or bpfa. pyramid gives the most quality per second.",
    )
    strength: float = Field(
        default=1.0, description="The share of the noise to remove, 0 to 1. Less keeps some grain."
    )
    level: float | None = Field(
        default=None,
        examples=[12.5],
        description="In place of gain: the deviation of awg or poisson noise, in the files' units.",
    )
    gain: float | None = Field(
        default=None,
        examples=[2.2],
        description="A known detector's units for each photon. With it, auto means poisson.",
    )
    read_noise: float | None = Field(
        default=None, examples=[3.5], description="That detector's standard deviation in the dark."
    )
    offset: float | None = Field(
        default=None, examples=[100], description="That detector's value in the dark."
    )
    direction: str = Field(
        default="auto", description="auto, rows or columns: along which stripes and streaks run."
    )
    format: Annotated[str, AfterValidator(str.lower)] = Field(
        default="auto",
        description="auto, png, tiff, jpeg or webp. auto is lossless, so no artefacts come back.",
    )
    quality: int | None = Field(
        default=None,
        examples=[95],
        description="1 to 100, where the format is jpeg or webp. Lower is smaller.",
    )
    strip_metadata: bool = Field(
        default=False, description="Leave EXIF, XMP and IPTC out of results that you will publish."
    )
    removed: bool = Field(
        default=False, description="Also write what was removed, as <stem>.removed.tif."
    )
    poll: bool = Field(
        default=False, description="Scan the inbox every 2 s, since network shares send no events."
    )

    def treatment(self, noise: str) -> Treatment:
        """For files of this noise type. Settings that are for other types are left out."""
        known = Treatment(direction=self.direction, **self.levels)
        return Treatment(noise, self.engine, strength=self.strength).with_fitting(known)

    @property
    def levels(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in LEVEL_SETTINGS}

    def encoding(self) -> Output:
        return Output(self.format, self.quality, self.strip_metadata)

    def overridden(self, changes: dict[str, Any]) -> Self:
        """A copy with `changes`. A new format does not inherit the old one's quality.

        The levels describe one noise together, so a new level or model file inherits none of them.
        """
        if changes.keys() & {*LEVEL_SETTINGS, "sigma", "model"}:
            changes = dict.fromkeys(LEVEL_SETTINGS) | changes
        if "format" in changes:
            changes = {"quality": None, **changes}
        known = changes.keys() & type(self).model_fields.keys()
        return self.model_copy(update={name: changes[name] for name in known})

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        """Building these raises `UsageError` for values that do not go together."""
        self.treatment(getattr(self, "noise", AUTO))
        self.encoding()
        return self


class InboxHandling(Handling):
    """A model file fixes the noise type, so only an inbox of its own can have one."""

    model: LocalPath | None = Field(
        default=None,
        examples=["scanner.safetensors"],
        description="A file from `dctl train`, which sets this inbox's noise type and engine.",
    )

    def treatment(self, noise: str) -> Treatment:
        return replace(super().treatment(noise), model=self.model)


class InboxSettings(InboxHandling):
    path: LocalPath = Field(examples=["/mnt/lab/incoming"], description="The folder to watch.")
    noise: str = Field(
        default=AUTO,
        description="Its noise type, or a chain: salt-pepper,poisson. auto decides for each file.",
    )
    output: LocalPath | None = Field(
        default=None,
        examples=["/mnt/lab/denoised"],
        description="The folder for its results, if not outbox/<noise>.",
    )
    keep: bool = Field(
        default=False, description="Never move or change anything in it: for read-only shares."
    )

    @model_validator(mode="after")
    def _check_own_levels(self) -> Self:
        """An inherited level may be for other files, but an inbox's own must be for its type."""
        Treatment(self.noise, **self.levels)
        return self


class Schedule(BaseModel):
    """When to redo what is stale in a folder, and how much of it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    cron: Annotated[str, AfterValidator(_cron)] = Field(
        examples=["0 2 * * *"],
        description="Minute, hour, day, month and weekday: '0 2 * * *' is 02:00 every night.",
    )
    timezone: Annotated[str, AfterValidator(_time_zone)] = Field(
        default="UTC", description="Such as Europe/Berlin. UTC means the same on every host."
    )
    folder: LocalPath = Field(
        default=Path("archive"), description="The originals. It is only read, never changed."
    )
    noise: Annotated[str, AfterValidator(_noise)] | None = Field(
        default=None,
        examples=["camera"],
        description="For a folder of your own, if not auto. The archive knows its noise types.",
    )
    restore_missing: bool = Field(
        default=False,
        description="Also remake results that have left the outbox. Off, as people collect them.",
    )
    max_files: Count | None = Field(
        default=None,
        examples=[10000],
        description="The most files in one run. The next run goes on from there.",
    )
    max_hours: Positive | None = Field(
        default=None,
        examples=[4],
        description="Start no more files after this long, to be done by morning.",
    )


class Settings(BaseSettings, Handling):  # pyright: ignore[reportIncompatibleVariableOverride]
    model_config = SettingsConfigDict(
        env_prefix="DENOISED_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    broker_url: SecretStr | None = Field(
        default=None,
        examples=["redis://localhost:6379/0"],
        description="redis://... for a cluster. One machine needs no server.",
    )
    database_url: SecretStr | None = Field(
        default=None,
        examples=["postgresql://denoised@localhost/denoised"],
        description="postgresql://... for a cluster. One machine uses SQLite.",
    )
    state_dir: LocalPath = Field(
        default=Path("state"),
        description="Database, broker and logs. Keep it on a local disk: SQLite needs one.",
    )
    device: str = Field(
        default="auto", description="auto, cpu, cuda or cuda:N. auto takes a GPU if there is one."
    )
    threads: Count | None = Field(
        default=None,
        examples=[2],
        description="Threads for denoising: one a core, unless you leave some free.",
    )
    settle_seconds: Seconds = Field(
        default=2,
        description="How long a file must be unchanged. Scanners reopen a file and write more.",
    )
    truncated_grace_seconds: Seconds = Field(
        default=600,
        description="How long a cut-off file waits to fail. A stalled copy usually resumes sooner.",
    )
    mask_wait_seconds: Seconds = Field(
        default=60,
        description="How long an image to inpaint waits for its mask, which may be copied second.",
    )
    sidecar_wait_seconds: Seconds = Field(
        default=30,
        description="The least time that a lone sidecar waits for a new image of its name.",
    )
    rescan_seconds: Positive = Field(
        default=60, description="Between scans of the inboxes, which find what events missed."
    )
    max_megapixels: Annotated[float, Field(gt=0)] = Field(
        default=500, description="Larger pages are refused, to protect memory. A0 at 550 dpi fits."
    )
    superseded_days: Seconds | None = Field(
        default=None,
        examples=[90],
        description="Delete replaced results from superseded/ after this long. Unset keeps them.",
    )
    after_job: Annotated[tuple[str, ...], Field(min_length=1)] | None = Field(
        default=None,
        examples=[["/usr/local/bin/catalogue", "--add"]],
        description="A program and its arguments, run with each job's original and result added.",
    )
    after_job_seconds: Positive = Field(
        default=10,
        description="after_job is stopped after this long, as the next job waits for it.",
    )
    log_format: Literal["text", "json"] = Field(
        default="text", description="text for people, or json, one object a line, for collectors."
    )
    metrics_address: Annotated[str | int, AfterValidator(_address)] | None = Field(
        default=None,
        examples=["127.0.0.1:9464"],
        description="Serve Prometheus metrics at host:port. A port alone is for this host only.",
    )
    inboxes: dict[Name, InboxSettings] = Field(
        default={}, description="More inboxes, anywhere, each with its own handling."
    )
    schedules: dict[Name, Schedule] = Field(
        default={}, description="When to redo results that a new model or setting has made stale."
    )

    @property
    def metrics_endpoint(self) -> tuple[str, int] | None:
        if self.metrics_address is None:
            return None
        return split_address(str(self.metrics_address))

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: Any,
        init_settings: Any,
        env_settings: Any,
        dotenv_settings: Any,
        file_secret_settings: Any,
    ) -> tuple[Any, ...]:
        """Variables come first, and then the file's values, which are passed as arguments."""
        return env_settings, init_settings


def load_settings(home: Path) -> Settings:
    path = home / FILE_NAME
    values = _read_toml(path)
    try:
        return Settings(**values)
    except SettingsError as error:
        raise UsageError(f"wrong DENOISED_* variable: {error}") from error
    except ValidationError as error:
        problems = "; ".join(map(_explain, error.errors(include_input=False)))
        raise UsageError(f"wrong settings in {path} or a DENOISED_* variable: {problems}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(f"cannot read the settings in {path}: {error.strerror}") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8; save it with that encoding") from error


def _explain(problem: Mapping[str, Any]) -> str:
    keys = [str(key) for key in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        message = _explain_unknown(keys)
    else:
        message = problem["msg"].removeprefix("Value error, ")
    if not keys:
        return message
    return f"{'.'.join(keys)}: {message}"


def _explain_unknown(keys: list[str]) -> str:
    """`keys` lead to the unknown one, as in `inboxes.lab.keeep`."""
    if len(keys) == 1:
        known = Settings.model_fields
    elif keys[0] == "schedules":
        known = Schedule.model_fields
    else:
        known = InboxSettings.model_fields
    if similar := difflib.get_close_matches(keys[-1].lower(), known, n=1):
        return f"unknown setting; did you mean {similar[0]}?"
    return f"unknown setting; use {', '.join(known)}"
