"""Runs each page's commands from top to bottom, and checks the output that the page shows.

With CI_RUN_UPDATE_MANUAL=1, output that differs is written into the page instead of failing the test.
"""

import os
from contextlib import ExitStack

import pytest
from manual_pages import PAGES, Block, Command, blocks, page_name, rewrite_console_blocks
from manual_samples import SAMPLES
from manual_shell import Shell, normalise

UPDATE_PAGES = os.environ.get("CI_RUN_UPDATE_MANUAL") == "1"
DEFAULT_SAMPLE = "tutorial"


def is_run(block: Block) -> bool:
    return bool(block.commands()) and "not run" not in block.directives


def run_block(shell: Shell, block: Block) -> list[Command]:
    """Returns the block's commands with their real output. Only the last one may fail, as `exit` declares."""
    if "before" in block.directives:
        shell.run(block.directives["before"])
    commands = block.commands()
    for command in commands:
        exit_code = 0
        if command is commands[-1]:
            exit_code = int(block.directives.get("exit", "0"))
        command.output = shell.run(command.text, exit_code)
    return commands


def comparable(commands: list[Command]) -> str:
    return "".join(f"$ {command.text}\n{normalise(command.output)}" for command in commands)


@pytest.fixture
def open_sample(project, tmp_path):
    with ExitStack() as cleanup:

        def open_sample(name: str) -> Shell:
            shell = Shell(tmp_path, project.env, cleanup)
            SAMPLES[name](shell)
            return shell

        yield open_sample


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_run, blocks(page)))], ids=page_name)
def test_the_commands_of_a_page_do_what_it_shows(page, open_sample):
    shell = open_sample(DEFAULT_SAMPLE)
    updates = []
    for block in blocks(page):
        if "sample" in block.directives:
            shell = open_sample(block.directives["sample"])
        shell.save(block)
        if not is_run(block):
            continue
        commands = run_block(shell, block)
        if block.language != "console":
            continue
        real = comparable(commands)
        shown = comparable(block.commands())
        if UPDATE_PAGES and real != shown:
            updates.append((block, commands))
        else:
            assert real == shown, "if the new output is right, run this test with CI_RUN_UPDATE_MANUAL=1"
    if updates:
        rewrite_console_blocks(page, updates)
