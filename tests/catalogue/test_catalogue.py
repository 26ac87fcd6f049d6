import pytest

from iobench.catalogue import estimates
from iobench.catalogue.gpus import all_gpus, find_gpu
from iobench.catalogue.models import all_checkpoints, all_served_models, model_name
from iobench.catalogue.workloads import all_workloads
from iobench.catalogue.workloads import find_workload as workload
from iobench.cli.options import parameters_of
from iobench.spec.parse import parse_option


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("H100", "H100"),
        ("h100", "H100"),
        ("rtx-4090", "RTX 4090"),
        ("NVIDIA GeForce RTX 4090", "RTX 4090"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("gh200", "GH200"),
        ("dgx_spark", "DGX Spark"),
    ],
)
def test_a_gpu_is_found_as_people_type_it(typed, name):
    assert find_gpu(typed).name == name


def test_every_row_has_its_source_and_is_named_in_the_help():
    parameters = [*parameters_of("suite"), *parameters_of("kvcache")]
    helps = " ".join(getattr(each.default, "help", "") for each in parameters)
    rows = [*all_gpus(), *all_workloads(), *all_checkpoints(), *all_served_models()]
    assert len(all_gpus()) == 9
    assert all(row.source and row.name.replace(" ", "-") in helps for row in rows)
    assert [gpu.name for gpu in all_gpus() if gpu.unified] == ["GH200", "DGX Spark"]
    assert model_name("Llama-3-70B") == model_name("meta-llama/Llama-3.1-70B-Instruct") == "70b"


def test_a_published_step_is_no_estimate():
    assert estimates.step_time(workload("unet3d"), find_gpu("A100")) == estimates.StepTime(
        0.636, 0.636, 0.636, estimated=False
    )


@pytest.mark.parametrize("name", ["unet3d", "resnet50", "cosmoflow"])
def test_the_estimated_range_holds_what_was_published(name):
    published, a100, h100 = workload(name).step_seconds, find_gpu("A100"), find_gpu("H100")
    for known, wanted in (a100, h100), (h100, a100):
        guess = estimates.scaled(published[known.name], known, wanted)
        assert guess.estimated and guess.low < published[wanted.name] < guess.high


@pytest.mark.parametrize(
    ("option", "typed", "value"),
    [
        *(("reads", typed, 0.7) for typed in ["70%", "70 %", "70", "0.7", 0.7]),
        ("reads", "1%", 0.01),
        ("gpu_price", "2.5", (2.5, "")),
        ("gpu_price", "$2.50/h", (2.5, "$")),
        ("gpu_price", "2.50 eur per GPU-hour", (2.5, "EUR")),
        ("dest_price", "€80/TB-month", (80, "€")),
    ],
)
def test_shares_and_prices_are_read_as_people_type_them(option, typed, value):
    parsed = parse_option(option, typed)
    assert (parsed if option == "reads" else (parsed.amount, parsed.currency)) == value
