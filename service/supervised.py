"""The pipe from `dctl up` to the standard input of each part.

It carries the daemon's settings, so that a restarted part ignores later edits, and no password is
on a command line. It then stays open, and closes however the supervisor ends.
"""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from ..config.home import Home

SUPERVISED = "_DENOISED_SUPERVISED"  # the variable that tells a part that it has the pipe


def send_home(home: "Home", pipe: IO[bytes]) -> None:
    with suppress(BrokenPipeError):  # the part has died already, and will be restarted
        pipe.write(pickle.dumps(home))
        pipe.flush()


def join_supervisor() -> "Home | None":
    """Under `dctl up`, its home; this process then dies with it. Otherwise None."""
    if not os.environ.pop(SUPERVISED, None):
        return None
    home = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_die_when_pipe_closes, daemon=True).start()
    return home


def _die_when_pipe_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpgrp(), signal.SIGKILL)
