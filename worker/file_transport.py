"""The embedded broker: Kombu's transport of one file a message, made safe against crashes."""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class _Channel(filesystem.Channel):
    supports_fanout = False  # no binding tables on disk, which a crash could leave half-written

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:
        """Kombu writes under the final name, where a reader can meet an empty file."""
        folder = Path(str(self.data_folder_out))
        partial = folder / f"{time.time_ns()}_{uuid.uuid4()}.part"
        partial.write_text(dumps(payload))
        partial.rename(partial.with_suffix(f".{queue}.msg"))

    def _get(self, queue: str) -> Any:
        """Kombu moves a message to the system's temporary folder, where a crash would leave it."""
        folder = str(self.data_folder_in)
        names = os.listdir(folder)  # noqa: PTH208 (an idle worker calls this many times a second)
        for name in sorted(name for name in names if name.endswith(f".{queue}.msg")):
            message = Path(folder, name)
            # Another worker may take it first, and a power cut may have left it empty.
            with suppress(FileNotFoundError, ValueError):
                text = message.read_text()
                message.unlink()
                return loads(text)
        raise Empty


class FileTransport(filesystem.Transport):
    Channel = _Channel
