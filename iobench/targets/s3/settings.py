"""Notices when what boto3 would read from the environment and its files has changed."""

import os

from iobench.engine import _core

_VARIABLES = (b"AWS_", b"BOTO_CONFIG=", b"REQUESTS_CA_BUNDLE=", b"HOME=")
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}


class AwsSettings:
    """The environment and the AWS files, as they were when this was made."""

    def __init__(self) -> None:
        named = (os.environ.get(variable, default) for variable, default in _FILES.items())
        self._paths = tuple(os.fsencode(os.path.expanduser(os.path.expandvars(n))) for n in named)
        self._snapshot = _core.snapshot_of(_VARIABLES, self._paths)

    def have_changed(self) -> bool:
        return _core.snapshot_of(_VARIABLES, self._paths) != self._snapshot
