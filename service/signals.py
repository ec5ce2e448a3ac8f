"""How a long-running process learns that it should stop."""

import signal
import threading


def stop_event() -> threading.Event:
    """Set by SIGINT, SIGTERM or a closed terminal."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        # From a thread, since the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    if not under_nohup:
        signal.signal(signal.SIGHUP, handle)
    return stop
