import json
import shutil

import pytest

from edgenmt.runtime import BundleError, InputError, Translator
from edgenmt.runtime.bundle import BUNDLE, SAMPLES_FILE, Bundle


def write(folder, content, failure=None):
    with BUNDLE.stage(folder, {}, {"file": content}):
        if failure:
            raise failure


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    folder = tmp_path / "new" / "bundle"
    write(folder, b"first")
    write(folder, b"second")
    with pytest.raises(KeyboardInterrupt):
        write(folder, b"third", KeyboardInterrupt())
    assert (folder / "file").read_bytes() == b"second"
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_something_else_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for destination in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(InputError, match="choose"):
            write(destination, b"")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_a_file_that_the_user_added_is_not_deleted(tmp_path):
    write(tmp_path, b"first")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=r"holds notes\.txt"):
        write(tmp_path, b"second")


def test_each_missing_or_damaged_file_is_named(random_model, tmp_path):
    for path in random_model.fp32.iterdir():
        copy = shutil.copytree(random_model.fp32, tmp_path / path.stem)
        open_it = (lambda folder: Bundle(folder).verify()) if path.name == SAMPLES_FILE else Translator
        (copy / path.name).write_bytes(path.read_bytes()[:-20])
        with pytest.raises(BundleError, match=path.name):
            open_it(copy)
        (copy / path.name).unlink()
        with pytest.raises(BundleError, match=path.name):
            open_it(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "upgrade edgenmt"),
        ({"architecture": "gru"}, "architecture"),
        ({"files": 3}, "manifest"),
        *(({"files": {name: ""}}, "not a file of its own folder") for name in ("../x", "/etc/hosts", "..", "C:\\x")),
    ],
)
def test_a_manifest_that_cannot_be_used_is_refused(random_model, tmp_path, change, message):
    manifest = shutil.copytree(random_model.fp32, tmp_path / "bundle") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(BundleError, match=message):
        Translator(manifest.parent)
