"""Notices when what boto3 would read from the environment and its files has changed."""

import os

from iobench.engine import _core

_VARIABLES = (b"AWS_", b"BOTO_CONFIG=", b"REQUESTS_CA_BUNDLE=", b"HOME=")
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}


def _version_of(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns


class Settings:
    """The environment and the AWS files, as they were when this was made."""

    def __init__(self) -> None:
        self._paths = [
            os.path.expanduser(os.path.expandvars(os.environ.get(variable, default)))
            for variable, default in _FILES.items()
        ]
        self._state = self._look()

    def _look(self) -> list[object]:
        return [_core.environment_matching(_VARIABLES), *map(_version_of, self._paths)]

    def have_changed(self) -> bool:
        return self._look() != self._state
