"""Turns boto3's exceptions into IobenchErrors. Its messages can quote secrets, so few are kept."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions, parsers

from iobench.errors import IobenchError, printable
from iobench.targets.s3 import remedies


class Refused(IobenchError):
    def __init__(self, action: str, error: exceptions.ClientError) -> None:
        metadata, body = error.response["ResponseMetadata"], error.response.get("Error", {})
        headers, self.status = metadata["HTTPHeaders"], metadata["HTTPStatusCode"]
        self.code = (body.get("Code") or "").removeprefix(str(self.status))[:64]
        region = headers.get("x-amz-bucket-region") or str(body.get("Region") or "")
        cause, remedy = remedies.explain_refusal(
            self.status,
            self.code,
            headers.get("x-amz-request-id", "")[:64],
            headers.get("date", "") if self.code == "RequestTimeTooSkewed" else region,
        )
        super().__init__(f"cannot {action}: {cause}", remedy)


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
        return "the proxy cannot be reached", "Check HTTP_PROXY and HTTPS_PROXY, or set NO_PROXY."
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
        raise Refused(action, error) from None
    except (exceptions.BotoCoreError, parsers.ResponseParserError) as error:
        cause, remedy = _explain(error)
        raise IobenchError(f"cannot {action}: {printable(cause)}", remedy) from None
