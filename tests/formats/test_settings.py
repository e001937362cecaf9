import pytest

from strixcore.errors import Unavailable
from strixcore.formats.settings import load_settings


@pytest.mark.parametrize(
    "saved",
    [
        b"retained_bytes = 65536",
        b"\xef\xbb\xbf# mine\r\nversion = 1\r\nretained_bytes = 65_536  # small\r\n",
    ],
)
def test_a_file_as_people_save_it_is_read(tmp_path, saved):
    (tmp_path / "settings.toml").write_bytes(saved)
    assert load_settings(tmp_path).retained_bytes == 65536


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"Retained_Bytes = 65536", "did you mean retained_bytes"),
        (b'retained_bytes = "8 MB"', "whole number"),
        (b"retained_bytes = 1", "whole number from 4096"),
        (b'page_port = "7845"', "page_port must be a whole number"),
        (b"page_origin = []", "did you mean page_origins"),
        (b"version = 2", "its version is 2"),
        ("retained_bytes = 65536".encode("utf-16"), "UTF-8 TOML"),
    ],
)
def test_any_other_names_the_cause(tmp_path, saved, cause):
    (tmp_path / "settings.toml").write_bytes(saved)
    with pytest.raises(Unavailable, match=cause):
        load_settings(tmp_path)


@pytest.mark.parametrize(
    ("saved", "origins"),
    [
        ('["https://a.example", "https://b.example:8443"]', "a.example b.example:8443"),
        (
            '["HTTPS://Hub.Example.ts.net:443/ ", "https://hub.example.ts.net"]',
            "hub.example.ts.net",
        ),
        ('"https://[::1]:8443"', "[::1]:8443"),
    ],
)
def test_origins_are_spelled_as_a_browser_sends_them(tmp_path, saved, origins):
    (tmp_path / "settings.toml").write_text(f"page_origins = {saved}")
    settings = load_settings(tmp_path)
    assert settings.page_origins == tuple(f"https://{host}" for host in origins.split())
    assert settings.page_port == 7845


@pytest.mark.parametrize(
    "origin",
    ["http://a.example", "a.example", "https://*.example", "https://a.example/x", "https://a:0"],
)
def test_what_is_no_https_origin_is_named(tmp_path, origin):
    (tmp_path / "settings.toml").write_text(f'page_origins = ["{origin}"]')
    with pytest.raises(Unavailable) as raised:
        load_settings(tmp_path)
    assert f"page_origins has {origin!r}" in raised.value.message
