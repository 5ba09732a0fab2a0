"""Keep one comment on a pull request equal to a summary: comment.py NAME FILE.

It uses only the standard library, so that it can report even that cachesvc did not install.
The calls are those of "REST API endpoints for issue comments" in GitHub's docs.
"""

import http.client
import json
import os
import sys
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from itertools import count
from typing import Any

AUTHOR = "github-actions[bot]"  # of whatever a job's own token writes; no user can have this name
MOST_BYTES = 65_536  # GitHub's limit is this many characters
PAGE = 100  # the most that GitHub lists at once
SECONDS = 30  # for each request; a choice


def main(name: str, path: str) -> None:
    with open(os.environ["GITHUB_EVENT_PATH"], encoding="utf-8") as file:
        pull = json.load(file)["pull_request"]
    mark = f"<!-- cachesvc: {urllib.parse.quote(name, safe='').replace('-', '%2D')} -->"
    try:
        publish(pull["number"], mark, body_of(mark, path, pull["head"]["sha"]))
    except urllib.error.HTTPError as error:
        is_refused = error.code == 403 and b"not accessible" in error.read()
        is_fork = (pull["head"]["repo"] or {}).get("full_name") != os.environ["GITHUB_REPOSITORY"]
        if is_refused and is_fork:
            give_up("notice", "a pull request from a fork gets a read-only token")
        elif is_refused:
            give_up("warning", "the job's token is read-only. Give it `pull-requests: write`")
        else:
            give_up("warning", f"GitHub answered {error.code}")
    except (OSError, ValueError, http.client.HTTPException):
        give_up("warning", "GitHub could not be reached")


def give_up(level: str, why: str) -> None:
    print(f"::{level}::No size comment was written: {why}. The sizes are in the job's summary.")


def body_of(mark: str, path: str, commit: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            summary = file.read()
    except FileNotFoundError:
        summary = ""
    run = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format(
        **os.environ
    )
    opening, closing = f"{mark}\n", f"\nFor {commit}, from [this run]({run}).\n"
    text = summary or "There are no sizes, since cachesvc stopped before it had built anything.\n"
    if len((opening + text + closing).encode()) > MOST_BYTES:
        closing = f"\nThe rest is too long for a comment, and is in the run's summary.\n{closing}"
        text = shortened(text, MOST_BYTES - len((opening + closing).encode()))
    return opening + text + closing


def shortened(text: str, room: int) -> str:
    """Whole lines, since users' text would become markup in a code span that was cut open.

    It does not end in a folded section, which would hide what follows.
    """
    lines, kept, depth = text.split("\n"), 0, 0
    for number, line in enumerate(lines, 1):
        room -= len(line.encode()) + 1
        if room < 0:
            break
        depth += line.startswith("<details>") - line.startswith("</details>")
        kept = kept if depth else number
    return "".join(f"{line}\n" for line in lines[:kept])


def publish(number: int, mark: str, body: str) -> None:
    own = [
        each
        for each in comments(number)
        if (each["user"] or {}).get("login") == AUTHOR and (each.get("body") or "").startswith(mark)
    ]
    for twin in own[1:]:  # two runs at once may each have written one
        call_unless_gone("DELETE", f"issues/comments/{twin['id']}")
    if not (own and call_unless_gone("PATCH", f"issues/comments/{own[0]['id']}", body)):
        call("POST", f"issues/{number}/comments", body)


def comments(number: int) -> Iterator[Any]:
    for page in count(1):
        found = call("GET", f"issues/{number}/comments?per_page={PAGE}&page={page}")
        yield from found
        if len(found) < PAGE:
            return


def call_unless_gone(method: str, route: str, body: str | None = None) -> bool:
    try:
        call(method, route, body)
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return False
        raise
    return True


def call(method: str, route: str, body: str | None = None) -> Any:
    request = urllib.request.Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{route}",
        None if body is None else json.dumps({"body": body}).encode(),
        {
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "User-Agent": "cachesvc",
        },
        method=method,
    )
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
    with urllib.request.urlopen(request, timeout=SECONDS) as response:
        return json.loads(response.read() or "null")


if __name__ == "__main__":
    main(*sys.argv[1:])
