"""The engine reads the objects in a listing as boto3 would, and refuses what is damaged."""

import botocore.session
import pytest
from botocore import handlers, parsers
from support.scripted_s3 import Reply

import iobench
from iobench.engine import _core
from iobench.targets.s3.listings import ListedObjects

WHOLE = "<Key>k</Key><Size>1</Size>"
KEYS = [
    *("", " spaced ", "a+b%2Bc%20d", "100%", "%4", "%zz%41", "%C3%A9%ff%00", "é日本😀"),
    *("&amp;&lt;&gt;&quot;&apos;", "&amp;amp;", "&#233;&#x65E5;&#x1f600;&#13;&#37;41"),
    *("a\r\nb\rc\n\td", "a<!-- <Key>b</Key> -->c", "<![CDATA[</Key>&amp;]]>d", "a<?b c?>d", ">"),
]
RESTORE = "<RestoreStatus><IsRestoreInProgress>{}</IsRestoreInProgress></RestoreStatus>"
OBJECTS = [
    *(f"<Key>{key}</Key><Size>5</Size>" for key in KEYS),
    "<Key/>",
    f"\n <Size> {2**63 - 1}\n</Size>\n <Key a='>' b=\"/\" >k</Key >\n",
    f"<Owner><Key>inner</Key><Size>9</Size></Owner>{WHOLE}<ETag>&#34;e-2&quot;</ETag>",
    *(
        f"{WHOLE}<StorageClass>{kind}</StorageClass>{restore}"
        for kind in ("GLACIER", "DEEP_ARCHIVE", "GLACIER_IR")
        for restore in ("", RESTORE.format("true"), RESTORE.format("false"), "<RestoreStatus/>")
    ),
]


def page_of(*objects, rest="<IsTruncated>false</IsTruncated>"):
    contents = "".join(f"<Contents>{each}</Contents>" for each in objects)
    return f'<?xml version="1.0"?>\n<R xmlns="x">{contents}{rest}</R>'.encode()


@pytest.fixture(scope="module")
def by_boto3():
    model = botocore.session.Session().get_service_model("s3").operation_model("ListObjectsV2")

    def parse(body):
        reply = {"status_code": 200, "headers": {}, "body": body}
        page = parsers.create_parser("rest-xml").parse(reply, model.output_shape)
        handlers.decode_list_object_v2(page, {"encoding_type_auto_set": True})
        return page

    return parse


@pytest.mark.parametrize("encoding", ["", "<EncodingType>url</EncodingType>"])
def test_objects_are_read_as_boto3_reads_them(by_boto3, encoding):
    others = "<CommonPrefixes><Prefix>a%20/</Prefix></CommonPrefixes><!-- <Contents> -->"
    prefixed = '<s:Contents xmlns:s="x"><s:Key>p</s:Key><s:Size>7</s:Size></s:Contents>'
    body = page_of(*OBJECTS, rest=f"{others}{prefixed}{encoding}<IsTruncated>true</IsTruncated>")
    expected, (rest, columns) = by_boto3(body), _core.split_listing(body)
    items, found = expected.pop("Contents"), ListedObjects(*columns)
    assert by_boto3(rest) == expected and len(items) == len(OBJECTS) + 1
    assert found.keys == [item["Key"] for item in items]
    assert found.sizes == [item.get("Size", 0) for item in items]
    assert found.etags == [item.get("ETag", "") for item in items]
    assert found.archived == [
        item.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE")
        and item.get("RestoreStatus", {}).get("IsRestoreInProgress") is not False
        for item in items
    ]


def test_a_page_that_is_cut_anywhere_gives_no_objects():
    body = page_of(WHOLE, "<Key><![CDATA[a]]>&amp;<!-- b --></Key>")
    cuts = range(body.index(b"<R") + 1, len(body))
    assert not any(_core.split_listing(body[:cut]) for cut in cuts)


@pytest.mark.parametrize(
    "damaged",
    [
        *(f"<Key>{key}</Key>" for key in ("&", "&x;", "&#0;", "&#xd800;", "&#x110000;", "\0")),
        *(f"<Key>k</Key><Size>{size}</Size>" for size in ("", -1, "1.0", "1f", 2**63)),
        *("<Size>1</Size>", "<Key>a</Key><Key>b</Key>", "<Key>k</Size>"),
    ],
)
def test_one_damaged_object_refuses_its_page(damaged):
    assert _core.split_listing(page_of(WHOLE, damaged)) is None


def test_a_key_that_is_not_utf8_is_not_guessed_at():
    assert _core.split_listing(page_of(WHOLE).replace(b">k<", b">\xff<")) is None


def plan_for(s3):
    return iobench.get("s3://bucket", existing=True, dry_run=True, **s3.options).plan[0]


def test_a_page_that_is_cut_is_asked_for_again_and_boto3_parses_no_whole_one(s3, monkeypatch):
    body, parsed, check = page_of(WHOLE, WHOLE), [], handlers._looks_like_special_case_error
    cut = body[: body.rindex(b"<Contents>")]
    bodies = iter([body, cut])
    s3.script = lambda request: Reply(body=next(bodies, body))
    monkeypatch.setattr(
        handlers,
        "_looks_like_special_case_error",
        lambda status, body: parsed.append(body) or check(status, body),
    )
    assert plan_for(s3).startswith("get 2 existing objects")
    assert [each for each in parsed if b"<Contents>" in each] == [cut]


def test_objects_that_only_boto3_would_read_are_not_taken_for_none(s3):
    s3.script = lambda request: Reply(body=page_of(WHOLE, "<Size>1</Size>"))
    with pytest.raises(iobench.IobenchError, match="the answer is not a listing"):
        plan_for(s3)
