"""A colour space named by the code points of ITU-T H.273, as AVIF, HEIC and PNG name it."""

from dataclasses import dataclass

_UNSPECIFIED = (0, 2)
_SRGB_PRIMARIES = 1
_SRGB_TRANSFER = 13
# BT.709 and the two BT.601 sets, and the curves of ordinary video. Viewers show these as sRGB.
_ORDINARY_PRIMARIES = (1, 5, 6)
_ORDINARY_TRANSFERS = (1, 6, 13, 14, 15)
_PQ = 16
_HLG = 18


@dataclass(frozen=True)
class ColourSpace:
    primaries: int
    transfer: int

    @classmethod
    def of(cls, primaries: int, transfer: int) -> "ColourSpace | None":
        """None for sRGB, which is what an image with no label means."""
        if primaries in _UNSPECIFIED or primaries > 255:
            primaries = _SRGB_PRIMARIES
        if transfer in _UNSPECIFIED or transfer > 255:
            transfer = _SRGB_TRANSFER
        if primaries == _SRGB_PRIMARIES and transfer == _SRGB_TRANSFER:
            return None
        return cls(primaries, transfer)

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)

    @property
    def needs_label(self) -> bool:
        """Whether the picture looks wrong when it is taken for sRGB."""
        return self.primaries not in _ORDINARY_PRIMARIES or self.transfer not in _ORDINARY_TRANSFERS
