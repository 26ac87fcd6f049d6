"""The messages by which one process calls a method of an object in another."""

from collections.abc import Callable

import msgspec

from iobench.errors import IobenchError, internal_error


class Answer(msgspec.Struct):
    value: object  # what the method returned, or its IobenchError


class Halt(msgspec.Struct):
    """The call that is running should end early."""


class Call(msgspec.Struct):
    method: Callable[..., object]
    arguments: tuple[object, ...]

    def apply(self, receiver: object) -> Answer:
        try:
            return Answer(self.method(receiver, *self.arguments))
        except IobenchError as error:
            return Answer(error)
        except Exception as error:
            return Answer(internal_error(error))
