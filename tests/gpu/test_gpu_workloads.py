def test_a_suite_finds_the_gpu_and_takes_every_path(cli, target, direct_io, gpu):
    words = ("--quick", "--size=16K", "--working-set=12M", "--duration=0.05", "--concurrency=4")
    result = cli("suite", target, *words, "--gpus=1").result
    on_gpu = {run["memory_path"] for run in result["runs"] if run["device"] != "cpu"}
    assert on_gpu >= {"bounce", "pageable", "mapped"} and result["ceilings"]["gpu_copy"]


def test_workloads_run_on_every_path_to_a_gpu(cli, target, direct_io, no_compat):
    # Where cuFile hangs, `all` would wait for it in each command.
    paths = {"bounce", "pageable", "mapped"} | (set() if no_compat else {"compat"})
    named = ",".join(sorted(paths)) if no_compat else "all,compat"
    common = (target, "--device=cuda:0", f"--memory-path={named}", "--verify", "--concurrency=4")
    for words, moved in [
        (("train", "--size=20000", "--objects=8", "--batch=2", "--step-time=1ms"), {160_000}),
        (("mixed", "--size=20000", "--objects=10"), {140_000, 60_000}),
        (("checkpoint", "--size=160000"), {160_000}),
        (("coldstart", "--size=160000", "--tensor-parallel=2", "--request-size=16K"), {160_000}),
    ]:
        runs = [run for run in cli(*words, *common).result["runs"] if run["phase"] == "measure"]
        assert {run["bytes"] for run in runs} == moved
        assert {run["memory_path"] for run in runs} >= paths
