"""Results without host names, addresses, buckets and paths, for publishing.

Every string is searched unless its key is known to be harmless, so a key that is added to the
format is covered from the start.
"""

import ipaddress
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import msgspec

from iobench.results.model import Result
from iobench.spec.names import NULL_TARGET

# These hold iobench's own words or the names of products, which a host may happen to share.
_HARMLESS_KEYS = {
    *("iobench", "op", "phase", "status", "started", "code", "cause", "order", "engine", "verify"),
    *("device", "memory_path", "concurrency", "sharing", "ring_flags", "cufile", "requirement"),
    *("kernel", "architecture", "python", "cpu_model", "model", "firmware", "driver", "memory"),
    *("nvidia_driver", "filesystem", "kind", "state", "transport"),
    *("workload", "gpu_model", "tier", "currency", "reason", "next"),
    *("setting_id", "part"),
}
_PRIVATE_OPTIONS = {
    "--profile": "profile",
    "--dest-profile": "profile",
    "--ca-bundle": "file",
    "--model-config": "file",
    "--dataset": "dataset",
}
_REST = r"""(?:[^\s,;'"`()]*[^\s,;'"`().:])"""  # of a path, short of the sentence's punctuation
_PATTERNS = {
    "url": rf"\b[A-Za-z][A-Za-z0-9]{{1,15}}://{_REST}",
    "path": rf"(?<![\w/.)])(?!/(?:proc|sys)/|/etc/cufile\.json)(?:~|\.\.?)?/{_REST}",
    "arn": rf"\barn:{_REST}",
    "gpu": r"\b(?:GPU|MIG)-[0-9a-f]{8}-[0-9a-f-]{27}",
    "nic": r"\b(?:enx|wlx)[0-9a-f]{12}\b",  # named after its hardware address
    "mac": r"(?<![\w:])(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}(?![\w:])",
    "ipv6": r"(?<![\w:])(?:[0-9A-Fa-f]{0,4}:){2,7}(?:[\d.]{7,15}|[0-9A-Fa-f]{1,4})(?!\w)",
    "address": r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)",
    "host": r"(?<![\w.-])(?:[\w-]{1,63}\.){2,9}[A-Za-z]{2,}\b",
}
# A server's own words may name users, accounts and policies, in any form.
_SERVER_MESSAGE = re.compile(r', saying "[^"]*"?')
_URL = re.compile(r"(\w+)://(?:[^/@]*@)?(\[[^\]]*\]|[^/:]*)(:\d+)?/?(.*)", re.DOTALL)


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _strings(node: object, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(node, dict):
        for name, value in node.items():
            yield from _strings(value, name)
    elif isinstance(node, list):
        for item in node:
            yield from _strings(item, key)
    elif isinstance(node, str) and node:
        yield key, node


class _Redactor:
    def __init__(self, results: Sequence[Result]) -> None:
        self._given: dict[str, dict[str, str]] = defaultdict(dict)  # placeholders, by kind
        self._known: dict[str, str] = {}
        for result in results:
            self._learn(result)
        self._by_lowercase = {name.lower(): known for name, known in self._known.items()}
        self._anywhere = self._pattern(list(self._known))
        # Our warnings name a bucket only in a URL, and many buckets are called "data".
        self._in_warnings = self._pattern(
            [name for name, known in self._known.items() if not known.startswith("bucket-")]
        )

    def _placeholder(self, kind: str, name: str) -> str:
        given = self._given[kind]
        return given.setdefault(name, f"{kind}-{len(given) + 1}")

    def _name(self, kind: str, name: str) -> str:
        if name not in self._known:
            self._known[name] = self._placeholder(kind, name)
        return self._known[name]

    def _machine(self, kind: str, name: str) -> str:
        if _is_address(name := name.strip("[]")):
            return self._name("address", name)
        placeholder = self._name(kind, name)
        self._known.setdefault(name.partition(".")[0], placeholder)
        return placeholder

    def _bucket(self, name: str) -> str:
        placeholder = self._name("bucket", name)
        if ":" in name:  # Ceph's tenant:name, either part of which may stand alone
            for part in filter(None, name.split(":")):
                self._known.setdefault(part, placeholder)
        return placeholder

    def _path_or_url(self, text: str) -> str:
        if text == NULL_TARGET:
            return text
        if not (url := _URL.fullmatch(text)):
            return self._known.get(text) or "/" + self._placeholder("path", text)
        scheme, host, port, rest = url.groups("")
        if scheme.lower() == "s3":
            bucket, _, rest = re.sub(r"^\w+://(?:[^/@]*@)?", "", text).partition("/")
            prefix = f"/{self._placeholder('prefix', rest.rstrip('/'))}" if rest else ""
            return f"s3://{self._bucket(bucket)}{prefix}"
        return f"{scheme}://{self._machine('server', host)}{port}"

    def _learn(self, result: Result) -> None:
        document = msgspec.to_builtins(result) | {"label": None, "notes": None}
        for key, text in _strings(document):
            if key == "host":
                self._machine("client", text)
            elif key in ("target", "targets", "endpoint", "endpoints"):
                self._known[text] = self._path_or_url(text)
            elif key == "object":
                self._name("object", text)
            elif key == "uuid":
                self._name("gpu", text)
            elif key == "label":  # of a volume
                self._name("volume", text)
            elif key in ("address", "addresses") and _is_address(text):
                self._name("address", text)
        for option, value in re.findall(r"(--[\w-]+)[ =]([^\s']+)", result.command):
            if option in _PRIVATE_OPTIONS:
                self._name(_PRIVATE_OPTIONS[option], value)

    def _pattern(self, names: list[str]) -> re.Pattern[str]:
        def spelled(name: str) -> str:
            if name.isalpha() and self._known[name].startswith(("dataset-", "profile-", "volume-")):
                # As a bare word, "kept", "default" or "data" is most likely English.
                return rf"(?:(?<=[Dd]ataset )|(?<=[Pp]rofile )|(?<=iobench-)|^(?={name}$)){name}"
            # A host called "minio" is not the product in a label, but "GPU-01" is "gpu-01".
            return re.escape(name) if name.isalpha() else f"(?i:{re.escape(name)})"

        names = sorted(filter(None, names), key=len, reverse=True)
        places = "|".join(re.escape(name) for name in names if "/" in name) or "(?!)"
        words = "|".join(spelled(name) for name in names if "/" not in name) or "(?!)"
        patterns = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items())
        return re.compile(
            rf"(?<![\w/])(?P<place>{places})(?![\w-]|[.:]\w)(?:/{_REST}?)?|{patterns}"
            rf"|(?<![^\W_])(?P<word>{words})(?![^\W_])(?:\.[A-Za-z][\w-]*)*"
        )

    def _replacement(self, match: re.Match[str]) -> str:
        kind = match.lastgroup or ""
        text = match[kind]
        if known := self._known.get(text) or self._by_lowercase.get(text.lower()):
            return known
        if kind in ("url", "path"):
            return self._path_or_url(text)
        if kind == "ipv6" and not _is_address(text):
            return text
        return self._placeholder("address" if kind in ("ipv6", "mac") else kind, text)

    def _text(self, text: str, *, in_warning: bool = False) -> str:
        text = _SERVER_MESSAGE.sub("", text)
        return (self._in_warnings if in_warning else self._anywhere).sub(self._replacement, text)

    def _header(self, header: str) -> str:
        name, _, value = header.partition(":")
        if name.strip().lower() in ("x-amz-storage-class", "x-amz-server-side-encryption"):
            return header
        return f"{name}:{self._placeholder('value', value.strip())}"

    def _value(self, option: str, value: str, result: Result) -> str:
        """Redact an option's value. Lists are written anew, as c[01-32] spells no name in full."""
        if option in _PRIVATE_OPTIONS:
            return self._name(_PRIVATE_OPTIONS[option], value)
        if option == "--header":
            return self._header(value)
        if option in ("--endpoint", "--dest-endpoint"):
            targets = result.system.targets
            if "--dest-endpoint" in result.command:
                targets = targets[:1] if option == "--endpoint" else targets[1:]
            names = list(dict.fromkeys(name for target in targets for name in target.endpoints))
        elif option == "--hosts":
            names = [client.host for client in result.clients or [result.system]]
        else:
            return self._text(value)
        return ",".join(map(self._text, names)) or "removed"

    def _command(self, line: str, result: Result) -> str:
        try:
            words = shlex.split(line)
        except ValueError:
            return "# removed"
        start = words.index("iobench") + 2 if "iobench" in words else 0
        typed = list(takewhile(lambda word: not word.startswith("--"), words[start:]))
        # A target may have been typed as a relative path, or through a link.
        resolved = [target.target for target in result.system.targets]
        are_those = len(resolved) == len(typed) and NULL_TARGET not in typed
        targets = map(self._path_or_url, resolved if are_those else typed)
        kept, option = [*words[max(0, start - 2) : start], *targets], ""
        for word in words[start + len(typed) :]:
            if re.fullmatch(r"--[a-z-]+", word):
                kept.append(option := word)
            else:
                kept.append(self._value(option, word, result))
        return shlex.join(kept)

    def _walk(self, node: Any, key: str, *, in_warning: bool = False) -> Any:
        if key in _HARMLESS_KEYS and (key == "cufile" or not isinstance(node, dict)):
            return node
        if isinstance(node, dict):
            inside = key == "warnings"
            return {k: self._walk(value, k, in_warning=inside) for k, value in node.items()}
        if isinstance(node, list):
            return [self._walk(item, key) for item in node]
        if not isinstance(node, str):
            return node
        return self._header(node) if key == "headers" else self._text(node, in_warning=in_warning)

    def redact(self, result: Result) -> Result:
        document = msgspec.to_builtins(result) | {"command": "", "notes": {}}
        redacted = msgspec.convert(self._walk(document, ""), Result)
        redacted.notes = {
            self._text(key): self._text(text) for key, text in sorted(result.notes.items())
        }
        for index, run in enumerate(redacted.runs):
            if run.bottleneck and (original := result.runs[index].bottleneck):
                found = replace(run.bottleneck, next=self._command(original.next, result))
                redacted.runs[index] = replace(run, bottleneck=found)
        lines = result.command.splitlines()
        redacted.command = "\n".join(self._command(line, result) for line in lines)
        return redacted


def redact(results: Sequence[Result]) -> list[Result]:
    """Return redacted copies, in which a name has the same placeholder throughout."""
    return list(map(_Redactor(results).redact, results))
