import os
import shutil
import stat

import numpy as np
import pytest
import tifffile
from helpers import files_in, put
from hypothesis import given
from hypothesis import strategies as st
from sites import after

from denoised.storage import disk


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    target = tmp_path / "new/a.bin"
    with disk.writing(target) as partial:
        partial.write_bytes(b"whole")
        assert partial.name.startswith(".")
        assert not target.exists()
    with pytest.raises(ZeroDivisionError), disk.writing(target, replace=True) as partial:
        partial.write_bytes(bytes(1 // 0))
    assert list(target.parent.iterdir()) == [target]
    assert target.read_bytes() == b"whole"


def test_a_file_is_replaced_only_on_request_and_stays_private(tmp_path):
    target = tmp_path / "a.bin"
    target.write_bytes(b"old")
    target.chmod(0o600)
    with pytest.raises(FileExistsError), disk.writing(target) as partial:
        partial.write_bytes(b"new")
    assert target.read_bytes() == b"old"
    with disk.writing(target, replace=True) as partial:
        partial.write_bytes(b"new")
    assert target.read_bytes() == b"new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [target]


def test_a_partial_file_is_as_private_as_its_source_from_the_start(tmp_path):
    source = tmp_path / "source"
    source.touch(0o640)
    with disk.writing(tmp_path / "a.bin", like=source) as partial:
        assert stat.S_IMODE(partial.stat().st_mode) == 0o640


def test_a_copy_keeps_the_date_and_is_never_of_two_versions(tmp_path, monkeypatch):
    source = put(tmp_path / "a", b"old")
    os.utime(source, (1, 2))
    disk.copy(source, tmp_path / "b")
    assert (tmp_path / "b").stat().st_mtime == 2
    after(monkeypatch, shutil, "copyfileobj", lambda: put(source, b"newer"))
    with pytest.raises(OSError, match="changed while it was copied"):
        disk.copy(source, tmp_path / "c")
    assert files_in(tmp_path) == ["a", "b"]


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(("ome", "second"), [(True, "a-2/a.tif"), (False, "a-2.tif")])
def test_an_ome_tiff_is_known_by_its_content(tmp_path, bigtiff, byteorder, ome, second):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.zeros((4, 4), "u1"), ome=ome, bigtiff=bigtiff, byteorder=byteorder)
    assert disk.first_free(path, path) == tmp_path / second


@given(st.sampled_from([b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"]), st.binary(max_size=64))
def test_a_damaged_tiff_is_numbered_like_any_file(tmp_path_factory, signature, rest):
    path = put(tmp_path_factory.mktemp("tiff") / "a.tif", signature + rest)
    assert disk.first_free(path, path).name == "a-2.tif"
