"""Refuses options of coldstart and kvcache that do not go together."""

from iobench.catalogue.models import all_checkpoints, all_served_models
from iobench.errors import IobenchError
from iobench.spec import orders
from iobench.spec.model import Spec
from iobench.spec.names import AUTO
from iobench.spec.ops import COLDSTART, KVCACHE
from iobench.spec.requirements import Requirement


def check_model(spec: Spec) -> None:
    """Refuse a model of which the catalogue lacks what this command needs."""
    serves = spec.command.name in (COLDSTART.name, KVCACHE.name)
    names = [model.name for model in (all_served_models() if serves else all_checkpoints())]
    if spec.checkpoint.model not in names:
        raise IobenchError(
            f"the catalogue lacks the {'geometry' if serves else 'checkpoint'} of "
            f"{spec.checkpoint.model}",
            f"For {spec.command.name}, choose from: {', '.join(names)}.",
        )


def check_restore_requirement(spec: Spec, requirement: Requirement) -> None:
    if (requirement.scope or spec.command.name) not in (KVCACHE.name, "suite"):
        raise IobenchError(
            f"only kvcache restores contexts, so nothing here can meet '{requirement.text}'",
            "For a checkpoint, write it like 'restore:time<=60s'.",
        )
    if not spec.inference.hit_rate:
        raise IobenchError(
            f"without hits nothing is restored, so no run can meet '{requirement.text}'",
            "Raise --hit-rate.",
        )


def _check_kv_cache(spec: Spec) -> None:
    asked = spec.inference
    if (shortest := min(asked.context)) < asked.chunk_tokens:
        raise IobenchError(
            f"a context of {shortest:,} tokens does not fill one chunk of {asked.chunk_tokens:,}",
            "Raise --context or lower --chunk-tokens. Write 32768 or 32k, since a comma makes a "
            "list.",
        )
    if "order" in spec.given and spec.load.order == orders.SEQUENTIAL:
        raise IobenchError(
            "hits draw their contexts, so they have no sequential order",
            "Give --order random for equal chances, or as in zipf:0.9.",
        )
    limits = [each for each in spec.results.require if each.of_restores]
    if AUTO in asked.sessions and (
        not limits or any(not each.limit or ">" in each.comparison for each in limits)
    ):
        raise IobenchError(
            "--sessions auto needs the longest time that a restore may take",
            "Give it as in --require 'restore-p99<=500ms'.",
        )
    if not asked.hit_rate and (name := min(spec.given & {"dataset", "verify"}, default=None)):
        raise IobenchError(
            f"without hits nothing is read, so --{name} does not apply", "Raise --hit-rate."
        )


def check(spec: Spec) -> None:
    if AUTO in spec.load.concurrency:
        why = {
            COLDSTART.name: "its trials would warm the caches",
            KVCACHE.name: "its sessions set the load",
        }[spec.command.name]
        raise IobenchError(
            f"{spec.command.name} does not take --concurrency auto: {why}",
            "Give a list, such as --concurrency 16,64,256.",
        )
    if spec.command.name == KVCACHE.name:
        _check_kv_cache(spec)
