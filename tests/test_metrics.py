"""`--metrics`, scraped over HTTP while real loads run."""

import json
import socket
import subprocess
import time
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import needs
from support.cli import contents, wait_until
from support.servers import free_ports

import iobench
from iobench.listener import Listener, Sample
from iobench.measuring import measure
from iobench.spec.parse import make_spec, parse_option

LABEL = 'X1 "} 1 # \\n <b>東京'


def scrape(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=10) as reply:
        return reply.read().decode()


def samples(text, name, **labels):
    families = text_string_to_metric_families(text)
    found = (each for family in families for each in family.samples if each.name == name)
    return [each for each in found if labels.items() <= each.labels.items()]


def total(text, name, **labels):
    return sum(each.value for each in samples(text, name, **labels))


class Scraper(Listener):
    """Scrapes once the server has heard of every run, and keeps the samples that it is passed."""

    def __init__(self, port):
        self.port, self.text, self.heard = port, "", []

    def handle(self, event):
        if isinstance(event, Sample):
            self.heard.append(event)

    def concluded(self, result, folder):
        if self.port:
            wait_until(lambda: total(scrape(self.port), "iobench_runs_total") == len(result.runs))
            self.text = scrape(self.port)


def measured(command, target, **options):
    scraper = Scraper(*free_ports())
    spec = make_spec(command, [target], options | {"metrics": scraper.port})
    return measure(spec, scraper), scraper.text


def test_the_counters_end_at_the_figures_of_the_result_and_name_nothing(s3, monkeypatch):
    monkeypatch.setenv("OWNER", "hush")
    options = {"mix": "get=2,stat=1,put=1", "objects": 24, "size": "4KiB", "label": LABEL}
    options |= {"header": "x-amz-meta-owner:env:OWNER", "note": "password=hush", **s3.options}
    result, text = measured("mixed", "s3://payroll/team", **options)
    assert {run.op for run in result.runs} == {"get", "stat", "put"}
    for op, phase in {(run.op, run.phase) for run in result.runs}:
        runs = [run for run in result.runs if (run.op, run.phase) == (op, phase)]
        of_runs = {"op": op, "phase": phase}
        for name in ("bytes", "requests", "objects", "errors", "retries"):
            expected = sum(getattr(run, name) for run in runs)
            assert total(text, f"iobench_{name}_total", **of_runs) == expected
        latency = "iobench_request_duration_seconds"
        assert total(text, f"{latency}_count", **of_runs) == sum(run.requests for run in runs)
        seconds = sum(run.latency_ns.mean * run.requests for run in runs) / 1e9
        assert total(text, f"{latency}_sum", **of_runs) == pytest.approx(seconds)
        for bucket in samples(text, f"{latency}_bucket", **of_runs):
            bound, histograms = float(bucket.labels["le"]), (r.latency_ns.histogram for r in runs)
            pairs = (pair for h in histograms for pair in zip(h.values, h.counts, strict=True))
            assert bucket.value == sum(count for ns, count in pairs if ns / 1e9 <= bound)
    assert total(text, "iobench_first_byte_seconds_count", op="get")
    assert samples(text, "iobench_info", label=LABEL, command="mixed")
    private = ("payroll", "team", "hush", "size-", "127.0.0.1", "Secret")
    assert not [word for word in private if word in text] and "--metrics" not in result.command


def test_every_node_is_counted_while_it_runs(cli):
    (port,) = free_ports()
    words = ("get", "null:", "--nodes=2", "--size=4KiB", "--rate=200/s", "--duration=60s")
    process = cli.start(*words, "--metrics", port)

    def requests_by_rank():
        with suppress(OSError):
            found = samples(scrape(port), "iobench_requests_total", op="get", phase="measure")
            return {each.labels["rank"]: each.value for each in found if each.value}
        return {}

    wait_until(lambda: len(requests_by_rank()) == 2)
    first = requests_by_rank()
    wait_until(lambda: all(requests_by_rank()[rank] > first[rank] for rank in "01"))
    text = scrape(port)
    assert (
        total(text, "iobench_running", phase="measure") == 1 and total(text, "iobench_nodes") == 2
    )
    process.terminate()
    assert f"http://127.0.0.1:{port}/metrics" in cli.finish(process, 130).err
    assert not requests_by_rank()


