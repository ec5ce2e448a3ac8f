"""What every `Store` has to do."""

import pytest
from helpers import put

from denoised.config.home import Place
from denoised.storage.local import open_store

SOURCE = Place("inbox/awg/x/a.png")
TARGET = Place("outbox/awg/x/a.png")


@pytest.fixture
def store(home):
    put(home.locate(SOURCE), b"source")
    return open_store(home)


def test_a_file_is_put_listed_fetched_and_removed(store):
    assert store.version(TARGET) is None
    store.put(TARGET, b"result", like=SOURCE)
    assert list(store.list(Place("outbox"), [])) == [TARGET]
    assert list(store.find(TARGET.parent, ["b.png", "a.png"])) == ["a.png"]
    assert store.version(TARGET).size == len(b"result")
    with store.fetch(TARGET) as path:
        assert path.read_bytes() == b"result"
    for _ in range(2):
        store.remove(TARGET)
    assert not store.exists(TARGET)


@pytest.mark.parametrize("method", ["put", "copy", "move", "try_rename", "move_or_copy"])
def test_nothing_is_replaced(store, method):
    store.put(TARGET, b"first", like=SOURCE)
    before = store.sha256(TARGET)
    arguments = (TARGET, b"second", SOURCE) if method == "put" else (SOURCE, TARGET)
    with pytest.raises(FileExistsError):
        getattr(store, method)(*arguments)
    assert store.holds(TARGET, before)
    assert store.exists(SOURCE)
    assert list(store.list(Place("outbox"), [], lambda _: True)) == [TARGET]
