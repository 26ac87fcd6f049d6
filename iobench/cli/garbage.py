"""Keeps the garbage collector from searching imports, which make many objects and no garbage."""

import gc

_OBJECTS_AT_START, _OBJECTS_LATER = 500_000, 50_000


def postpone_collection() -> None:
    gc.set_threshold(_OBJECTS_AT_START)


def resume_collection() -> None:
    """Collect only what is made from now on, so that no long search adds to a run's CPU time."""
    if gc.get_threshold()[0] == _OBJECTS_AT_START:
        gc.freeze()
        gc.set_threshold(_OBJECTS_LATER)
