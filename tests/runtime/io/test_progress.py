import logging

from edgenmt.runtime.io import progress


def test_without_a_terminal_progress_is_a_plain_log_line_now_and_then(monkeypatch, caplog, capsys):
    clock = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with caplog.at_level(logging.INFO), progress.Progress() as shown:
        for second in range(70):
            clock[0] = second
            shown.update(f"second {second}", second / 70)
    assert caplog.messages == ["second 30", "second 60"]
    assert capsys.readouterr() == ("", "")
