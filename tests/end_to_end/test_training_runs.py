"""Training as a process: killed, signalled, and started by torchrun."""

import inspect
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest
import torch

from edgenmt import cli
from edgenmt.toolkit.checkpoint import load_checkpoint
from edgenmt.toolkit.training.config import gather_settings
from edgenmt.toolkit.training.settings import SPECS, flag
from edgenmt.toolkit.training.train import train
from tests.end_to_end.test_cli import CLI, assert_one_line_error, edgenmt
from tests.tiny_models import PAIRS, ROOT, write_corpus
from tests.toolkit.data.test_readers import tmx
from tests.toolkit.training.runs import open_bundle, read_metrics, read_record, read_weights

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals, and a loopback named lo")

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")


def configure(folder, **settings):
    write_corpus(folder, PAIRS)
    settings = {"src": "train.es", "tgt": "train.en", "hidden_size": 16, "device": "cpu", "threads": 1} | settings
    (folder / "run.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return folder / "run.toml"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def torchrun():
    address = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    return [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address, ROOT / "cli.py"]


@contextmanager
def started(*command, **environment):
    environment = os.environ | LOOPBACK | environment
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment) as run:
        try:
            yield run
        finally:
            run.terminate()  # torchrun passes this on to its processes


def finish(process, status=0):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == status, errors
    return output, errors


def wait_for_step(process, checkpoint, step):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(FileNotFoundError):
            if read_record(checkpoint)["steps_done"] >= step:
                return
        time.sleep(0.01)
    process.terminate()
    pytest.fail(f"no save at step {step}: {process.communicate()[1]}")


def test_a_killed_and_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    config, out = configure(tmp_path, max_steps=45, validation_steps=7, batch_tokens=150), tmp_path / "broken"
    train(gather_settings({"out": tmp_path / "whole"}, config))
    # It saves at every step, so a kill most likely falls inside a save.
    command = [*CLI, "train", "--config", config, "--out", out, "--resume", "--save-minutes", "1e-9"]
    for step, number, status in ((3, signal.SIGKILL, -9), (8, signal.SIGTERM, 143), (15, signal.SIGKILL, -9)):
        with started(*command) as process:
            wait_for_step(process, out, step)
            process.send_signal(number)
            _, errors = finish(process, status)
        assert load_checkpoint(out).info.hidden_size == 16
        assert read_record(out)["status"] == "unfinished"
        assert (f"stopped at step {read_record(out)['steps_done']}; " in errors) == (number == signal.SIGTERM)
    assert "resuming at step" in edgenmt("train", "--resume", "--out", out, "--save-minutes", "9").stderr
    assert read_weights(out) == read_weights(tmp_path / "whole")
    assert read_metrics(out) == read_metrics(tmp_path / "whole")
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, two_gpus])])
def test_two_processes_make_the_updates_of_one_and_write_one_checkpoint(tmp_path, device):
    # 72 pairs make batches of 71, which divides unevenly, and of 1, which leaves a process with nothing.
    config = configure(
        tmp_path, arch="char", max_steps=6, batch_sentences=71, dropout=0, device=device, precision="fp32"
    )
    train(gather_settings({"out": tmp_path / "one"}, config))
    train(gather_settings({"out": tmp_path / "start", "max_steps": 1, "learning_rate": 1e-12}, config))
    with started(*torchrun(), "train", "--config", config, "--out", tmp_path / "two") as process:
        output, errors = finish(process)
    assert (output.count("wrote"), errors.count("in 2 processes"), errors.count("dev perplexity")) == (1, 1, 1)
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_dir()) == ["one", "start", "two"]
    start, one, two = (
        torch.nn.utils.parameters_to_vector(load_checkpoint(tmp_path / name).network.parameters()).detach()
        for name in ("start", "one", "two")
    )
    assert (two - one).norm() < (1e-4 if device == "cpu" else 1e-2) * (one - start).norm()
    assert read_metrics(tmp_path / "two") == [pytest.approx(row, rel=1e-3) for row in read_metrics(tmp_path / "one")]


@contextmanager
def two_machines(*arguments, second=()):
    """Started as torchrun starts them, but with each process in reach."""
    shared = {"WORLD_SIZE": "2", "MASTER_PORT": free_port()}
    with (
        started(*CLI, "train", *arguments, RANK="0", **shared) as first,
        started(*CLI, "train", *arguments, *second, RANK="1", **shared) as other,
    ):
        yield first, other


