"""The analyses that follow the results, both in the report and on the terminal."""

from iobench.reporting.sections import (
    checkpoints,
    cold_starts,
    kv_caches,
    metadata,
    mixes,
    paths,
    projections,
    saves,
    scaling,
    size_mixes,
    staging,
    training,
)
from iobench.reporting.sections.model import AnalysisSection
from iobench.results.model import Result

TRAINING, SCALING, MEMORY_PATHS = "Training", "Scaling", "Memory paths"
PROJECTIONS, COLD_START, KV_CACHE = "Other GPUs", "Cold start", "KV cache"


def of(result: Result) -> dict[str, list[AnalysisSection]]:
    """Return the sections under each heading, in the order of the report."""
    runs = result.runs
    return {
        TRAINING: training.sections(runs),
        PROJECTIONS: projections.sections(runs) if result.compare_gpus else [],
        "Checkpoints": [*checkpoints.sections(runs), *saves.sections(runs)],
        COLD_START: cold_starts.sections(runs),
        KV_CACHE: kv_caches.sections(runs),
        "Staging": staging.sections(runs),
        "Reads and writes at once": mixes.sections(runs),
        "Mixed sizes": size_mixes.sections(runs),
        "Metadata": metadata.sections(runs),
        SCALING: scaling.sections(runs),
        MEMORY_PATHS: paths.sections(runs, result.system.cuda_gpus),
    }
