"""Runs in the guest. Makes the calls that its argument lists, and prints what comes of each."""

import json
import sys

import msgspec

import iobench


def _outcome(function, targets, options):
    try:
        return msgspec.to_builtins(getattr(iobench, function)(*targets, **options))
    except iobench.IobenchError as error:
        return str(error)


if __name__ == "__main__":
    print(json.dumps([_outcome(*call) for call in json.loads(sys.argv[1])]))
