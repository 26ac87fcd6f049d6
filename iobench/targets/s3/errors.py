"""Turns boto3's exceptions into IobenchErrors. Its messages can quote secrets, so few are kept."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions, parsers

from iobench.errors import IobenchError, Stopped, printable
from iobench.targets.s3 import remedies

_THROTTLING_CODES = re.compile(
    "SlowDown.*|.*Throttl.*|TooManyRequests.*|(Request|Bandwidth)LimitExceeded|ServiceUnavailable"
    "|PriorRequestNotComplete"
)


def is_throttling(status: int, code: str) -> bool:
    return status in (429, 503) or bool(_THROTTLING_CODES.fullmatch(code))


class Throttled(IobenchError):
    """The server was too busy to answer. Unlike a refusal, that says nothing of the request."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(
            cause,
            remedy
            or "The server is shedding load: try again later. A measurement waits longer with a "
            "higher --timeout and no --retries.",
        )


class Refused(IobenchError):
    def __init__(self, action: str, error: exceptions.ClientError) -> None:
        metadata, body = error.response["ResponseMetadata"], error.response.get("Error", {})
        headers, self.status = metadata["HTTPHeaders"], metadata["HTTPStatusCode"]
        self.code = (body.get("Code") or "").removeprefix(str(self.status))[:64]
        self.was_retried = bool(metadata.get("RetryAttempts"))
        # Without a code, the message is only boto3's name for the status.
        self.server_message = str(body.get("Message") or "") if self.code else ""
        self.is_from_proxy = bool(metadata.get("Proxied")) and not (
            self.code or "x-amz-request-id" in headers
        )
        region = headers.get("x-amz-bucket-region") or str(body.get("Region") or "")
        cause, remedy = remedies.explain_refusal(
            self.status,
            self.code,
            headers.get("x-amz-request-id", "")[:64],
            headers.get("date", "") if self.code == "RequestTimeTooSkewed" else region,
            self.server_message,
        )
        if self.is_from_proxy and self.status not in (407, 413):
            remedy = remedies.PROXIED_REMEDY
        super().__init__(f"cannot {action}: {cause}", remedy)

    @property
    def may_have_taken_effect(self) -> bool:
        return self.was_retried or self.status >= 500

    @property
    def is_over_quota(self) -> bool:
        return self.status == 507 or "Quota" in self.code


def _explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return "there are no complete credentials", (
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use --profile or --anonymous."
        )
    if isinstance(error, exceptions.SSLError):
        if problem := re.search(
            r"certificate verify failed: ([^(]*)|hostname .* match", str(error)
        ):
            detail = (problem[1] or "it is for another name").strip()
            return f"its certificate is not trusted ({detail})", remedies.UNTRUSTED_REMEDY
        return "it does not speak TLS, or the CA bundle is unusable", remedies.NOT_HTTP_REMEDY
    if isinstance(error, exceptions.ProxyConnectionError):
        answer = re.search(r"Tunnel connection failed: (\d+)", str(error.kwargs.get("error")))
        cause = f"the proxy answered {answer[1]}" if answer else "the proxy cannot be reached"
        return cause, "Check HTTP_PROXY and HTTPS_PROXY, or name the server in NO_PROXY."
    if isinstance(error, exceptions.ConnectTimeoutError):
        return "connecting timed out", remedies.UNREACHABLE_REMEDY
    if isinstance(error, exceptions.EndpointConnectionError):
        reason = str(error.kwargs.get("error")).rpartition("] ")[2].rstrip("\"')")
        return reason[:100], remedies.UNREACHABLE_REMEDY
    if isinstance(error, exceptions.ReadTimeoutError):
        return "it does not answer", f"{remedies.NOT_HTTP_REMEDY} If it is slow, raise --timeout."
    if isinstance(error, exceptions.HTTPClientError | parsers.ResponseParserError):
        return "it hung up, or its answer is not S3 over HTTP", remedies.NOT_HTTP_REMEDY
    first_line = str(error).partition("\n")[0][:200]
    return first_line, "Check the AWS profile, configuration and environment variables."


@contextmanager
def explained_s3(action: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        refusal = Refused(action, error)
        busy = is_throttling(refusal.status, refusal.code)
        remedy = refusal.remedy if refusal.is_from_proxy else ""
        raise (Throttled(refusal.cause, remedy) if busy else refusal) from None
    except Stopped as stopped:
        raise Stopped(f"cannot {action}: {stopped.cause}") from None
    except (exceptions.BotoCoreError, parsers.ResponseParserError) as error:
        cause, remedy = _explain(error)
        raise IobenchError(f"cannot {action}: {printable(cause)}", remedy) from None
