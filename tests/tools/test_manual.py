"""The manual's links resolve, and the messages that it quotes exist."""

import re
import unittest
from pathlib import Path

from tests.support.launching import SOURCE

PAGES = [SOURCE / "README.md", SOURCE / "bench/README.md", *sorted(SOURCE.glob("docs/*.md"))]


def list_anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Manual(unittest.TestCase):
    def test_links_resolve(self) -> None:
        for page in PAGES:
            for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
                with self.subTest(page=page.name, target=name, anchor=anchor):
                    target = page.parent / name if name else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in list_anchors(target))

    def test_troubleshooting_quotes_existing_messages(self) -> None:
        paths = [path for layer in ("shm", "colls", "libmini_mpi", "tools")
                 for path in (SOURCE / layer).rglob("*") if path.suffix in (".c", ".h", ".py")]
        source = re.sub(r'"\s+"', "", "".join(path.read_text() for path in paths))
        page = (SOURCE / "docs/troubleshooting.md").read_text().partition("## The job is slow")[0]
        first_cells = re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE)
        messages = re.findall("`(.*?)`", "".join(first_cells))
        self.assertGreater(len(messages), 0)
        self.assertEqual([message for message in messages if message not in source], [])
