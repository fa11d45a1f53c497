"""The removal of credentials from URLs in text."""

from urllib.parse import quote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.uris import strip_credentials


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://user:hunter2@host.invalid/v1", "https://host.invalid/v1"),
        ("HTTPS://user:hunter2@host.invalid", "HTTPS://host.invalid"),
        ("https://hunter2@host.invalid/v1", "https://host.invalid/v1"),
        ("git+https://hunter2@host.invalid/repo@main", "git+https://host.invalid/repo@main"),
        ("redis://:hunter2@host.invalid:6379/0", "redis://host.invalid:6379/0"),
        ("postgresql://user:hunter@2@host.invalid/db", "postgresql://host.invalid/db"),
        ("postgresql://user:1234@host.invalid/db", "postgresql://host.invalid/db"),
        ("s3://key:hunter/2+=@bucket/v1", "s3://bucket/v1"),
        ("https://user:hunter%402@[2001:db8::1]:8443/v1", "https://[2001:db8::1]:8443/v1"),
        ("oci://user:hunter2@host.invalid/model@sha256:ab", "oci://host.invalid/model@sha256:ab"),
        ("https://host.invalid/v1?X-Amz-Date=1&X-Amz-Signature=hunter2", "https://host.invalid/v1"),
        ("https://host.invalid/v1?X-Goog-Credential=hunter2", "https://host.invalid/v1"),
        ("az://container/v1?sv=2024&sig=hunter2", "az://container/v1"),
        ("https://host.invalid/v1?access_token=hunter2", "https://host.invalid/v1"),
        ("jdbc:mysql://host.invalid/db?user=a&password=hunter2", "jdbc:mysql://host.invalid/db"),
        ("--model=s3://key:hunter2@bucket/v1 --port 80", "--model=s3://bucket/v1 --port 80"),
        ('["s3://a:hunter2@one/v1","gs://two/v1?key=hunter2"]', '["s3://one/v1","gs://two/v1"]'),
        ("s3://a:hunter2@one/v1\ns3://b:hunter2@two/v1", "s3://one/v1\ns3://two/v1"),
        ("s3://one/v1,s3://key:hunter2@two/v1", "s3://one/v1,s3://two/v1"),
        ("https://proxy.invalid/https://hunter2@h.invalid/v1", "https://proxy.invalid/https://h.invalid/v1"),
        ("https://host.invalid/v1?next=https://two.invalid&sig=hunter2", "https://host.invalid/v1"),
        ("mysql://user@domain:hunter2@host.invalid/db", "mysql://host.invalid/db"),
        ("https://user:hun?ter2@host.invalid/v1", "https://host.invalid/v1"),
        ("s3://key:hun/ter@2@bucket/v1", "s3://bucket/v1"),
        ("jdbc:sqlserver://host.invalid;user=a;password=hunter2", "jdbc:sqlserver://host.invalid;user=a"),
        ("https://host.invalid/v1#access_token=hunter2", "https://host.invalid/v1"),
    ],
)
def test_credentials_are_removed(text, expected):
    assert strip_credentials(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "user:name@host.invalid",
        "registry.invalid:5000/model@sha256:ab",
        "oci://registry.invalid:5000/model@sha256:ab",
        "oci://model:v1@sha256:ab",
        "hf://organization/model@main",
        "abfss://container@account.invalid/v1",
        "ssh://git@host.invalid/repo",
        "file:///models/v1",
        "s3://one/v1;s3://two/tokenizer",
        "s3://bucket/tokenizer/secret.json",
        "https://host.invalid:8443/r@1.csv?download=true#part",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert strip_credentials(text) == text


@given(
    scheme=st.sampled_from(["http", "https", "s3", "postgresql", "mongodb+srv"]),
    user=st.text(max_size=10),
    password=st.text(min_size=1, max_size=20),
    host=st.sampled_from(["host.invalid", "host.invalid:8443", "[2001:db8::1]:80"]),
    path=st.text("ab1/.@:", max_size=12),
    query=st.sampled_from(["", "?revision=1", "?revision=1&sig=abc"]),
)
def test_percent_encoded_url_keeps_its_address_and_loses_its_credentials(
    scheme, user, password, host, path, query
):
    stripped = strip_credentials(f"{scheme}://{quote(user, '')}:{quote(password, '')}@{host}/{path}{query}")
    expected_query = "" if "sig" in query else query.removeprefix("?")
    assert tuple(urlsplit(stripped)) == (scheme, host, f"/{path}", expected_query, "")


@pytest.mark.parametrize("prefix", ["https://", "s3://user:", "https://host.invalid?"])
@pytest.mark.parametrize("unit", ["a", ":", "@", "/", "1", "://", "http", "@sha256:", "si", ";key"])
def test_repetitive_input_causes_no_quadratic_backtracking(prefix, unit):
    """Quadratic backtracking on 1 MB takes about 10^11 steps, which exceeds the suite's timeout."""
    text = prefix + unit * (1_000_000 // len(unit))
    assert strip_credentials(f"{text} s3://key:hunter2@bucket").endswith(" s3://bucket")
