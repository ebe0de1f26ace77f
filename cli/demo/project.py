"""The demo's small project: its specs, and the code that the stand-ins will write."""

import os
import sys

from bridge.standins.script import WriteFile
from bridge.standins.stage import Stage

BRANCH = "night"
UNCOMMITTED = WriteFile("blog.py", "# Half a thought, which you have not committed.\n")

SPECS = {
    "1-slug": ("", "Slugs for titles", '"Hello World!" gives `hello-world`, with no dash at either end'),
    "2-words": ("", "Word counts", "`count_words` counts the words of an article"),
    "3-feed": ("", "A feed", "Readers can subscribe"),
    "4-card": ("---\nafter: [1-slug, 2-words]\n---\n", "A card for each article", "It has the slug and the minutes"),
}

SLUG = '''import re


def slugify(title):
    """
    >>> slugify("Hello World")
    'hello-world'
    """
    return re.sub(r"\\W+", "-", title.lower())
'''
SLUG_THAT_FAILS = SLUG.replace(".lower()", "")
SLUG_MENDED = SLUG.replace("lower())", 'lower()).strip("-")')
WORDS = '''def count_words(text):
    """
    >>> count_words("one two")
    2
    """
    return len(text.split())
'''
CARD = '''from slug import slugify
from words import count_words


def card(title, text):
    """
    >>> card("Hi!", "one two")
    '/hi, 1 min'
    """
    return f"/{slugify(title)}, {-(-count_words(text) // 200)} min"
'''


def changes(*lines: str) -> WriteFile:
    return WriteFile("CHANGES.md", "# Changes\n" + "".join(f"- {line}\n" for line in lines))


def create(stage: Stage) -> None:
    os.symlink(os.path.realpath(sys.executable), os.path.join(stage.directory("bin"), "python"))  # For the check.
    stage.directory("project/specs")
    for name, (order, title, criterion) in SPECS.items():
        spec = f"{order}# {title}\n\n## Acceptance criteria\n\n- {criterion}\n"
        WriteFile(f"specs/{name}.md", spec).write(stage.project)
    for file in (changes(), WriteFile("blog.py", "")):
        file.write(stage.project)
    stage.commit_all()
    UNCOMMITTED.write(stage.project)
