"""Every error that the product raises on purpose. `dctl` turns them into exit codes."""


class DenoisedError(Exception):
    """A problem whose message is meant for the user."""


class UsageError(DenoisedError, ValueError):
    """Wrong arguments or settings."""


class ModelError(DenoisedError):
    """A model file is missing, damaged or made for something else."""


class ImageError(DenoisedError):
    """An input that can never be processed as it is."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy


class IncompleteImageError(ImageError):
    """An input that may still be arriving: empty, cut short or not yet decodable."""


class MaskMissingError(ImageError):
    """An image to inpaint that has neither a mask nor NaN. Its mask may still be on its way."""


class UnavailableError(DenoisedError):
    """A folder or server is away. The work is good and waits for it."""


class DamagedDatabaseError(UnavailableError):
    """The database's file is corrupt or gone. Work waits, but only a person can mend it."""
