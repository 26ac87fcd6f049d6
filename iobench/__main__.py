"""The `iobench` program."""

import gc
import os
import signal

from iobench.cli import garbage


def main() -> None:
    garbage.postpone_collection()
    # Raised inside an import, KeyboardInterrupt prints a traceback or becomes another error.
    usual = signal.getsignal(signal.SIGINT)
    if usual != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    if os.getpid() == 1:  # a container's first process gets only the signals that it handles
        signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))
    from iobench.cli.main import main as run

    try:
        signal.signal(signal.SIGINT, usual)
        run()
    except KeyboardInterrupt:  # Typer catches it only once it has built the commands
        raise SystemExit(130) from None
    finally:
        gc.freeze()  # so that exiting does not search them all again


if __name__ == "__main__":
    main()
