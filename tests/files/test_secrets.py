import json
from urllib.parse import quote, urlencode

import pytest

from pytest_evalgate.files.secrets import masked

SECRET = 'pw-9f/3"k+Zq\\81äbcdEFGH'


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    monkeypatch.setenv("PASTED_TOKEN", "tok-0123456789abcdef\n")
    monkeypatch.setenv("SPACED_PASSWORD", "correct horse/battery")
    monkeypatch.setenv("SIGNING_KEY", "MIIEvQIBADANBgkq\nhkiG9w0BAQEFAASC\n")
    monkeypatch.setenv("MAX_TOKENS", "100000000000000")
    monkeypatch.setenv("SORT_KEY", "category")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"a {SECRET} b {SECRET}", "a [secret] b [secret]"),
        (json.dumps({"p": SECRET}), '{"p": "[secret]"}'),
        (repr([SECRET]), "['[secret]']"),
        (urlencode({"p": SECRET}), "p=[secret]"),
        (json.dumps(json.dumps(SECRET)), r'"\"[secret]\""'),
        (urlencode({"p": "correct horse/battery"}), "p=[secret]"),
        (quote("correct horse/battery"), "[secret]"),
        ("+ MIIEvQIBADANBgkq\n+ hkiG9w0BAQEFAASC", "+ [secret]\n+ [secret]"),
        ("Bearer tok-0123456789abcdef", "Bearer [secret]"),
        ("Client(key='tok-012345678...timeout=3)", "Client(key='[secret]...timeout=3)"),
        ("Client(url='ht...456789abcdef')", "Client(url='ht...[secret]')"),
    ],
)
def test_a_secret_is_masked_however_it_is_spelled_or_cut(text, expected):
    assert masked(text) == expected


@pytest.mark.parametrize("text", ["100000000000000 by category", "tok-01234 is well... fine"])
def test_other_text_is_left_alone(text):
    assert masked(text) == text