def test_a_signal_to_any_process_stops_all_and_they_resume_exactly(tmp_path):
    config, out = configure(tmp_path, max_steps=40, dropout=0.3), tmp_path / "broken"
    with two_machines("--config", config, "--out", tmp_path / "whole") as processes:
        assert [bool(finish(process)[0]) for process in processes] == [True, False]
    with two_machines("--config", config, "--out", out, "--save-minutes", "1e-9") as (first, other):
        wait_for_step(first, out, 3)
        other.send_signal(signal.SIGTERM)
        assert ["--resume" in finish(process, 143)[1] for process in (first, other)] == [True, False]
    with two_machines("--resume", "--out", out, "--save-minutes", "9") as processes:
        assert ["resuming" in finish(process)[1] for process in processes] == [True, False]
    assert read_weights(out) == read_weights(tmp_path / "whole")


def test_machines_with_different_text_are_refused(tmp_path):
    config, (src, tgt) = configure(tmp_path), write_corpus(tmp_path, PAIRS[1:], "other")
    with two_machines("--config", config, "--out", tmp_path / "out", second=["--src", src, "--tgt", tgt]) as processes:
        assert all("processes 0 and 1 differ in their data" in finish(process, 2)[1] for process in processes)


def test_translation_memories_go_to_a_bundle(tmp_path):
    files = [tmp_path / "a.tmx", tmp_path / "b.tmx"]
    for file, pairs in zip(files, (PAIRS[1:50], PAIRS[40:]), strict=True):
        file.write_text(tmx({"en-GB": en, "es-ES": es} for es, en in pairs), "utf-16")
    dry_run = edgenmt("train", "--corpus", *files, "--dry-run")
    assert "b.tmx: pairs left out for repeating an earlier pair (--keep-duplicates): 10," in dry_run.stderr
    options = ["--preset", "tiny", "--arch", "word", "--max-steps", "250", "--learning-rate", "0.01", "--threads", "1"]
    edgenmt("train", "--corpus", *files, "--out", tmp_path / "checkpoint", *options)
    fingerprint = read_record(tmp_path / "checkpoint")["fingerprints"]["training"]
    assert f"training: 72 pairs, SHA-256 {fingerprint}\n" in dry_run.stdout
    translator = open_bundle(tmp_path)
    assert (translator.target_language, translator.translate(PAIRS[0].source)) == ("en", PAIRS[0].target)


def test_a_file_without_its_flag_gets_one_line():
    assert_one_line_error(edgenmt("train", "a.tmx", "--out", "out", status=2), "give it as --corpus a.tmx")


def test_help_lists_each_flag_under_its_heading_without_the_train_extra():
    blocked = "dict.fromkeys(['torch', 'tomlkit', 'safetensors', 'matplotlib', 'py3langid', 'onnx'])"
    program = f"import sys; sys.modules.update({blocked}); import edgenmt.cli as c; c.main()"
    text = edgenmt("train", "--help", command=[sys.executable, "-c", program]).stdout
    sections = re.findall(r"^(\w[^\n]*):\n((?:  .*\n)+)", text, re.MULTILINE)
    listed = {name: heading for heading, body in sections for name in re.findall(r"^  (--[\w-]+)", body, re.MULTILINE)}
    general = dict.fromkeys(["--config", "--dry-run", "--help"], "Options")
    assert listed == general | {flag(name): spec.group for name, spec in SPECS.items()}
    assert "Width of the embeddings and LSTMs. Default: 256." in " ".join(text.split())


def test_a_flag_that_is_left_out_is_not_given():
    """Any other default would override a config file, or look like a change to a resumed run."""
    parameters = inspect.signature(cli.train).parameters
    assert [name for name, parameter in parameters.items() if parameter.default is not None] == ["dry_run"]


def test_every_flag_is_documented():
    pages = "".join((ROOT / "docs" / f"{name}.md").read_text("utf-8") for name in ("training", "corpora"))
    assert [name for name in (*SPECS, "config", "dry_run") if f"`{flag(name)}`" not in pages] == []


def test_a_run_draws_a_bar_on_a_terminal_and_saves_when_the_terminal_closes(tmp_path):
    config, out = configure(tmp_path, max_steps=10**6), tmp_path / "out"
    screen, terminal = pty.openpty()
    command = [*CLI, "train", "--config", config, "--out", out, "--validation-steps", "1000000"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"tokens/s, 0%" not in shown:
                shown += os.read(screen, 4096)
        finally:
            os.close(screen)
            process.terminate()
    assert "━".encode() in shown
    assert read_record(out)["status"] == "unfinished"


def test_the_signal_tests_pass_where_sigint_is_ignored():
    """That is how `nohup make test &` starts them."""
    tests = ["tests/toolkit/training/test_resume.py", "-k", "forwarded_ctrl_c", "-p", "no:cacheprovider"]
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, "-m", "pytest"]
    assert "1 passed" in edgenmt(*tests, command=command, cwd=ROOT).stdout
