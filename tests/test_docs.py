"""The manual names everything that a user can set, and its links lead somewhere."""

import re
from pathlib import Path

import click
import pytest

import harness_plugin
import review_queue
from harness_plugin.backends.openai.options import ServerOptions
from harness_plugin.core.method_table import METHODS
from harness_plugin.core.settings import Settings
from tests.release.surface import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize(("name", "command"), list(commands()))
def test_each_option_is_on_a_page_with_its_command(name, command):
    pages = [
        text for page in PAGES if re.search(rf"(`|secondlook ){name}\b", text := page.read_text())
    ]
    assert pages
    for option in (x for x in command.params if isinstance(x, click.Option)):
        assert option.help, f"{name} {option.opts} has no help"
        flag = re.escape(max(option.opts, key=len)) + r"(?![\w-])"
        assert any(re.search(flag, text) for text in pages), f"{name} {option.opts}"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("lm-eval.md", Settings.model_fields),
        ("served-models.md", ServerOptions.model_fields),
        ("methods.md", METHODS),
    ],
)
def test_each_model_argument_and_method_is_documented(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def test_each_public_name_and_environment_variable_is_documented():
    source = "".join(
        path.read_text()
        for folder in ("harness_plugin", "review_queue")
        for path in (ROOT / folder).rglob("*.py")
    )
    names = {*harness_plugin.__all__, *review_queue.__all__, *re.findall(r"SECONDLOOK_\w+", source)}
    assert [name for name in names if not re.search(rf"\b{name}\b", MANUAL)] == []


def test_the_architecture_names_every_folder():
    text = (ROOT / "docs" / "architecture.md").read_text()
    packages = [
        *ROOT.glob("harness_plugin/**/__init__.py"),
        *ROOT.glob("review_queue/**/__init__.py"),
    ]
    assert [x.parent for x in packages if f"{x.parent.name}/`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
