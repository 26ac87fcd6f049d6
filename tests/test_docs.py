"""The manual's commands are read as written, and then run at a small scale on this machine."""

import re
import shlex
from dataclasses import replace

import pytest
from support.native import ROOT
from support.scripted_s3 import scripted_s3
from typer.main import get_command
from typer.testing import CliRunner

from iobench.cli import commands, manual
from iobench.cli.main import app
from iobench.spec.names import WARNING_CODES
from iobench.spec.options import GROUP_OF
from iobench.spec.parse import make_spec

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def commands_in(page):
    text = page.read_text().replace("\\\n", " ")
    if shared := re.search(r"(?s)common=\((.*?)\)\n", text):
        text = text.replace('"${common[@]}"', " ".join(shared[1].split()))
    scripts = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    lines = re.findall(
        r"(?m)(?:^|\s)iobench ([a-z]+\b.*?)(?: > \S+)?$", re.sub(" # .*", "", scripts)
    )
    lines += re.findall(r"\| `iobench (\w+ (?:/|s3:).*?)`", text)
    return [shlex.split(line) for line in lines]


def shrunk(command, targets, given, ranks):
    spec = make_spec(command, targets, given, ranks)
    existing = spec.data.existing or command == "stage" or targets == ["data/file"]
    workload = spec.training.workload and replace(
        spec.training.workload, sample_bytes=4096, samples_per_file=1, batch=1
    )
    small = {
        "size": () if existing else (8192,),
        "objects": None if command in ("checkpoint", "suite", "coldstart") or existing else 8,
        "duration": 0.01
        if spec.load.duration or command in ("train", "suite", "kvcache")
        else None,
        "step_time": 0.001 if command == "train" else None,
        "sample_size": spec.training.sample_size and 16,
        "checkpoint_size": spec.training.checkpoint_size and 8192,
        "checkpoint_every": spec.training.checkpoint_every and 0.01,
        "working_set": 8 << 20 if command in ("suite", "kvcache") else None,
        "concurrency": (2,),
        "rate": (None,),
        "workload": workload,
        "size_spread": False,  # which would clash with the size
        "model": "8b" if command == "kvcache" else None,
        "context": (1,),
        "chunk_tokens": 1,
        "sessions": (1,),
        "tensor_parallel": (1,),
        "gpus": (1,),
        "warmup": 0.0,
        "repeat": min(spec.load.repeat, 2),
        "hosts": (),
        "nodes": (1,),
        "device": ("cpu",),
        "require": (),
        "fail_on": (),
        "metrics": None,  # the manual's port may be taken here
        "dest_profile": None,
        "dry_run": command == "suite",  # which has tests of its own, and is slow even when small
    }
    for name, value in small.items():
        group = replace(getattr(spec, GROUP_OF[name]), **{name: value})
        spec = replace(spec, **{GROUP_OF[name]: group})
    return spec


@pytest.fixture
def run(disk, monkeypatch):
    def here(word):
        word = re.sub(r"^http://.*", server.endpoint, word).replace("/dev/nvme0n1", "data/file")
        word = re.sub(r"^/(data/imagenet|mnt/nfs/coco)", "data", word)
        word = word.replace("s3://hot/", "s3://hot/hot/")  # the server has one set of keys
        word = word.replace("eth0,eth1", "lo")
        return re.sub(r"^/(mnt|lustre)/(\w+)", r"\2", word)

    def run(words):
        words = list(map(here, words))
        if any(word.startswith("s3:") for word in words) and "--endpoint" not in words:
            words += ["--endpoint", server.endpoint]
        words = [str(p) for w in words for p in (sorted(disk.glob(w)) if "*" in w else [w])]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    for folder in ("data", "nvme", "nvme0", "nvme1", "new", "scratch"):
        (disk / folder).mkdir()
    (disk / "data" / "file").write_bytes(b"x" * 8192)
    monkeypatch.chdir(disk)
    monkeypatch.setenv("SLURM_JOB_NODELIST", "c[1-8]")
    for variable in re.findall(r"-key[\w-]*[ :]env:(\w+)", MANUAL):
        monkeypatch.setenv(variable, "A" * 43 + "=")
    monkeypatch.setattr(commands, "make_spec", shrunk)
    monkeypatch.setattr(commands, "stop_on_signals", lambda _: None)
    monkeypatch.setattr("iobench.reporting.output.charts_of", lambda _: [])
    monkeypatch.setattr("iobench.system.bandwidth.memory_copy_rates", lambda _: [])
    with scripted_s3() as server:
        server.objects["imagenet/file"] = b"x" * 8192
        yield run


@pytest.mark.parametrize("page", list(filter(commands_in, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, run):
    for name in ("acme", "zenith") if page.name == "reports.md" else ():
        run(["get", "nvme", "--output", f"reports/{name}"])
    for words in commands_in(page):
        done = run(words)
        verdicts = (0, 1, 3) if words[0] == "compare" else (0,)  # of two runs of 10 ms
        assert done.exit_code in verdicts, f"{shlex.join(words)}\n{done.output}"


def test_every_option_and_warning_is_in_the_manual():
    for command in get_command(app).commands.values():
        for flag in (name for each in command.params for name in each.opts if name[0] == "-"):
            assert flag in MANUAL
    assert all(f"| `{code}` |" in MANUAL for code in WARNING_CODES)


def test_the_tables_of_options_are_those_that_the_declarations_give():
    page = (ROOT / "docs/options.md").read_text()
    assert "| `--objects N` |" in page
    assert page == manual.with_tables(page), "run: python -m iobench.cli.manual docs/options.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
