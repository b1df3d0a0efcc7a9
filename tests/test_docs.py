"""The manual's examples run, its links lead somewhere, and its references are complete."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import cytorule
from cytorule.cli.main import parser

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=name_of)
def test_examples_run(page, demo, tmp_path, monkeypatch, cli):
    """A page's blocks run in order, in a folder that holds the demo's files."""
    shutil.copytree(demo.folder, tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in EXAMPLE.findall(read(page)):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "cytorule", "a command that cannot be run here belongs in a text block"
            cli(*arguments)


def links(page):
    """Yield the file and the heading, which may be "", of each link within the project."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", read(page)):
        path, _, heading = target.partition("#")
        yield (page.parent / path).resolve() if path else page, heading


def anchors(page):
    """Return the page's headings as GitHub spells them in a link."""
    headings = re.findall(r"^#+ (.+)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = [
        (name_of(page), file.name, heading)
        for page in PAGES
        for file, heading in links(page)
        if not file.exists() or (heading and heading not in anchors(file))
    ]
    assert broken == []


def test_the_contents_page_lists_every_page():
    contents = DOCS / "README.md"
    listed = {file for file, _ in links(contents)}
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != contents} - listed == set()


def public_names(package):
    for name in getattr(package, "__all__", None) or dir(package):
        value = getattr(package, name)
        if inspect.ismodule(value):
            yield from public_names(value)
        else:
            yield f"{package.__name__}.{name}"


def test_the_python_reference_has_every_public_name_and_no_other():
    documented = re.findall(r"`(cytorule\.[\w.]+)", read(DOCS / "reference" / "python.md"))
    assert set(documented) == set(public_names(cytorule))


def commands(top):
    yield top
    for action in top._actions:
        if isinstance(action.choices, dict):
            for child in action.choices.values():
                yield from commands(child)


def test_the_command_reference_has_every_command():
    reference = read(DOCS / "reference" / "commands.md")
    names = [c.prog.removeprefix("cytorule ") for c in commands(parser()) if c.get_default("run")]
    assert names
    assert [name for name in names if f"| `{name}` |" not in reference] == []


@pytest.mark.parametrize("command", list(commands(parser())), ids=lambda command: command.prog)
def test_each_help_has_an_example_that_parses(command):
    example = command.format_help().split("example:")[1].replace("\\\n", " ").strip().splitlines()[0]
    assert example.startswith(command.prog)
    assert parser().parse_args(shlex.split(example)[1:]).run
