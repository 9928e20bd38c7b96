"""Reads the manual's pages: their code blocks, and the comments above a block that say how to test it.

docs/project/testing.md explains those comments for the people who write pages.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

from scratch import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]

DIRECTIVES = {"sample", "file", "append", "before", "exit", "not run"}
DIRECTIVE_LINE = re.compile(r"^<!-- ([a-z ]+): (.+) -->$", re.MULTILINE)
BLOCK = re.compile(
    r"(?P<comments>(?:^<!--.*-->\n)*)^(?P<fence>`{3,})(?P<language>\w*)\n(?P<text>(?:.*\n)*?)(?P=fence)$",
    re.MULTILINE,
)
PROMPT = "$ "
CONTINUATIONS = ("\\", "&&", "|")


@dataclass
class Command:
    """A shell command of a page. In a `console` block, the page also shows its output."""

    text: str
    output: str = ""


@dataclass
class Block:
    """A fenced code block. `start` and `end` are the offsets of its text in the page."""

    language: str
    text: str
    start: int
    end: int
    directives: dict[str, str] = field(default_factory=dict)

    def commands(self) -> list[Command]:
        if self.language not in ("sh", "console"):
            return []
        commands = []
        is_continued = False
        for line in self.text.splitlines():
            if is_continued:
                commands[-1].text += "\n" + line
            elif self.language == "sh" or line.startswith(PROMPT):
                commands.append(Command(line.removeprefix(PROMPT)))
            else:
                commands[-1].output += line + "\n"
                continue
            is_continued = line.endswith(CONTINUATIONS)
        return commands


def page_name(page: Path) -> str:
    return str(page.relative_to(REPOSITORY))


def blocks(page: Path) -> list[Block]:
    found = []
    for match in BLOCK.finditer(page.read_text()):
        block = Block(match["language"], match["text"], match.start("text"), match.end("text"))
        for name, value in DIRECTIVE_LINE.findall(match["comments"]):
            assert name in DIRECTIVES, f"{page_name(page)} has the unknown directive `{name}`"
            block.directives[name] = value
        found.append(block)
    return found


def prose(page: Path) -> str:
    """The page without its code blocks and their directives."""
    return BLOCK.sub("", page.read_text())


def rewrite_console_blocks(page: Path, updates: list[tuple[Block, list[Command]]]) -> None:
    """Replaces the text of these blocks, which are in the page's order, with these commands and their output."""
    text = page.read_text()
    for block, commands in reversed(updates):
        transcript = "".join(f"{PROMPT}{command.text}\n{command.output}" for command in commands)
        text = text[: block.start] + transcript + text[block.end :]
    page.write_text(text)
