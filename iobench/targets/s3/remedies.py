"""Explains an S3 error reply, whether boto3 or the engine met it."""

import re
from contextlib import suppress
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from iobench import units
from iobench.errors import printable
from iobench.targets.s3.quoting import quoted, without_secrets

_KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or --profile."
_THROTTLED = (
    "The server is shedding load: lower --concurrency, set --rate, or raise --timeout "
    "(or --retries, if it is given)."
)
_NO_SPACE = "Free some space, or store less. Most commands take --working-set for that."
_DENIED = (
    "Check the keys and the bucket's policy; docs/s3.md lists what iobench needs. A bucket whose "
    "requester pays also needs --requester-pays, and an object with an SSE-C key that same key."
)
CUSTOMER_KEY_REMEDY = (
    "An object with an SSE-C key needs that same key, over https, and any other object needs none. "
    "`stage` takes --source-sse-c-key and --dest-sse-c-key; docs/s3.md has the --header for "
    "other commands."
)
_NO_SUCH_REGION = (
    "The server does not have this region. Give --region its own (on Ceph, the name of a zone "
    "group, such as default), or us-east-1, which leaves the choice to the server."
)
_DAMAGED = "The bytes that arrived are not those that were sent: check the network and any proxy."
_REMEDIES = {
    "InvalidAccessKeyId": f"The server does not know this access key. {_KEYS}",
    "SignatureDoesNotMatch": f"The secret key is wrong, or a proxy alters requests. {_KEYS}",
    "InvalidToken": "Renew AWS_SESSION_TOKEN, or unset it.",
    "ExpiredToken": "Renew the credentials. A profile or a role renews by itself during a run.",
    "AccessDenied": _DENIED,
    "RequestPaysBucket": "The bucket's requester pays: add --requester-pays.",
    "InvalidObjectState": "The object is archived: restore it, and run again once that is done.",
    "UserProjectMissing": "GCS wants a project to charge, which --requester-pays cannot name. "
    "Use a bucket whose owner pays.",
    "InvalidLocationConstraint": _NO_SUCH_REGION,
    "IllegalLocationConstraintException": _NO_SUCH_REGION,
    "NoSuchBucket": "Check its name, or add --create-bucket.",
    "NoSuchKey": "Something removed it. If it was in a kept dataset, `iobench clean --dataset` it.",
    "NotImplemented": "The server lacks what a --header or --checksum asks for, or needs "
    "--sign-payload.",
    "BadDigest": _DAMAGED,
    "XAmzContentChecksumMismatch": _DAMAGED,
    "NoSuchUpload": "Something aborted it: look for a lifecycle rule or another `clean`. On "
    "Garage, another client's write to the same name does so too.",
    "InvalidRange": "The object has shrunk. Measure data that is not changing.",
    "XAmzContentSHA256Mismatch": "If this server demands hashed bodies, add --sign-payload.",
    "EntityTooLarge": "Upload in smaller parts with --request-size.",
    "EntityTooSmall": "Upload in larger parts with --request-size.",
    "XMinioStorageFull": _NO_SPACE,
}
# For answers without a code, which come from something in front of the server.
_GATEWAY = "A proxy or load balancer got no answer from the server behind it: see the logs of both."
_REMEDIES_BY_STATUS = {
    401: _KEYS,
    407: "A proxy wants a password: put it in HTTP_PROXY and HTTPS_PROXY, or set NO_PROXY.",
    408: "The server, or a proxy before it, tired of waiting for the request: raise its timeout, "
    "or lower --concurrency.",
    413: "The server, or a proxy before it, limits the size of a request. Raise that limit (in "
    "nginx, client_max_body_size), or send less at once with --request-size or --size.",
    502: _GATEWAY,
    504: _GATEWAY,
}
# Servers have no common code for these, so their messages are searched too.
_REMEDIES_BY_WORDS = {
    r"\bquota\b|QuotaExceeded": f"The bucket or its owner is over a quota. {_NO_SPACE}",
    r"failed to validate checksum": _DAMAGED,
    r"invalid signature": _REMEDIES["SignatureDoesNotMatch"],
    r"Forbidden: No such key": _REMEDIES["InvalidAccessKeyId"],  # Garage means an access key
    r"^KMS\.": "Check the state and the policy of the KMS key that encrypts the objects.",
    r"stored using a form of Server.Side Encryption|customer.provided|encryption parameters|"
    r"\bSSE-C\b": CUSTOMER_KEY_REMEDY,
    r"virtual.?host|path.?style|SecondLevelDomain": "If the server wants the bucket in the host's "
    "name, add --addressing virtual. If it wants it in the path, add --addressing path.",
}
_WRONG_REGION = ("AuthorizationHeaderMalformed", "PermanentRedirect", "TemporaryRedirect")

