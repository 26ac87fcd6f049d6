"""The messages between the processes of a job."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from iobench import __version__
from iobench.listener import Advanced, Counted, Event, Message, Noted, Sample
from iobench.system.calls import Answer, Call, Halt

VERSION_REMEDY = "Install the same version on every host."


@cache
def code_version() -> str:
    """Return the version with a digest of the source, as pickles change between releases too."""
    modules = sorted(Path(__file__).parents[1].rglob("[_a-z]*.py"))
    digest = hashlib.sha256(b"".join(module.read_bytes() for module in modules))
    return f"{__version__}+{digest.hexdigest()[:8]}"


# Between rank 0 and the workers, messages are pickled, once their versions are known to match.
# Two things stay the same in every version: a worker first sends the text "VERSION HOST", and an
# empty message says that nothing follows.


class Finish(Message):
    outcome: object  # what every rank returns, or the exception that it raises


ToWorker = Call | Halt | Finish
ToLeader = Answer | Advanced | Counted | Noted | Sample

# From launched ranks to their launcher, each message is a line of JSON after this mark. The forms
# of Started and Ended stay the same in every version, so that a rank can refuse another version.
MARK = b"@iobench "


class Started(Message):
    rank_and_host: tuple[int, str]


class Alive(Message):
    """Rank 0's heartbeat, which begins when every rank has joined."""


@dataclass(frozen=True)
class JobOutcome:
    interrupted: bool = False
    cause: str = ""  # empty if there was no error
    remedy: str = ""
    failure: bool = False


class Ended(Message):
    outcome: JobOutcome


ToLauncher = Started | Alive | Ended | Event
