"""The Spec: what the user asked for. It is never changed after it has been checked."""

from dataclasses import dataclass
from typing import Any

from iobench.spec import options
from iobench.spec.commands import Command


@dataclass(frozen=True)
class Spec:
    command: Command
    command_line: str
    targets: tuple[str, ...]  # empty when none was named
    folder: str  # where the command was given, which other nodes cannot know
    given: frozenset[str]  # the names of the options that were not left out
    load: options.LoadSpec
    metadata: options.MetadataSpec
    training: options.TrainingSpec
    checkpoint: options.CheckpointSpec
    inference: options.InferenceSpec
    stage: options.StageSpec
    suite: options.SuiteSpec
    data: options.DataSpec
    connection: options.ConnectionSpec
    results: options.ResultsSpec

    def value_of(self, option: str) -> Any:
        return getattr(getattr(self, options.GROUP_OF[option]), option)
