"""Parsing and redaction of evidence URIs."""

import re

from releasegate.errors import InputError

SCHEMES = ("s3", "gs", "az", "https", "pvc", "configmap")
_URL = re.compile(r'://[^\s"]*')
_ADDRESS = re.compile(r'(?P<http>https?)?://(?P<rest>(?:(?!(?:https?)?://)[^\s"])*)', re.IGNORECASE)
"""One URL up to the next, which may follow with no whitespace: in a list, or nested in a proxy's path."""
# By RFC 3986, digits between the colon and a path or a query are a port.
_PASSWORD = re.compile(r"^[^/:?\[]*:(?!\d+[/?])[^@]*@(?:[^/]*@)?(?!sha256:)")
_HTTP_USER_INFO = re.compile(f"{_PASSWORD.pattern}|^[^/?]*@")
_SECRET_NAME = "sig|token|key|secret|auth|pass|pwd|credential"
_SIGNED_QUERY = re.compile(_SECRET_NAME, re.IGNORECASE)
_SECRET_PARAMETER = re.compile(rf"[;#&][\w.-]{{0,32}}(?:{_SECRET_NAME})[\w.-]{{0,32}}=", re.IGNORECASE)


def get_scheme(uri: str) -> str | None:
    """Return the scheme of `uri`, or None for a local path."""
    match = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://", uri)
    return match[1] if match else None


def redact_uri(text: str) -> str:
    """Remove the user info and the query, which can contain credentials, from each HTTP URL in `text`."""
    return re.sub(r"(https?://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?", r"\1\2", text)


def split_uri(uri: str) -> tuple[str, str]:
    """Return the name of the bucket, claim or ConfigMap, and the path within it."""
    authority, _, path = uri.partition("://")[2].partition("/")
    if not authority or ".." in (authority, *path.split("/")) or path.startswith("/"):
        raise InputError(f"{redact_uri(uri)}: write it as {get_scheme(uri)}://NAME/PATH, with no '..' in it")
    return authority, path


def strip_credentials(text: str) -> str:
    """Remove passwords and signed queries from each URL in `text`, whatever its scheme."""
    return _URL.sub(_strip_parameters, _ADDRESS.sub(_strip_user_info, text)) if "://" in text else text


def _strip_user_info(match: re.Match[str]) -> str:
    # Outside HTTP, a name with no password is a container (abfss) or a repository, and not a token.
    user_info = _HTTP_USER_INFO if match["http"] else _PASSWORD
    return f"{match['http'] or ''}://{user_info.sub('', match['rest'], count=1)}"


def _strip_parameters(match: re.Match[str]) -> str:
    address, _, query = match[0].partition("?")
    return _SECRET_PARAMETER.split(address if _SIGNED_QUERY.search(query) else match[0], maxsplit=1)[0]
