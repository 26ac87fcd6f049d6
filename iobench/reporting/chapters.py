"""The analyses that follow the results, both in the report and on the terminal."""

from iobench.reporting import checkpoints, mixes, paths, projections, scaling, staging, training
from iobench.reporting.content import Section
from iobench.results.model import Result

TRAINING, SCALING, MEMORY_PATHS = "Training", "Scaling", "Memory paths"
PROJECTIONS = "Other GPUs"


def of(result: Result) -> dict[str, list[Section]]:
    """By heading. The findings quote the first conclusions of each, but no projection."""
    runs = result.runs
    return {
        TRAINING: training.sections(runs),
        PROJECTIONS: projections.sections(runs) if result.compare_gpus else [],
        "Checkpoints": checkpoints.sections(runs),
        "Staging": staging.sections(runs),
        "Reads and writes at once": mixes.sections(runs),
        SCALING: scaling.sections(runs),
        MEMORY_PATHS: paths.sections(runs, result.system.cuda_gpus),
    }
