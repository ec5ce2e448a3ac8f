"""Settings: `denoised.toml` in the home folder, overridden by `DENOISED_*` variables."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from .errors import UsageError
from .output import Output
from .treatment import AUTO, ENGINES, Treatment

FILE_NAME = "denoised.toml"
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Handling(BaseModel):
    """What is done with an inbox's files. At the top level, the defaults of every inbox."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    engine: str = ENGINES[0]
    strength: float = 1.0
    format: str = "auto"
    quality: int | None = None
    strip_metadata: bool = False
    poll: bool = False  # network shares send no events

    def treatment(self, noise: str) -> Treatment:
        return Treatment(noise, self.engine, strength=self.strength)

    def encoding(self) -> Output:
        return Output(self.format, self.quality, self.strip_metadata)

    def overridden(self, changes: dict[str, Any]) -> Self:
        """A copy with `changes`. A new format does not inherit the old one's quality."""
        return self.model_copy(
            update={"quality": None, **changes} if "format" in changes else changes
        )

    @model_validator(mode="after")
    def _make_sense(self) -> Self:
        self.treatment(getattr(self, "noise", AUTO))
        self.encoding()
        return self


class InboxSettings(Handling):
    path: Path
    noise: str = AUTO
    output: Path | None = None
    keep: bool = False


class Settings(BaseSettings, Handling):  # pyright: ignore[reportIncompatibleVariableOverride]
    model_config = SettingsConfigDict(
        env_prefix="DENOISED_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    broker_url: SecretStr | None = None
    database_url: SecretStr | None = None
    state_dir: Path = Path("state")
    device: str = "auto"
    threads: Annotated[int, Field(ge=1)] | None = None
    settle_seconds: Seconds = 2  # scanners close a file, reopen it and write more
    truncated_grace_seconds: Seconds = 600  # a stalled network copy usually resumes sooner
    rescan_seconds: Annotated[Seconds, Field(gt=0)] = 60
    max_megapixels: Annotated[float, Field(gt=0)] = 500  # A0 at 550 dpi
    inboxes: dict[Annotated[str, Field(pattern=r"^[\w -]+$")], InboxSettings] = {}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: Any,
        init_settings: Any,
        env_settings: Any,
        dotenv_settings: Any,
        file_secret_settings: Any,
    ) -> tuple[Any, ...]:
        return env_settings, init_settings


def load_settings(home: Path) -> Settings:
    path = home / FILE_NAME
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        return Settings(**values)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8; save it with that encoding") from error
    except SettingsError as error:
        raise UsageError(f"wrong DENOISED_* variable: {error}") from error
    except ValidationError as error:
        problems = "; ".join(map(_explain, error.errors(include_input=False)))
        raise UsageError(f"wrong settings in {path} or a DENOISED_* variable: {problems}") from None


def _explain(problem: Any) -> str:
    place = [str(part) for part in problem["loc"]]
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        known = (InboxSettings if len(place) > 1 else Settings).model_fields
        close = difflib.get_close_matches(place[-1].lower(), known, 1)
        message = (
            f"unknown setting; did you mean {close[0]}?"
            if close
            else f"unknown setting; use {', '.join(known)}"
        )
    return f"{'.'.join(place)}: {message}" if place else message
