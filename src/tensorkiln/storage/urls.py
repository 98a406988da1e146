"""URLs as text: their parts, and how to show them without their credentials."""

from __future__ import annotations

import re
from typing import NamedTuple

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*://"
# People paste passwords that hold / ? # or @. One follows a colon that does not start a port.
_USER = r"(?:[^/?#:\[\s]*:{unless}.*?|[^/?#\s]*)@(?![^/?#]*@)"
_BUCKET_SCHEMES = ("s3", "s3a", "gs", "gcs")  # which have no ports
_HARMLESS = ("endpoint_url", "profile", "region", "tf-hub-format")
# The parameters with which S3, Cloud Storage, CloudFront and Azure sign a URL.
_SIGNING = (
    r"(?i:x-amz-[a-z0-9-]*|x-goog-[a-z]*|awsaccesskeyid|googleaccessid|key-pair-id|policy|signature|expires"
    r"|sig|s[eprtv]|spr|sk(?:oid|tid|[estv]))=.*"
)


class Url(NamedTuple):
    scheme: str
    user: str  # with the password, if there is one
    place: str  # the host or bucket, and the path
    query: str

    @classmethod
    def parse(cls, text: str) -> Url:
        scheme, _, rest = text.strip().partition("://")
        scheme = scheme.lower()
        user = re.match(_USER.format(unless="" if scheme in _BUCKET_SCHEMES else r"(?!\d+[/?#\s])"), rest)
        rest = rest[user.end() :] if user else rest
        if scheme in ("http", "https"):
            place, _, query = rest.partition("#")[0].partition("?")
        else:  # a question mark alone is a wildcard
            place, query, *_ = *re.split(r"\?(?=[\w-]+=)", rest, maxsplit=1), ""
        return cls(scheme, user[0][:-1] if user else "", place, query)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.user}{'@' * bool(self.user)}{self.place}{'?' * bool(self.query)}{self.query}"

    @property
    def is_web(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def name(self) -> str:
        """The last part of the path; empty after a slash."""
        from urllib.parse import unquote

        last = self.place.rpartition("/")[2] if "/" in self.place else ""
        return unquote(last).replace("/", "_") if self.is_web else last

    @property
    def parent(self) -> Url:
        return self._replace(place=self.place.rpartition("/")[0] or self.place)

    @property
    def local_path(self) -> str:
        """What a file:// URL means."""
        from urllib.parse import unquote

        return unquote(self.place.removeprefix("localhost") if self.place.startswith("localhost/") else self.place)

    def child(self, name: str) -> Url:
        from urllib.parse import quote

        return self._replace(place=f"{self.place.rstrip('/')}/{quote(name) if self.is_web else name}")

    def unsigned(self) -> Url:
        """The same for all who reach this place, whenever their URLs were signed."""
        query = "&".join(each for each in self.query.split("&") if not re.fullmatch(_SIGNING, each))
        return Url(self.scheme, "", self.place.rstrip("/"), query)

    def redacted(self) -> Url:
        def shown(parameter: str) -> str:
            name, equals, value = parameter.partition("=")
            if name in _HARMLESS and "@" not in value and "%40" not in value:
                return parameter
            return f"{name}=***" if value.strip("=") else "***" * bool(name or equals)

        return self._replace(user="***" * bool(self.user), query="&".join(map(shown, self.query.split("&"))))


def is_url(text: object) -> bool:
    return isinstance(text, str) and "://" in text and re.match(rf"\s*{_SCHEME}", text) is not None


def redact(text: str) -> str:
    """The text, with stars for the user, the password and the query's values of each URL in it."""
    # Only a URL that stands alone is known to go on past a space or a quotation mark.
    if is_url(text) and (url := Url.parse(text)).user:
        text = str(url._replace(user="***"))
    return re.sub(rf"(?<![A-Za-z0-9+.-]){_SCHEME}\S*[^\s'\"),.:;>]", _redact_match, text)


def _redact_match(match: re.Match[str]) -> str:
    return str(Url.parse(match[0]).redacted())
