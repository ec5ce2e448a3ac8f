"""PBM, PGM and PPM at full depth, which Pillow reduces to 8 bits in colour."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, cast

import netpbmfile
import numpy as np

from .depth import rescale
from .refusals import animation, damaged, truncated, unsupported
from .result_file import ResultFile
from .source import Format, Metadata, Page, Samples, Source, Stamp

_BINARY = {"P1": "P4", "P2": "P5", "P3": "P6"}
_LONGEST_HEADER = 4096  # netpbmfile looks no further
_HEADER_FIELDS = 4  # the signature, width, height and white


class PnmSource(Source):
    """Samples are widened to their type's full scale, which every other format assumes."""

    format = Format.PNM

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        head = file.read(_LONGEST_HEADER)
        try:
            pnm = netpbmfile.NetpbmFile(cast(Any, file))
        except Exception as error:  # after which netpbmfile has closed the file
            if isinstance(error, OSError):
                raise
            raise _header_fault(head) from error
        if pnm.frames > 1:
            raise animation()
        if pnm.maxval < 1:
            raise damaged("its header gives white the value 0")
        if pnm.maxval > 65535:
            raise unsupported("PNM with samples of more than 16 bits")
        self._pnm = pnm
        dtype = np.min_scalar_type(pnm.maxval)
        if pnm.magicnumber in ("P1", "P4"):
            dtype = np.dtype(bool)
        self.pages = [Page.plain(pnm.height, pnm.width, pnm.depth, dtype)]

    def read(self, index: int) -> Samples:
        page = self.pages[0]
        try:
            samples = self._pnm.asarray().reshape(page.shape)
        except ValueError as error:
            raise truncated("it has fewer samples than its header says") from error
        if page.dtype == bool:
            return samples == 0  # in PBM, 1 is black
        return rescale(samples.astype(page.dtype), self._pnm.maxval, np.iinfo(page.dtype).max)

    def metadata(self) -> Metadata:
        if comments := self._comments():
            return Metadata(text={"Comment": "\n".join(comments)})
        return Metadata()

    def rewrite(self, path: Path, planes: Iterable[Samples], stamp: Stamp) -> bool:
        (plane,) = planes
        pnm = self._pnm
        if plane.dtype == bool:
            plane = ~plane
        else:
            plane = rescale(plane, np.iinfo(plane.dtype).max, pnm.maxval)
        if pnm.depth == 1:
            plane = plane[..., 0]
        encoded = io.BytesIO()
        signature = _BINARY.get(pnm.magicnumber, pnm.magicnumber)
        netpbmfile.imwrite(encoded, plane, magicnumber=cast(Any, signature), maxval=pnm.maxval)
        # netpbmfile would keep only the start of the first comment.
        comments = [stamp.note]
        if not stamp.strip:
            comments = self._comments() + comments
        lines = [signature, *(f"# {comment}" for comment in comments), ""]
        with ResultFile(path) as file:
            file.write("\n".join(lines).encode())
            file.write(encoded.getbuffer()[len(signature) + 1 :])
        return True

    def _comments(self) -> list[str]:
        lines = self._pnm.header.splitlines()
        return [line.partition("#")[2].strip() for line in lines if "#" in line]


def _header_fault(head: bytes) -> Exception:
    fields = [field for line in head.splitlines() for field in line.partition(b"#")[0].split()]
    if len(fields) > _HEADER_FIELDS:
        return damaged("its PNM header is malformed")
    if len(head) == _LONGEST_HEADER:
        return unsupported(f"a PNM header of more than {_LONGEST_HEADER} bytes")
    return truncated("its header breaks off")
