import json
import os
import shutil
import sys

import pytest

from edgenmt.runtime import BundleError, InputError, Translator
from edgenmt.runtime.bundle import storage
from edgenmt.runtime.bundle.bundle import BUNDLE, SAMPLES_FILE, Bundle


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


def dies_before_line(count, action):
    """Run `action` in a child process, which ends as under `kill -9` before the count-th line of storage.py."""

    def trace(frame, event, _):
        nonlocal count
        if frame.f_code.co_filename != storage.__file__:
            return None
        if event == "line" and not (count := count - 1):
            os._exit(1)
        return trace

    if not (child := os.fork()):
        try:
            sys.settrace(trace)
            action()
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_line_leaves_the_old_folder_or_the_new(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(storage, "_exchange", lambda *_: False)
    folder, contents, was_missing = tmp_path / "bundle", [], False
    write(folder, b"old")
    while dies_before_line(len(contents) + 1, lambda: write(folder, b"new")):
        was_missing |= not folder.exists()
        contents.append(BUNDLE.read_file(folder, BUNDLE.read_index(folder), "file"))
        storage.remove_leftovers(folder)
        assert list(tmp_path.iterdir()) == [folder]
        write(folder, b"old")
    assert set(contents) == {b"old", b"new"}
    assert was_missing != can_exchange


def test_what_the_user_added_can_be_kept(tmp_path):
    write(folder := tmp_path / "bundle", b"first")
    (folder / ".DS_Store").touch()
    write(folder, b"second")
    (folder / "notes").mkdir()
    with (folder / "notes" / "log").open("w") as log:
        with BUNDLE.stage(folder, {}, {"file": b"third"}, keep_others=True):
            pass
        log.write("still open")
    assert [(folder / name).read_text() for name in ("file", "notes/log")] == ["third", "still open"]
