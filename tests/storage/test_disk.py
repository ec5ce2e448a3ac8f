import stat

import pytest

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
