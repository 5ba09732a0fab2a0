"""The form by which a browser signs in to a team server."""

from cachesvc.pages.document import assemble


def document(problem: str, top: str) -> str:
    """`top` is the way from this page's address to the server's `/`."""
    data = {"problem": problem, "top": top}
    return assemble("sign_in", ("main.js",), data, {"form-action": "'self'"})
