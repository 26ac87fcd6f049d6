"""Explains an S3 error reply, whether boto3 or the engine met it."""

import re
from contextlib import suppress
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

from iobench import units
from iobench.errors import printable

_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or --profile."
_THROTTLED = (
    "The server is shedding load: lower --concurrency, set --rate, or raise --timeout "
    "(or --retries, if it is given)."
)
_REMEDIES = {
    "InvalidAccessKeyId": f"The server does not know this access key. {_KEYS}",
    "SignatureDoesNotMatch": f"The secret key is wrong, or a proxy alters requests. {_KEYS}",
    "InvalidToken": "Renew AWS_SESSION_TOKEN, or unset it.",
    "ExpiredToken": "Renew the credentials. A profile or a role renews by itself during a run.",
    "AccessDenied": "Check the keys and the bucket's policy; docs/s3.md lists what iobench needs.",
    "NoSuchBucket": "Check its name, or add --create-bucket.",
    "NoSuchKey": "Something removed it. If it was in a kept dataset, `iobench clean --dataset` it.",
    "NoSuchUpload": "Something aborted it: look for a lifecycle rule, or another `clean`.",
    "NotImplemented": "The server lacks what a --header asks for, or needs --sign-payload.",
    "InvalidRange": "The object has shrunk. Measure data that is not changing.",
    "XAmzContentSHA256Mismatch": "If this server demands hashed bodies, add --sign-payload.",
    "EntityTooLarge": "Upload in smaller parts with --request-size.",
    "EntityTooSmall": "Upload in larger parts with --request-size.",
    "XMinioStorageFull": "Free some space, or store less with --working-set or --objects.",
}
_WRONG_REGION = ("AuthorizationHeaderMalformed", "PermanentRedirect", "TemporaryRedirect")

UNTRUSTED_REMEDY = "Name its authority with --ca-bundle, or skip the check with --insecure."
UNREACHABLE_REMEDY = "Check that the server is running, and that --endpoint is right."
NOT_HTTP_REMEDY = "Check the port in --endpoint, and whether it takes http:// or https://."


def _skew(server_date: str) -> str:
    with suppress(ValueError, TypeError):
        ahead = (datetime.now(timezone.utc) - parsedate_to_datetime(server_date)).total_seconds()
        return f"{units.seconds(abs(ahead))} {'ahead of' if ahead > 0 else 'behind'}"
    return "far from"


def explain_refusal(status: int, code: str, request_id: str, detail: str) -> tuple[str, str]:
    """Return cause and remedy. `detail` is the reply's date for clock skew, else its region."""
    cause = printable(
        f"{status} {code}".strip() + (f" (request {request_id})" if request_id else "")
    )
    if code == "RequestTimeTooSkewed":
        return cause, f"This machine's clock is {_skew(detail)} the server's: set both by NTP."
    if code in _WRONG_REGION or 300 <= status < 400:
        if detail:
            return cause, printable(f"The bucket is in region {detail}: use --region {detail}.")
        return cause, "Check --region, and that --endpoint is the S3 service itself."
    if code in _REMEDIES:
        return cause, _REMEDIES[code]
    if status in (429, 503):
        return cause, _THROTTLED
    if status == 200 and not code:
        return f"{cause} with an incomplete answer", "See the server's log."
    if status in (400, 501):
        return cause, (
            "Check the scheme and port of --endpoint, and any --header. "
            "Some servers need --sign-payload."
        )
    if not code and not request_id:
        return cause, "That is not how S3 answers: check that --endpoint is the port of its API."
    return cause, "See the server's log."


def region_to_try(status: int, detail: str, tried: str) -> str | None:
    """Return the region that a refusal gives for the bucket, if it is not the one tried."""
    points_elsewhere = status in (301, 302, 307, 400) and detail != tried
    is_region = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]*", detail)
    return detail if points_elsewhere and is_region else None
