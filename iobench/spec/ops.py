"""What each operation is. Code that depends on the operation of a run asks this table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Op:
    """An operation. A run stores its `name` under the key `op`."""

    name: str
    reads: bool = False
    writes: bool = False
    verb: str = ""  # starts its line in the printed plan, if the name does not
    plain: bool = False  # it only transfers objects, so it can give a headline figure
    checkpoint: bool = False  # it moves one whole checkpoint
    metadata: bool = False  # it moves no bytes, so its speed is in objects per second

    @property
    def title(self) -> str:
        return self.name.upper()


GET = Op("get", reads=True, plain=True)
PUT = Op("put", writes=True, plain=True)
MIXED = Op("mixed", reads=True, writes=True, verb="get")  # recorded as a run for each of MIX_OPS
TRAIN = Op("train", reads=True, verb="train on")
SAVE = Op("save", writes=True, checkpoint=True)
RESTORE = Op("restore", reads=True, checkpoint=True)
STAGE = Op("stage", writes=True)
COLDSTART = Op("coldstart", reads=True, verb="load")
KVCACHE = Op("kvcache", reads=True, verb="run")  # its misses write too
METADATA = Op("metadata", reads=True)  # recorded as one run for each of the next three
STAT = Op("stat", metadata=True)
LIST = Op("list", metadata=True)
DELETE = Op("delete", metadata=True)

METADATA_OPS: tuple[Op, ...] = (STAT, LIST, DELETE)
MIX_OPS = (GET, STAT, PUT, DELETE)
_BY_NAME = {
    op.name: op
    for op in (GET, PUT, MIXED, TRAIN, SAVE, RESTORE, STAGE, COLDSTART, KVCACHE, *METADATA_OPS)
}


def op_named(name: str) -> Op:
    """Return the operation. A result from a later release may name one that is not known here."""
    return _BY_NAME.get(name) or Op(name)
