import io

import pytest

from omicsrepro import progress
from omicsrepro.progress import create_progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "setting", "delay", "is_visible"),
    [
        (Terminal, "", 0, True),
        (Terminal, "0", 0, False),
        (Terminal, "", 600, False),
        (io.StringIO, "", 0, False),
    ],
)
def test_the_bar_shows_only_in_a_terminal_after_the_delay(
    monkeypatch, stream, setting, delay, is_visible
):
    monkeypatch.setenv("OMICSREPRO_PROGRESS", setting)
    output = stream()
    bar = create_progress_bar(range(3), description="Folds", file=output, delay=delay)
    assert list(bar) == [0, 1, 2]
    assert ("Folds" in output.getvalue()) == is_visible
    assert "\n" not in output.getvalue()


def test_a_notebook_display_is_updated_and_then_cleared(monkeypatch):
    outputs = []

    class DisplayHandle:
        def update(self, content, **_):
            outputs.append(content)
            return self

    monkeypatch.delenv("OMICSREPRO_PROGRESS", raising=False)
    monkeypatch.setattr(progress, "_is_in_notebook", lambda: True)
    monkeypatch.setattr("IPython.display.display", DisplayHandle().update)
    list(create_progress_bar(range(3), description="Folds", delay=0))
    assert outputs[0]["text/plain"].startswith("Folds")
    assert outputs[-1] == {}
