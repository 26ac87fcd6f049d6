"""Saving after each run does not redo the work of the runs before it."""

from dataclasses import replace

import msgspec
from support.results import result, run

import iobench
from iobench.reporting import output, report
from iobench.results import files


def test_each_run_is_encoded_once_and_the_bytes_are_those_of_the_whole(monkeypatch):
    growing = result([], label='\n "runs": [', notes={"runs": "[]"})
    encoder, encoded, indented = files.ResultEncoder(), [], files._indented

    def check():
        with monkeypatch.context() as patch:
            patch.setattr(
                files, "_indented", lambda value: encoded.append(value) or indented(value)
            )
            assert b"".join(encoder.pieces(growing)) == indented(growing) + b"\n"

    check()
    for repeat in (1, 2, 3):
        growing.runs.append(run(repeat=repeat))
        growing.plan.append(f"line {repeat}")
        check()
    assert [value.repeat for value in encoded if isinstance(value, iobench.Run)] == [1, 2, 3]
    growing.runs[1] = replace(growing.runs[1], status="failed")
    check()
    del growing.runs[1:]
    check()


def test_a_list_of_numbers_takes_one_line_and_text_is_untouched():
    measured = run(bytes_per_second_interval=[1.5e-07, 2.5])
    saved = result([measured], label="[\n 1, 2 ]", notes={"a": "[ 1, 2 ]"})
    text = files.to_json(saved)
    assert b'"bytes_per_second_interval": [1.5e-7,2.5],\n' in text
    assert msgspec.json.decode(text) == msgspec.json.decode(msgspec.json.encode(saved))


def test_the_result_is_always_current_and_a_long_report_is_renewed_in_time(tmp_path, monkeypatch):
    reported, document = [], report.document
    monkeypatch.setattr(
        report, "document", lambda *given: reported.append(len(given[0].runs)) or document(*given)
    )
    monkeypatch.setattr(output, "_ALWAYS_REPORTED_RUNS", 2)
    monkeypatch.setattr(output, "_REPORT_SHARE_OF_TIME", 1e-9)
    growing, folder = result([]), output.Output(str(tmp_path), "get")

    def add_run(**options):
        growing.runs.append(run(seconds=0.1, repeat=len(growing.runs) + 1))
        folder.save(growing, **options)
        assert (tmp_path / "result.json").read_bytes() == files.to_json(growing)

    for _ in range(4):
        add_run()
    folder._report_due_at = 0  # as after a long run
    add_run()
    add_run()
    add_run(final=True)
    assert reported == [1, 2, 5, 7]
