"""Small changes to the text of a Folder's files, from which Subjects make their mutations."""

import re

# The mounted folder's path may hold digits too.
_NUMBER = re.compile(r"(?<![/-])\b[1-9]\d\d+\b")


def renumber(folder, names, random, *, quietly=False):
    """Changes the last number of one file. Quietly is at equal length, with the mtime put back."""
    present = [name for name in names if name in folder.files]
    if names := [name for name in present if _NUMBER.search(folder.text(name))]:
        name = random.choice(names)
        text = folder.text(name)
        *_, old = _NUMBER.finditer(text)
        digits = len(old[0]) if quietly else random.choice([3, 4])
        new = random.randrange(10 ** (digits - 1), 10**digits)
        text = f"{text[: old.start()]}{new}{text[old.end() :]}"
        folder.write(name, text, keep_time=quietly, by_rename=random.random() < 0.3)


def toggle(folder, names, part, random):
    if names := [name for name in names if name in folder.files]:
        name = random.choice(names)
        text = folder.text(name)
        folder.write(name, text.replace(part, "") if part in text else text + part)


def add_or_remove(folder, name, text):
    if name in folder.files:
        folder.remove(name)
    else:
        folder.write(name, text)
