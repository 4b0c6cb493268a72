"""The examples in the documentation run, and the references are complete."""

import doctest
import inspect
import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

import glsw
from glsw import align_api, api
from glsw.cli.main import main
from glsw.search.scan import Stats

ROOT = Path(__file__).parents[1]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def in_a_folder_of_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "primers.fa").write_text(">primer\nGATTACAGGCTTAACGTC\n")
    (tmp_path / "genome.fa").write_text(">genome\nTTTTGACGTTAAGCCTGTAATCTTTT\n")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("module", [api, align_api])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert failed == 0 < attempted


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/recipes.md", "docs/mapping.md"]
)
def test_python_examples(page):
    names = {}
    for block in blocks(page, "(?:python|pycon)"):
        if block.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(block, names, page, page, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs
        else:
            exec(block, names)
    assert "glsw" in names or page == "README.md"


@pytest.mark.parametrize("page", ["docs/guide.md", "docs/from-blast.md", "docs/profiles.md"])
def test_commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("glsw ")]
    assert commands
    for command in commands:
        assert main(command[1:]) == 0, command


def test_the_readmes_commands():
    """Those that would take long here get a word that makes them small."""
    Path("reads.fq").write_text("@read\nGATTACAGGCTTAACGTC\n+\nIIIIIIIIIIIIIIIIII\n")
    Path("guides.csv").write_text("name,guide\ng1,GATTACAGGCTTAACGTC\n")
    smaller = {"test": ["n=2", "s=128"], "phylo": ["--generations", "200"]}
    lines = "".join(blocks("README.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("glsw ")]
    assert len(commands) >= 6
    for command in commands:
        assert main([*command, *smaller.get(command[0], [])]) == 0, command
    assert "\t16\tgenome\t5\t" in Path("reads.sam").read_text()


def test_the_command_reference_names_every_option_and_stats_field(capsys):
    main(["compare", "--help"])
    options = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    page = text_of("docs/commands.md")
    assert options - set(re.findall(r"--[a-z-]+", page)) == set()
    assert [field.name for field in fields(Stats) if f"`{field.name}`" not in page] == []


def test_the_python_reference_names_everything_public():
    names = {*glsw.__all__, *dir(glsw.Searcher), *dir(glsw.Hit), *glsw.Hit.__annotations__}
    words = set(re.findall(r"\w+", text_of("docs/python.md")))
    assert {name for name in names if not name.startswith("_")} - words == set()


def test_the_python_reference_gives_the_real_signatures():
    page = re.sub(r"\s+", "", text_of("docs/python.md")).replace('"', "'")
    for function in (glsw.compare, glsw.align, glsw.Searcher, glsw.Searcher.write):
        given = inspect.signature(function).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
        assert f"{function.__qualname__}{inspect.Signature(bare)}".replace(" ", "") in page


def test_links_lead_to_files_and_headings():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {name}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_files_that_the_docs_name_exist():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for name in re.findall(r"[` ]((?:glsw|tests|bench|docs)/[\w/.-]*[\w/])", text_of(page)):
            assert (ROOT / name).exists(), f"{page.name} names {name}"


def test_the_citation_is_of_this_version():
    assert f"\nversion: {glsw.__version__}\n" in text_of("CITATION.cff")
