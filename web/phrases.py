"""Facts about jobs in a few words, for pages and the terminal alike."""


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def psnr_change(before: float | None, after: float | None, kind: str | None) -> str | None:
    """A missing figure of a known kind means that the image equals its reference."""
    if kind is None:
        return None
    return f"{two_decimals(before) or 'exact'} -> {two_decimals(after) or 'exact'} dB {kind}"


def two_decimals(value: float | None) -> str | None:
    if value is None:
        return None
    return f"{value:.2f}"


def short_path(path: str, home: str) -> str:
    return path.removeprefix(home + "/")
