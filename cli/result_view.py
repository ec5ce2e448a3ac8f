"""The line that `dctl denoise` prints for each file."""

from typing import Any

from ..config.logs import printable
from ..web.phrases import psnr_change


def result_line(record: dict[str, Any]) -> str:
    if record["error"]:
        return printable(
            f"{record['input']}: failed: {record['error']}. {record.get('remedy', '')}".rstrip()
        )
    level = None if record["sigma"] is None else f"sigma {record['sigma']:.1f}"
    facts = (
        record["noise"],
        level,
        "looks clean, so changed little" if record["details"].get("gentle") else None,
        psnr_change(record["psnr_input"], record["psnr"], record["psnr_kind"]),
        f"{record['seconds']:.2f} s",
        record["details"]["warning"],
        record["review"] and f"review: {'; '.join(record['review'])}",
    )
    return printable(f"{record['input']} -> {record['output']} ({', '.join(filter(None, facts))})")