UNTRUSTED_REMEDY = "Name its authority with --ca-bundle, or skip the check with --insecure."
UNREACHABLE_REMEDY = "Check that the server is running, and that --endpoint is right."
NOT_HTTP_REMEDY = "Check the port in --endpoint, and whether it takes http:// or https://."
PROXIED_REMEDY = (
    "The request went through the proxy in HTTP_PROXY or HTTPS_PROXY, which may have given this "
    "answer. Name the server in NO_PROXY."
)
VIRTUAL_HOST_REMEDY = (
    "The bucket is part of the host's name, which DNS, the certificate and the server must all "
    "know. If they do not, use --addressing path."
)
ENDPOINT_PATH_REMEDY = (
    "Check the path in --endpoint: it leads to the S3 service, and the bucket goes in s3://bucket."
)


def has_proxy(url: str) -> bool:
    """Return whether the environment names a proxy for the URL, which boto3 would then use."""
    from urllib.request import getproxies, proxy_bypass  # slow to import

    parts = urlsplit(url)
    return bool(getproxies().get(parts.scheme)) and not proxy_bypass(parts.netloc)


def unreachable_directly(url: str) -> str:
    """Return the remedy for a server that the measured requests cannot reach."""
    if not has_proxy(url):
        return UNREACHABLE_REMEDY
    return (
        "A proxy is set, but measured requests never go through one. Run iobench on a machine "
        "that reaches the server directly."
    )


def _skew(server_date: str) -> str:
    with suppress(ValueError, TypeError):
        ahead = (datetime.now(timezone.utc) - parsedate_to_datetime(server_date)).total_seconds()
        return f"{units.seconds(abs(ahead))} {'ahead of' if ahead > 0 else 'behind'}"
    return "far from"


def explain_refusal(
    status: int, code: str, request_id: str, detail: str, message: str = ""
) -> tuple[str, str]:
    """Return cause and remedy. `detail` is the reply's date for clock skew, else its region."""
    request = f" (request {without_secrets(request_id)})" if request_id else ""
    cause = printable(f"{status} {without_secrets(code)}".strip() + request) + quoted(message)
    if code == "RequestTimeTooSkewed":
        return cause, f"This machine's clock is {_skew(detail)} the server's: set both by NTP."
    if code in _WRONG_REGION or 300 <= status < 400:
        if detail := without_secrets(detail):
            return cause, printable(f"The bucket is in region {detail}: use --region {detail}.")
        return cause, "Check --region, and that --endpoint is the S3 service itself."
    for words, remedy in _REMEDIES_BY_WORDS.items():
        if status in (400, 403, 405, 409, 507) and re.search(words, f"{code} {message}", re.I):
            return cause, remedy
    if code in _REMEDIES:
        return cause, _REMEDIES[code]
    if status in _REMEDIES_BY_STATUS and (status < 500 or not code):
        return cause, _REMEDIES_BY_STATUS[status]
    if status == 507:
        return cause, _NO_SPACE
    if status == 403 and request_id and not code:  # the answer to a HEAD
        return cause, _DENIED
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
        return cause, (
            "That is not how S3 answers: check that --endpoint has the port and the path of its "
            "API, and that no proxy or firewall answers in its place."
        )
    return cause, "See the server's log."


def region_to_try(status: int, detail: str, tried: str) -> str | None:
    """Return the region that a refusal gives for the bucket, if it is not the one tried."""
    points_elsewhere = status in (301, 302, 307, 400) and detail != tried
    is_region = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]*", detail)
    return detail if points_elsewhere and is_region else None
