"""The command line, as a process."""

import gzip
import json
import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest
import sacrebleu

from edgenmt.runtime import Translator
from tests.tiny_models import ARCHITECTURES, PAIRS, ROOT, STARTER, TINY_BUNDLE, write_corpus

CLI = [sys.executable, ROOT / "cli.py"]
SPANISH, ENGLISH = "Tengo un perro.\n\nElla tiene un gato.\n", "I have a dog.\n\nShe has a cat.\n"


def edgenmt(*arguments, status=0, stdin="", cwd=None, command=CLI):
    done = subprocess.run(
        [*command, *arguments], input=stdin, capture_output=True, encoding="utf-8", cwd=cwd, timeout=300
    )
    assert done.returncode == status, done.stderr
    return done


def assert_one_line_error(done, message):
    assert done.stdout == ""
    [line] = [line for line in done.stderr.splitlines() if not line.startswith("using the ")]
    assert line.startswith("error: ")
    assert message in line


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_twenty_lines_go_from_text_to_translation(tmp_path, architecture):
    src, tgt = write_corpus(tmp_path, PAIRS[:20])
    options = ["--arch", architecture, "--max-steps", "25", "--hidden-size", "32", "--threads", "1"]
    trained = edgenmt("train", "--src", src, "--tgt", tgt, "--out", tmp_path / "checkpoint", *options)
    assert "2 held out" in trained.stderr
    assert "tokens/s: dev perplexity" in trained.stderr
    exported = edgenmt("export", tmp_path / "checkpoint", "--out", tmp_path / "bundle", "--fp16")
    assert "agreement with PyTorch" in exported.stdout
    lines = edgenmt("translate", tmp_path / "bundle", "--input", src).stdout.split("\n")
    assert [bool(line) for line in lines] == [True] * 20 + [False]


def test_arguments_files_and_pipes_give_the_same_text(starter_bundle, tmp_path):
    assert edgenmt("translate", starter_bundle, *SPANISH.splitlines()).stdout == ENGLISH
    assert edgenmt("translate", starter_bundle, stdin=SPANISH).stdout == ENGLISH
    file = tmp_path / "text"
    file.write_text(SPANISH)
    assert edgenmt("translate", starter_bundle, "--input", file, "--output", file).stdout == ""
    assert [path.read_text() for path in tmp_path.iterdir()] == [ENGLISH]


def test_a_failure_leaves_the_output_file_as_it_was(starter_bundle, tmp_path):
    file = tmp_path / "text"
    content = b"1\n" * 50_000 + b"a\0o\n"
    file.write_bytes(content)
    assert_one_line_error(edgenmt("translate", starter_bundle, "--input", file, "--output", file, status=2), "50,001")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_output_to_dev_stdout_appends_where_the_shell_does(starter_bundle, tmp_path):
    (file := tmp_path / "log").write_text("old\n")
    with file.open("a") as stream:
        command = [*CLI, "translate", starter_bundle, "Tengo un perro.", "--output", "/dev/stdout"]
        subprocess.run(command, stdout=stream, check=True)
    assert file.read_text() == "old\nI have a dog.\n"


