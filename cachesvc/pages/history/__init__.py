"""The sizes over a range of commits as one offline page, with a plot."""

from cachesvc.model.size_history import History
from cachesvc.pages.document import assemble, shown


def document(history: History, title: str) -> str:
    data = shown({"title": title, **history._asdict()})
    return assemble("history", ("main.js",), data, has_charts=True)
