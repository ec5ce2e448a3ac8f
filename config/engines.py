"""What each engine can do, as data that parts without torch can read."""

from dataclasses import dataclass
from enum import StrEnum

from .noises import AWG, INPAINT, JPEG, NOISES, POISSON, SALT_PEPPER, STRIPE, TREATABLE


class Channels(StrEnum):
    """Which channels of a picture an engine denoises together."""

    GREY = "grey"  # each one alone
    RGB = "rgb"  # red, green and blue together, and any other alone
    ANY = "any"  # all that come before the first alpha


@dataclass(frozen=True, kw_only=True)
class EngineSpec:
    name: str
    noises: tuple[str, ...]  # what it removes; every engine also takes `auto`
    channels: Channels = Channels.GREY
    slowness: int = 1  # its time limit, in multiples of the default engine's
    queue: str | None = None  # a queue of its own, so that quick jobs need not wait behind it
    trained: bool = True  # whether it runs model files


ENGINES = {
    spec.name: spec
    for spec in (
        EngineSpec(name="pyramid", noises=TREATABLE, channels=Channels.RGB),
        EngineSpec(name="mlp", noises=(AWG, JPEG, STRIPE, SALT_PEPPER, POISSON), slowness=4),
        EngineSpec(name="bm-mlp", noises=(AWG,), slowness=10),
        EngineSpec(
            name="bpfa",
            noises=(AWG, SALT_PEPPER, POISSON, INPAINT),
            channels=Channels.ANY,
            slowness=40,
            queue="bpfa",
            trained=False,
        ),
    )
}
DEFAULT_ENGINE = "pyramid"
ENGINE_QUEUES = tuple(spec.queue for spec in ENGINES.values() if spec.queue)
QUEUES = (*NOISES, *ENGINE_QUEUES)


def explain_untreated(engine: str, noise: str) -> str:
    """Say that `engine` does not treat `noise`, and which engines do."""
    able = ", ".join(spec.name for spec in ENGINES.values() if noise in spec.noises)
    treated = ", ".join(ENGINES[engine].noises)
    return f"{engine} does not treat {noise}, only {treated}; for {noise}, use {able}"