def test_a_pipe_is_answered_while_it_stays_open(starter_bundle):
    with subprocess.Popen(
        [*CLI, "translate", starter_bundle], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(b"Tengo un perro.\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.readline() == b"I have a dog.\n"


def test_arguments_are_read_as_utf8_in_an_ascii_locale(int8_starter_bundle, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    assert edgenmt("translate", int8_starter_bundle, "Mi amigo vive en 東京.").stdout == "My friend lives in 東京.\n"


def test_head_ends_it_quietly(int8_starter_bundle, tmp_path):
    (tmp_path / "text").write_text("1234567\n" * 200_000)
    command = [*CLI, "translate", int8_starter_bundle, "--backend", "cpu", "--input", tmp_path / "text"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"1234567\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_it_quietly_and_leaves_no_output(int8_starter_bundle, tmp_path, number):
    command = [*CLI, "translate", int8_starter_bundle, "--backend", "cpu", "--output", tmp_path / "out"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # nohup and background jobs ignore some
    ) as process:
        process.stdin.write(b"Tengo un perro.\n")
        process.stdin.flush()
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.iterdir()):
            time.sleep(0.05)
        process.send_signal(number)
        assert (process.stderr.read().strip(), process.wait()) == (b"", 128 + number)
    assert list(tmp_path.iterdir()) == []


def test_a_hangup_is_ignored_under_nohup(int8_starter_bundle):
    command = ["nohup", *CLI, "translate", int8_starter_bundle]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for _ in range(2):
            process.stdin.write(b"Tengo un perro.\n")
            assert process.stdout.readline() == b"I have a dog.\n"
            process.send_signal(signal.SIGHUP)
    assert process.returncode == 0


@pytest.mark.parametrize("command", ["export", "translate", "attention"])
def test_a_full_disk_is_reported_with_the_path_and_leaves_nothing(int8_starter_bundle, tmp_path, command):
    out = tmp_path / "out.svg"
    arguments = {
        "export": ["export", STARTER, "--out", out],
        "translate": ["translate", int8_starter_bundle, "Tengo un perro. " * 100, "--output", out],
        "attention": ["translate", int8_starter_bundle, "Tengo un perro.", "--attention", out, "--output", os.devnull],
    }[command]
    with_files_of_512_bytes = ["sh", "-c", 'ulimit -f 1 && exec "$@"', "sh", sys.executable, "-B", ROOT / "cli.py"]
    assert_one_line_error(edgenmt(*arguments, status=1, command=with_files_of_512_bytes), f"cannot write {out}: ")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's device that is always full")
def test_a_full_standard_output_is_reported_in_one_line(int8_starter_bundle):
    into_full_device = ["sh", "-c", 'exec "$@" > /dev/full', "sh", *CLI]
    done = edgenmt("translate", int8_starter_bundle, "Hola.", status=1, command=into_full_device)
    assert_one_line_error(done, "cannot write standard output: No space left on device")


def test_a_long_file_shows_progress_on_a_terminal(int8_starter_bundle, tmp_path):
    (tmp_path / "text").write_text("1234567\n" * 20_000)
    at_once = "import edgenmt.runtime.io.progress as p, edgenmt.cli as c; p._QUIET_SECONDS = 0; c.main()"
    screen, terminal = pty.openpty()
    arguments = ["translate", int8_starter_bundle, "--input", tmp_path / "text", "--output", tmp_path / "out"]
    subprocess.run([sys.executable, "-c", at_once, *arguments], stderr=terminal, check=True)
    assert b"20,000 lines, 100% of the file" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)


@pytest.mark.parametrize("glossary_encoding", ["utf-8", "utf-16", "mac_roman"])
def test_a_glossary_and_an_encoding_are_used(int8_starter_bundle, tmp_path, glossary_encoding):
    (tmp_path / "terms").write_text("válvula;valve\n", encoding=glossary_encoding)
    (tmp_path / "text").write_text("La válvula está rota.\n", encoding="mac_roman")
    flags = ["--glossary", "terms", "--input", "text", "--encoding", "mac_roman", "--format", "jsonl"]
    result = json.loads(edgenmt("translate", int8_starter_bundle, *flags, cwd=tmp_path).stdout)
    assert (result["text"], result["confidence"] > 0.8) == ("The valve is broken.", True)


def test_evaluate_reads_compressed_files_and_a_glossary_in_the_given_encoding(int8_starter_bundle, tmp_path):
    files = {"src.gz": "La válvula está rota.", "ref.gz": "The café is broken.", "terms.gz": "válvula;café"}
    for name, text in files.items():
        (tmp_path / name).write_bytes(gzip.compress(text.encode("cp850")))
    flags = ["--src", "src.gz", "--ref", "ref.gz", "--glossary", "terms.gz", "--encoding", "cp850", "--json"]
    assert json.loads(edgenmt("evaluate", int8_starter_bundle, *flags, cwd=tmp_path).stdout)["chrf"] == 100


def test_jsonl_carries_alternatives_attention_and_warnings(starter_bundle):
    options = ["--format", "jsonl", "--num-hypotheses", "2", "--return-attention", "--max-decoding-length", "3"]
    done = edgenmt("translate", starter_bundle, "\u2028Tengo un perro.", *options)
    [line] = done.stdout.splitlines()
    result = json.loads(line)
    assert result["text"] == "\u2028I have a"
    assert [len(hypothesis["attention"]) for hypothesis in result["segments"][0]["hypotheses"]] == [3, 3]
    assert result["warnings"][0]["code"] == "truncated"
    assert "line 1: truncated" in done.stderr


@pytest.mark.parametrize(("flag", "shortlist"), [("--shortlist", True), ("--no-shortlist", False)])
def test_the_shortlist_flag_reaches_the_search(int8_starter_bundle, flag, shortlist):
    def score(shortlist):
        [result] = Translator(int8_starter_bundle, shortlist=shortlist).translate_batch(["Tengo un perro."])
        return pytest.approx(result.segments[0].hypotheses[0].score, abs=1e-4)

    result = json.loads(edgenmt("translate", int8_starter_bundle, "Tengo un perro.", "--format", "jsonl", flag).stdout)
    assert score(shortlist) == result["segments"][0]["hypotheses"][0]["score"] != score(not shortlist)


def test_evaluate_gives_sacrebleus_scores(starter_bundle, tmp_path):
    references = ["I have a dog too.", "She has a cat."]
    src, ref = write_corpus(tmp_path, list(zip(["Tengo un perro.", "Ella tiene un gato."], references, strict=True)))
    scores = json.loads(edgenmt("evaluate", starter_bundle, "--src", src, "--ref", ref, "--json").stdout)
    translations = ["I have a dog.", "She has a cat."]
    assert scores["bleu"] == round(sacrebleu.corpus_bleu(translations, [references]).score, 2)
    assert scores["chrf"] == round(sacrebleu.corpus_chrf(translations, [references]).score, 2)
    assert "case:mixed|eff:no|tok:13a" in scores["signature"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --src two --tgt three --out out", "two has 2 lines but three has 3"),
        ("train --src two --tgt empty --out out", "empty is empty"),
        ("train --src absent --tgt two --out out", "cannot read absent"),
        ("train --src two --tgt two --dev-src two --out out", "--dev-tgt"),
        ("train --src two --tgt two --out three", "is not a checkpoint"),
        ("train --src two --tgt two --out out --max-minutes 0", "--max-minutes"),
        ("export absent --out out", "absent does not exist"),
        ("translate STARTER hola", "edgenmt export"),
        ("translate BUNDLE --beam-size 0", "beam_size"),
        ("translate BUNDLE hola --input two", "use one"),
        ("translate BUNDLE hola --output absent/out", "cannot write"),
        ("translate BUNDLE hola --num-hypotheses 2", "--format jsonl"),
        ("translate BUNDLE hola --backend tpu", "no backend 'tpu'"),
        ("translate BUNDLE hola --glossary two", "two columns"),
        ("translate BUNDLE --input two --encoding klingon", "no encoding 'klingon'"),
        ("translate BUNDLE --input two --encoding idna", "no encoding 'idna'"),
        ("serve BUNDLE --port 0 --glossary two --encoding idna", "no encoding 'idna'"),
        ("evaluate BUNDLE --src two --ref two --encoding idna", "no encoding 'idna'"),
        ("bench BUNDLE --input two --encoding idna", "no encoding 'idna'"),
        ("report BUNDLE --input two --encoding idna", "no encoding 'idna'"),
        ("build BUNDLE --max-batch-size 0", "max_batch_size"),
        ("doctor absent", "absent does not exist"),
        ("train --src two --tgt two --out out --hidden-size 10000000", "give at most"),
        ("translate BUNDLE hola --then BUNDLE", "translates into en, but"),
        ("export STARTER --out out --memory-src two", "--memory-tgt"),
        ("export STARTER --out out --memory absent", "cannot read absent"),
        ("train --src two --tgt two --out out --weight three=2", "matches no training file"),
        ("build absent", "absent does not exist"),
        ("evaluate BUNDLE --src two --ref three", "two has 2 lines"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(starter_bundle, tmp_path, command, message):
    files = {"two": "a\nb\n", "three": "a\nb\nc\n", "empty": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    arguments = [{"BUNDLE": starter_bundle, "STARTER": STARTER}.get(word, word) for word in command.split()]
    assert_one_line_error(edgenmt(*arguments, status=2, cwd=tmp_path), message)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    ("package", "command", "extra"),
    [
        ("torch", "train --src a --tgt b --out c", "train"),
        ("onnx", "export a --out b", "train"),
        ("transformers", "distill some/model --monolingual README.md --out none.jsonl", "distill"),
        ("onnxruntime", "translate BUNDLE hola --backend cpu", "cpu"),
        ("sacrebleu", "evaluate BUNDLE --src a --ref b", "eval"),
    ],
)
def test_a_missing_extra_gives_the_install_command(starter_bundle, package, command, extra):
    without = [sys.executable, "-c", f"import sys; sys.modules['{package}'] = None; import edgenmt.cli as c; c.main()"]
    arguments = [starter_bundle if word == "BUNDLE" else word for word in command.split()]
    assert_one_line_error(edgenmt(*arguments, status=1, cwd=ROOT, command=without), f'pip install ".[{extra}]"')


def test_then_translates_through_a_pivot(models):
    done = edgenmt("translate", models / "int8-reverse-starter", "--then", models / "int8-starter", stdin=ENGLISH)
    assert done.stdout == ENGLISH


def test_a_memory_is_exported_from_a_table_and_from_two_files(tmp_path):
    (table := tmp_path / "approved.csv").write_text("en;es\nCheerio;Adiós\n", encoding="utf-8")
    source, target = write_corpus(tmp_path, [("Hola", "Howdy")])
    memory = "--memory", table, "--memory", target, "--memory", source
    assert (
        "has 2 entries" in edgenmt("export", TINY_BUNDLE.parent / "checkpoint", "--out", tmp_path / "b", *memory).stderr
    )
    done = edgenmt("translate", tmp_path / "b", "--format", "jsonl", "Hola", "Adiós", "sal")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row["text"] for row in rows[:2]] == ["Howdy", "Cheerio"]
    assert [row["segments"][0]["from_memory"] for row in rows] == [True, True, False]


def test_the_caption_example_runs(int8_starter_bundle):
    command = [sys.executable, ROOT / "examples" / "live_captions.py"]
    assert edgenmt(int8_starter_bundle, stdin=SPANISH, command=command).stdout == ENGLISH


def test_the_embedding_example_runs(starter_bundle, tmp_path):
    (tmp_path / "text").write_text("Tengo un perro.\n")
    example = [sys.executable, ROOT / "examples" / "compare.py"]
    done = edgenmt(starter_bundle, starter_bundle, tmp_path / "text", command=example)
    assert done.stdout == "\nTengo un perro.\n  before: I have a dog.\n  after:  I have a dog.\n"


def test_attention_is_drawn_beside_the_translation(starter_bundle, tmp_path):
    done = edgenmt("translate", starter_bundle, "--attention", tmp_path / "map.svg", stdin=SPANISH * 30)
    assert done.stdout == ENGLISH * 30
    assert "first 50 sentences and leaves out 10" in done.stderr
    assert (tmp_path / "map.svg").read_text(encoding="utf-8").count(">She has a cat.<") == 25
    for name, message in (("missing/map.svg", "cannot write"), ("input.txt", "ends in .svg")):
        assert_one_line_error(
            edgenmt("translate", starter_bundle, "Hola", "--attention", tmp_path / name, status=2), message
        )
    same = ["--output", tmp_path / "map.svg", "--attention", tmp_path / "map.svg"]
    assert_one_line_error(edgenmt("translate", starter_bundle, "Hola", *same, status=2), "would replace")
