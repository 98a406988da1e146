import numpy as np
import pytest

from tensorkiln import errors
from tensorkiln.formats.value_files import read_file


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_lengths_give_strings_their_final_zeros_back(tmp_path, dtype):
    np.savez(tmp_path / "x.npz", **{"text": np.array([b"a\0", b"b"]), "text.lengths": np.array([2, 1], dtype)})
    assert {name: x.tolist() for name, x in read_file(tmp_path / "x.npz").items()} == {"text": [b"a\0", b"b"]}


def test_an_encrypted_archive_is_named_as_such(tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, x=np.ones(2))
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x01\x02") + 8] |= 1  # the flag in the member's directory entry
    path.write_bytes(data)
    with pytest.raises(errors.DataLossError, match=r"x\.npz.* is encrypted"):
        read_file(path)
