import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLES = sorted((Path(__file__).parents[1] / "docs" / "examples").glob("*.py"))


def run(script, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [str(script), *map(str, arguments)])
        return runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_draws_its_picture(script, tmp_path):
    run(script, tmp_path / "picture.png")
    assert imread(tmp_path / "picture.png").std() > 0


def test_quick_start_needs_no_argument_and_beats_chow_liu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run(next(script for script in EXAMPLES if script.stem == "quickstart"))
    ours, plain = (names[name].log_prob(names["test"]).mean() for name in ("model", "chow_liu"))
    assert ours > plain + 1
    assert (tmp_path / "digits.png").exists()
