"""How each field of a run is merged across nodes. `coordinator/merge.py` applies the rules.

A field declares its rule in its type: `bytes: merge.Sum[int]` is an int, summed over the nodes.
Unless the rule is `Nested`, `ByPosition` or `ByName`, it covers all that the field holds.
"""

from typing import Annotated, TypeVar

T = TypeVar("T")

Same = Annotated[T, "same"]  # every node has the same value
Later = Annotated[T, "later"]  # the coordinator sets it after merging
First = Annotated[T, "first"]  # nodes may differ, and the first one's value is kept
FromAny = Annotated[T, "from any"]  # the first value that is not empty
All = Annotated[T, "all"]  # true if it is true on every node
Sum = Annotated[T, "sum"]  # None if no node knows it
MachineSum = Annotated[T, "machine sum"]  # nodes that share a machine count once
CpuSum = Annotated[T, "cpu sum"]  # nodes that share their CPUs, or a quota, count once
Min = Annotated[T, "min"]
Max = Annotated[T, "max"]
Median = Annotated[T, "median"]  # the lower of two middle values; None if no node knows it
Mean = Annotated[T, "mean"]  # each node has the same weight
RequestMean = Annotated[T, "request mean"]  # each request has the same weight
PerSecond = Annotated[T, "per second"]  # the sum of the count in its name, over the longest time
Concat = Annotated[T, "concat"]  # the nodes' lists, one after another
Distinct = Annotated[T, "distinct"]  # as Concat, with each item once
Histogram = Annotated[T, "histogram"]  # counts are added, and percentiles are taken anew
Nested = Annotated[T, "nested"]  # each of its fields follows its own rule
ByPosition = Annotated[T, "by position"]  # items at the same index are merged as Nested
ByName = Annotated[T, "by name"]  # items whose first field is equal are merged as Nested
Custom = Annotated[T, "custom"]  # coordinator/merge.py has a function for this one field
