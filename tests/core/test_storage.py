import pytest

from maskmill.storage.local_folder import LocalFolder
from tests.refusals import refused


def test_a_failed_write_leaves_the_old_object_and_nothing_else(tmp_path):
    folder = LocalFolder(tmp_path)
    folder.put("a", b"old")
    with pytest.raises(TypeError):
        folder.put("a", b"new", None)
    assert (folder.names(), folder.read("a")) == (["a"], b"old")


def test_a_folder_in_use_is_refused_and_then_free(tmp_path):
    folder = LocalFolder(tmp_path / "out")
    with folder.claim(), refused("Another command"), folder.claim():
        pass
    assert not folder.path.exists()
    with folder.claim():
        assert folder.path.is_dir()
