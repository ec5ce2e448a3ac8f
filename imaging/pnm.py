"""PBM, PGM and PPM at full depth, which Pillow reduces to 8 bits in colour."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, cast

import netpbmfile
import numpy as np

from .source import Metadata, Page, Samples, Source, Stamp, animation, truncated

_BINARY = {"P1": "P4", "P2": "P5", "P3": "P6"}


class PnmSource(Source):
    format = "pnm"

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._pnm = pnm = netpbmfile.NetpbmFile(cast(Any, file))
        if pnm.frames > 1:
            raise animation()
        self._bilevel = pnm.magicnumber in ("P1", "P4")
        # Samples are widened to their type's full scale, which every other format assumes.
        self._full = 1 if self._bilevel else 255 if pnm.maxval < 256 else 65535
        dtype = bool if self._bilevel else np.min_scalar_type(self._full)
        self.pages = [Page.plain(pnm.height, pnm.width, pnm.depth, dtype)]

    def read(self, index: int) -> Samples:
        page = self.pages[0]
        try:
            samples = self._pnm.asarray().reshape(page.shape)
        except ValueError as error:
            raise truncated("it has fewer samples than its header says") from error
        if self._bilevel:
            return samples == 0  # in PBM, 1 is black
        return _rescale(samples, self._pnm.maxval, self._full).astype(page.dtype)

    def metadata(self) -> Metadata:
        lines = self._pnm.header.splitlines()
        comments = [line.partition("#")[2].strip() for line in lines if "#" in line]
        return Metadata(text={"Comment": "\n".join(comments)} if comments else {})

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        (plane,), pnm = planes, self._pnm
        plane = (
            ~plane if self._bilevel else _rescale(plane, self._full, pnm.maxval).astype(plane.dtype)
        )
        kept = [] if stamp.strip else self.metadata().text.get("Comment", "").splitlines()
        file = io.BytesIO()
        netpbmfile.imwrite(
            file,
            plane[..., 0] if pnm.depth == 1 else plane,
            magicnumber=cast(Any, _BINARY.get(pnm.magicnumber, pnm.magicnumber)),
            maxval=pnm.maxval,
        )
        # netpbmfile would keep only the start of the first comment.
        comments = "".join(f"\n# {line}" for line in (*kept, stamp.note)).encode()
        data = file.getvalue()
        path.write_bytes(data[:2] + comments + b"\n" + data[3:])
        return True


def _rescale(samples: Samples, old: int, new: int) -> Samples:
    return samples if old == new else (samples.astype(np.uint32) * new + old // 2) // old
