"""Checks the parts of the manual that are not run: links, settings, quoted messages and exempt commands."""

import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from manual_pages import DIRECTIVE_LINE, DOCS, PAGES, blocks, page_name, prose
from manual_shell import Shell
from scratch import BINARY, REPOSITORY

# The arguments after `ci-run`, up to the next shell operator.
CI_RUN_ARGUMENTS = re.compile(r"(?:^|[(&;|] ?|/)ci-run( [^|<>&;)]*)")
LOCAL_LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
LANGUAGES = {"sh", "console", "text", "yaml", "json", "python", "markdown", "mermaid", "rust"}


@pytest.fixture
def shell(project, tmp_path):
    with ExitStack() as cleanup:
        yield Shell(tmp_path, project.env, cleanup)


def exempt_commands(page: Path) -> list[str]:
    commands = []
    for block in blocks(page):
        if "not run" in block.directives:
            commands += [command.text for command in block.commands()]
    return commands


def anchors(page: Path) -> list[str]:
    """The anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_commands_that_are_not_run_are_valid(shell):
    commands = set()
    for page in PAGES:
        for command in exempt_commands(page):
            subprocess.run(["bash", "-n", "-c", command], check=True)
            commands.add(command.replace("\\\n", " "))
        commands.update(re.findall(r"`(ci-run [^`\n]*)`", prose(page)))
    assert len(commands) > 30

    for command in sorted(commands):
        for arguments in CI_RUN_ARGUMENTS.findall(command):
            own_arguments = shlex.split(arguments.partition(" -- ")[0], comments=True)
            # Arguments are parsed from the left, so a wrong one is refused before --help is reached.
            assert "Usage: " in shell.run(shlex.join(["ci-run", *own_arguments, "--help"]))


def test_no_block_escapes_the_tests_by_its_form():
    for page in PAGES:
        # The architecture page holds diagrams, and no commands.
        if page == DOCS / "architecture.md":
            continue
        for block in blocks(page):
            assert block.language in LANGUAGES, f"{page_name(page)}: mark commands as `sh` or `console`"
        assert not DIRECTIVE_LINE.findall(prose(page)), f"{page_name(page)}: a directive is not right above a block"
        assert "```" not in prose(page), f"{page_name(page)}: a block is indented, or is not closed"


def test_project_files_and_lists_are_valid(shell):
    lists = []
    settings = []
    for page in PAGES:
        for block in blocks(page):
            if block.language != "yaml":
                continue
            document = yaml.safe_load(block.text)
            if block.text.startswith("version: 0.0.1"):
                lists.append(block.text)
            # These two keys mark pre-commit's configuration and a file of serving benchmarks.
            elif isinstance(document, dict) and not document.keys() & {"repos", "server_configs"}:
                settings.append(document)
    assert len(lists) > 1
    assert len(settings) > 10

    for text in lists:
        shell.write("test-db/list.yml", text)
        assert shell.run("ci-run list -d test-db")
    shell.write("test/registered/test_a.py", "register_cuda_ci(est_time=1, suite='small')")
    for document in settings:
        shell.write("ci-run.yml", yaml.safe_dump({"suites": {"python": {}}, **document}))
        shell.run("ci-run list")


def test_messages_quoted_for_troubleshooting_are_in_the_binary():
    """A `text` block quotes a message that is too costly to provoke. `<...>` stands for a part that varies."""
    binary = Path(BINARY).read_bytes()
    fragments = []
    for block in blocks(DOCS / "tasks/troubleshooting.md"):
        if block.language == "text":
            fragments += re.split(r"<[^>]*>|\n", block.text)
    assert len(fragments) > 10
    assert [fragment for fragment in fragments if fragment.strip().encode() not in binary] == []


def test_every_link_leads_somewhere():
    broken = []
    for page in [*PAGES, REPOSITORY / "CHANGELOG.md", REPOSITORY / "CONTRIBUTING.md"]:
        for file, anchor in LOCAL_LINK.findall(prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page_name(page)}: {file}#{anchor}")
    assert broken == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    linked = {DOCS / file for file, _ in LOCAL_LINK.findall(prose(index))}
    assert set(DOCS.rglob("*.md")) - linked == {index}
