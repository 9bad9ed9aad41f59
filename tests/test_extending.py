"""The examples of docs/extending.md, as they are written there, through the installed command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from appliance.config.files import SHIPPED
from appliance.evaluation import synthetic
from tests.support import DEMO, write_shapes

pytestmark = pytest.mark.usefixtures("real_models")

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text()
# Each example is a block whose first line names its file.
FILES = dict(re.findall(r"```\w+\n\{?# (\S+\.\w+)(?: #\})?\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def command(site, tmp_path):
    """Runs away from the checkout, so that only the installed package is seen."""
    for name, text in FILES.items():
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).write_text(text)

    def run(*words, **environment):
        words = [Path(sys.executable).with_name("appliance"), *map(str, words)]
        return subprocess.run(
            words, cwd=tmp_path, capture_output=True, text=True, env=os.environ | environment
        )

    return run


def scored(command, tmp_path, *words):
    out = tmp_path / "out.jsonl"
    done = command("score", write_shapes(tmp_path / "in", 1), *words, "--out", out)
    assert done.returncode == 0, done.stderr
    return json.loads(out.read_text())


def test_the_task(command, tmp_path):
    result = scored(command, tmp_path, "--task", "wart-or-corn", "--protocol", "tools")
    assert set(result["scores"]) == {"wart", "corn"} and result["reasons"] == ["not_commissioned"]


def test_the_tool(command, tmp_path):
    result = scored(command, tmp_path, "--task", DEMO, "--protocol", "debate:rounds=0")
    (found,) = [each for each in result["evidence"] if each["tool"] == "redness"]
    assert re.fullmatch(r"Red is 1\.\d times as bright as green\.", found["summary"])


def test_the_protocol_is_commissioned_and_an_edit_to_it_voids_that(command, site, shapes, tmp_path):
    words = ("--task", DEMO, "--protocol", "second-look")
    assert command("commission", shapes, *words, "--panel-cases", 0).returncode == 0
    result = scored(command, tmp_path, *words)
    assert result["label"] == "ragged" and result["turns"][0]["role"] == "reader"
    (site / "second_look.py").write_text(FILES["second_look.py"] + "# edited\n")
    assert "change to its plugins" in scored(command, tmp_path, *words)["explanations"][0]


def test_a_plugin_may_be_a_package_and_a_broken_one_is_named(command, site, tmp_path):
    (site / "second_look.py").rename(tmp_path / "theirs.py")
    words = (
        "evaluate",
        synthetic.write_set(tmp_path / "new", 1, 1000),
        "--task",
        DEMO,
        "--out",
        "out",
    )
    plugins = {
        "APPLIANCE_PLUGINS": '["redness.py", "theirs"]',
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *filter(None, [os.getenv("PYTHONPATH")])]),
    }
    assert "second-look" in command(*words, "--protocol", "second-look", **plugins).stdout
    done = command(*words)
    assert done.returncode == 2 and "second_look.py cannot be loaded" in done.stderr


def test_the_model(site, services):
    (site / "config.toml").write_text(
        re.search(r"```toml\n(language_model.*?)```", PAGE, re.DOTALL)[1]
    )
    from appliance.config.settings import load_settings

    assert load_settings().spec("ours", "language").projector == "mmproj.gguf"


def test_every_prompt_has_its_variables_documented():
    import jinja2.meta

    rows = [line for line in PAGE.partition("## Prompts")[2].splitlines() if line.startswith("| ")]
    parser = jinja2.Environment()
    parser.filters["quoted"] = str
    for path in (SHIPPED / "prompts").glob("*.j2"):
        (row,) = [row for row in rows if f"`{path.stem}`" in row.split("|")[2]]
        used = jinja2.meta.find_undeclared_variables(parser.parse(path.read_text()))
        assert {name for name in used - {"task", "role"} if f"`{name}`" not in row} == set(), (
            path.stem
        )
