"""`iobench doctor`: the facts that a result carries, the ceilings, and what is lacking."""

from collections.abc import Mapping
from dataclasses import replace

from iobench import __version__
from iobench.analysis.doctor import lacks_of
from iobench.memory import cufile, gpu_survey
from iobench.memory.cuda import GPU_REMEDY, visible_devices
from iobench.node.ceilings import measure_ceilings
from iobench.results.diagnosis import Diagnosis, Lack
from iobench.spec.parse import TargetNames, parse_targets
from iobench.system.facts import describe_system
from iobench.targets.resolve import describe_targets


def diagnose(targets: TargetNames, connection: Mapping[str, object]) -> Diagnosis:
    facts = describe_targets(parse_targets(targets), connection)
    ceilings, cuda = measure_ceilings(["cuda"])
    assert cuda
    gpus = [] if cuda.refusal else gpu_survey.facts_of(visible_devices())
    system = replace(describe_system(facts), cuda_gpus=gpus)
    lacks = lacks_of(system)
    refusals = [cuda.refusal] if cuda.refusal and system.gpus else []
    refusals += [f"{gpu} cannot be used: {cause}" for gpu, cause in cuda.gpu_refusals.items()]
    lacks += [Lack(code="cuda", message=refusal, remedy=GPU_REMEDY) for refusal in refusals]
    if cuda.cufile_refusal:
        message = f"the direct path to a GPU cannot run: {cuda.cufile_refusal}"
        lacks.append(Lack(code="cufile", message=message, remedy=cufile.REMEDY))
    return Diagnosis(iobench=__version__, system=system, ceilings=ceilings, cuda=cuda, lacks=lacks)
