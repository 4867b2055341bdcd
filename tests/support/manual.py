"""This module finds the code blocks of the manual, so that tests can run what it says."""

import re
from pathlib import Path

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").glob("*.md"))]


def blocks(language, *pages):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in pages or PAGES for block in pattern.findall(page.read_text())]
