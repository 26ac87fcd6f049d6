"""Makes a server's words fit to show. A server may quote whatever it was sent, or knows."""

import re
from collections import OrderedDict
from contextlib import suppress
from urllib.parse import quote

from iobench.errors import printable

_HIDDEN = "REDACTED"
_LONGEST_SHOWN, _LONGEST_READ = 400, 2000
_MOST_SECRETS = 512
_TELLING_CHARACTERS = 8  # this many in a row, from anywhere in a secret, are hidden
# Signatures, and the keys that boto3 gets for itself, are known only by their form.
_LOOKS_SECRET = re.compile(
    r"(?i:(?<=signature=)|(?<=credential=)|(?<=token=)|(?<=token:)|(?<=customer-key:))[^\s,&;]+"
    r"|[0-9a-fA-F]{40,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/%]{40,}=*")

_secrets: OrderedDict[str, None] = OrderedDict()  # of the process, the most recently used last


def keep_secret(*secrets: str) -> None:
    """Hide these from now on, also where they are quoted in part or as in a URL."""
    for secret in filter(None, secrets):
        with suppress(KeyError):  # another thread may be doing the same
            _secrets[secret] = None
            _secrets.move_to_end(secret)
            if len(_secrets) > _MOST_SECRETS:
                _secrets.popitem(last=False)


def without_secrets(text: str) -> str:
    """Return the text with each stretch that belongs to a known secret replaced."""
    known = list(_secrets)
    known += [quote(secret, safe="", errors="replace") for secret in known]
    joined, hidden = "\n".join(known), set[int]()
    for start in range(len(text) - _TELLING_CHARACTERS + 1):
        if text[start : start + _TELLING_CHARACTERS] in joined:
            hidden.update(range(start, start + _TELLING_CHARACTERS))
    for secret in (each for each in known if len(each) < _TELLING_CHARACTERS):
        # A key such as "a" is in most words.
        pattern = re.escape(secret) if len(secret) > 3 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        for match in re.finditer(pattern, text):
            hidden.update(range(*match.span()))
    return "".join(
        character if at not in hidden else "" if at - 1 in hidden else _HIDDEN
        for at, character in enumerate(text)
    )


def _unless_random(match: re.Match[str]) -> str:
    is_mixed = all(re.search(kind, match[0]) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
    return _HIDDEN if is_mixed else match[0]


def quoted(message: str) -> str:
    """Return a clause that quotes the server on one line, or nothing if it said nothing.

    Redaction finds the clause by its first word and its quotation marks.
    """
    text = without_secrets(" ".join(message[:_LONGEST_READ].split()))
    text = _BASE64.sub(_unless_random, _LOOKS_SECRET.sub(_HIDDEN, text))
    if len(text) > _LONGEST_SHOWN or len(message) > _LONGEST_READ:
        text = text[:_LONGEST_SHOWN].rpartition(" ")[0] + " ..."
    text = printable(text).replace('"', "'")
    return f', saying "{text}"' if text else ""
