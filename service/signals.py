"""How a long-running process learns that it should stop."""

import os
import signal
import threading

SUPERVISED = "_DENOISED_SUPERVISED"


def stop_event() -> threading.Event:
    """Set by SIGINT, SIGTERM or a closed terminal."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            # From a thread, since the interrupted code may hold the event's lock.
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def die_with_supervisor() -> None:
    """Under `dctl up`, standard input is a pipe that closes however the supervisor ends."""

    def wait() -> None:
        os.read(0, 1)
        os.killpg(os.getpgrp(), signal.SIGKILL)

    if os.environ.pop(SUPERVISED, None):
        threading.Thread(target=wait, daemon=True).start()
