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
        (b"version = 2", "its version is 2"),
        ("retained_bytes = 65536".encode("utf-16"), "UTF-8 TOML"),
    ],
)
def test_any_other_names_the_cause(tmp_path, saved, cause):
    (tmp_path / "settings.toml").write_bytes(saved)
    with pytest.raises(Unavailable, match=cause):
        load_settings(tmp_path)
