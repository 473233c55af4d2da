from concurrent.futures import ThreadPoolExecutor

from reticent.cli import terminal
from reticent.progress import advance, in_steps, log, muted, tracked


def test_muting_silences_only_its_own_thread(caplog):
    with muted(), ThreadPoolExecutor(1) as other:
        log.warning("a rehearsal")
        other.submit(log.warning, "a real run").result()
    log.warning("afterwards")
    assert caplog.messages == ["a real run", "afterwards"]


def test_repeated_work_counts_as_one_task_with_the_time_left(monkeypatch, capsys):
    seconds = iter(range(0, 1000, 30))
    monkeypatch.setattr(terminal, "time", type("Clock", (), {"monotonic": staticmethod(lambda: next(seconds))}))
    with terminal.show_messages():
        for _ in in_steps(range(5)):
            list(tracked("Fitting", range(2)))
        advance("Reading", 1200, 0)
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["Fitting: 10%", "Fitting: 20%, about 4 min left"]
    assert lines[-3:] == ["Fitting: 90%, about 30 s left", "Fitting: 100%", "Reading: under way"]


def test_steps_say_nothing_of_how_many_items_there_are(caplog):
    caplog.set_level("DEBUG", "reticent")
    for count in (100, 1234, 99_999):
        caplog.clear()
        assert len(list(tracked("Embedding", range(count)))) == count
        assert caplog.messages == [f"Embedding: {percent}%" for percent in range(1, 101)]
