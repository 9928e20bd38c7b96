"""The manual's commands, settings and links, held against the binary and the tree."""

import re
import shlex

import yaml
from scratch import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    """The words after `ci-run`, up to where the shell or the runner takes over."""
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    for line in lines + re.findall(r"`(ci-run [^`\n]*)`", page.read_text()):
        for command in re.findall(r"(?:^|[(&;] ?)ci-run( [^|<>&;)]*)", line):
            yield shlex.split(re.sub(r"[][]", "", command.split(" -- ")[0]), comments=True)


def test_every_command_is_understood(project):
    found = {tuple(words) for page in PAGES for words in commands(page)}
    assert len(found) > 60
    for words in found:
        # Words are read from the left, so a wrong one is refused before --help is reached.
        assert "Usage: " in project.call(*(word for word in words if word != "..."), "--help").stdout


def test_every_project_file_and_list_is_read(project):
    found = [(block, yaml.safe_load(block)) for page in PAGES for block in blocks(page, "yaml")]
    lists = [block for block, value in found if block.startswith("version: 0.0.1")]
    settings = [value for block, value in found if block not in lists and isinstance(value, dict)]
    settings = [value for value in settings if not {"repos", "server_configs"} & set(value)]
    assert lists and len(settings) > 8
    for block in lists:
        assert project.call("list", "-d", project.write("test-db/list.yml", block)).stdout
    project.write("test/registered/test_a.py", "register_cuda_ci(est_time=1, suite='small')")
    for value in settings:
        project.write("ci-run.yml", yaml.safe_dump({"suites": {"py": {}}, **value}))
        project.call("list")


def test_the_pytest_guide_works_line_by_line(project):
    guide = REPOSITORY / "docs/guides/pytest.md"
    (project.root / "ci-run.yml").unlink()
    project.write("pytest.ini", "[pytest]\n")
    project.write("tests/test_a.py", "def test_partition(): pass\ndef test_other(): pass\n")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", guide.read_text(), re.M | re.S):
        if language == "yaml":
            project.write("ci-run.yml", block)
            continue
        for line in block.splitlines():
            # No test here is red, which --failed refuses.
            said = project.call(*shlex.split(line, comments=True)[1:], code=2 if "--failed" in line else 0)
    assert "2 passed" in said.stdout and (project.root / "ci/durations.json").exists()


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], page


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert [page for page in others if f"({page.relative_to(REPOSITORY)})" not in readme.read_text()] == []


def test_imports_point_up_the_architecture_table():
    source = REPOSITORY / "orchestrator/src"
    table = (REPOSITORY / "docs/architecture.md").read_text().split("## `orchestrator/src`")[1]
    order = re.findall(r"^\| `(\w+)(?:/|\.rs)` ", table, re.M)
    assert set(order) == {path.stem for path in source.iterdir()} - {"lib", "main"}
    for place, name in enumerate(order):
        for file in [*source.glob(f"{name}.rs"), *source.glob(f"{name}/**/*.rs")]:
            assert set(re.findall(r"crate::(\w+)", file.read_text())) <= set(order[: place + 1]), file
