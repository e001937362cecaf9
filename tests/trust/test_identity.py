from concurrent.futures import ThreadPoolExecutor

import pytest

from strixcore.trust.identity import Identity, is_signed
from tests.support.relay import refused


def test_a_key_is_private_and_made_once_however_many_ask(tmp_path):
    path = tmp_path / "strixd.key"
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: Identity(path).id, range(8)))
    assert ids == {Identity(path).id}
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [path]


def test_a_key_that_went_through_windows_still_works(tmp_path):
    first = Identity(path := tmp_path / "key")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert Identity(path).id == first.id
    Identity(path).tls_context(server=True)


@pytest.mark.parametrize("kept", [0, 60, 130])
def test_a_damaged_key_is_reported_and_left_alone(tmp_path, kept):
    Identity(path := tmp_path / "key")
    path.write_bytes(rest := path.read_bytes()[:kept])
    with refused("damaged_file"):
        Identity(path)
    assert path.read_bytes() == rest


def test_a_signature_is_good_for_one_purpose(keys):
    signature = keys[0].sign("one", b"text")
    assert is_signed(keys[0].public_key, "one", b"text", signature)
    assert not is_signed(keys[0].public_key, "another", b"text", signature)
    assert not is_signed(keys[1].public_key, "one", b"text", signature)