def test_the_saves_of_a_training_run_are_counted(target):
    options = {"workload": "cosmoflow", "size": "4KiB", "objects": 16, "gpus": 1}
    options |= {"step_time": "1ms", "duration": "0.1s", "checkpoint_size": "64KiB"}
    result, text = measured("train", target, **options, checkpoint_every="20ms")
    train, save = result.runs[-2:]
    assert total(text, "iobench_bytes_total", op="put", phase="measure") == save.bytes > 0
    assert total(text, "iobench_requests_total", op="get", phase="measure") == train.requests


def test_a_copy_counts_its_reads_and_its_writes(disk, target):
    (target / "file").write_bytes(b"x" * 5000)
    _, text = measured("stage", [target, disk / "copy"])
    assert [total(text, "iobench_bytes_total", op=op) for op in ("get", "put")] == [5000] * 2


def test_without_the_option_nothing_is_sampled():
    listener = Scraper(None)
    assert measure(make_spec("get", ["null:"], {"objects": 4}), listener).runs
    assert not listener.heard


def test_a_port_in_use_is_refused_before_any_request_or_file(s3, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = cli("put", "s3://bucket", "--endpoint", s3.endpoint, "--metrics", port, status=2)
    assert f"127.0.0.1:{port}: Address already in use" in done.err and "another port" in done.err
    assert not s3.requests and not contents(cli.folder)


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        (9464, "127.0.0.1"),
        (" :9464", "127.0.0.1"),
        ("[::1]:9464", "::1"),
        ("c-1.lab:9464", "c-1.lab"),
    ],
)
def test_an_address_is_optional(typed, address):
    assert parse_option("metrics", typed) == (address, 9464)


@pytest.mark.parametrize(
    "typed", ["0", "65536", "", "host", "::1:80", "http://a:80", "a..b:80", True]
)
def test_a_bad_address_is_refused(typed):
    with pytest.raises(iobench.IobenchError, match=r"(?s)is not a port.*9464"):
        parse_option("metrics", typed)


@pytest.mark.lab("prometheus")
def test_prometheus_sees_the_rate_that_was_offered(cli, tmp_path, stack):
    needs.require_programs("prometheus", "promtool", package="prometheus")
    port, own = free_ports(2)
    job = {"job_name": "iobench", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    settings = tmp_path / "prometheus.yml"
    settings.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    flags = [f"--config.file={settings}", f"--storage.tsdb.path={tmp_path / 'data'}"]
    words = ["prometheus", *flags, f"--web.listen-address=127.0.0.1:{own}"]
    server = stack.enter_context(subprocess.Popen(words, stderr=subprocess.DEVNULL))
    stack.callback(server.terminate)
    load = ("null:", "--nodes=2", "--size=1MiB", "--rate=500/s", "--duration=2m", "--label", LABEL)
    process = cli.start("get", *load, "--metrics", port)

    def ask(query):
        time.sleep(0.1)
        with suppress(OSError):
            url = f"http://127.0.0.1:{own}/api/v1/query?{urlencode({'query': query})}"
            with urlopen(url, timeout=10) as reply:
                return json.load(reply)["data"]["result"]
        return []

    def values(query):
        return [float(each["value"][1]) for each in ask(query)]

    wait_until(lambda: len(ask("count_over_time(iobench_bytes_total[1m]) > 12")) == 2, 90)
    assert values("rate(iobench_requests_total[10s])") == pytest.approx([500, 500], rel=0.15)
    assert values("sum(iobench_bytes_total) / sum(iobench_requests_total)") == pytest.approx(
        [2**20], rel=0.01
    )
    (p99,) = values("histogram_quantile(0.99, rate(iobench_request_duration_seconds_bucket[10s]))")
    assert 0 < p99 < 5 and ask("iobench_info")[0]["metric"]["label"] == LABEL
    subprocess.run(["promtool", "check", "metrics"], input=scrape(port).encode(), check=True)
    process.terminate()
    cli.finish(process, 130)
