"""GitHub's REST API for the comments of pull request 7 of team/app, as its docs describe it."""

import itertools
import json
from urllib.parse import parse_qsl, urlsplit

TOKEN, BOT = "job-token", "github-actions[bot]"


class Comments:
    def __init__(self, refusal=None):
        self.comments, self.refusal = [], refusal
        self._ids = itertools.count(1)

    def add(self, login, body):
        self.comments.append(
            {"id": next(self._ids), "user": login and {"login": login}, "body": body}
        )
        return self.comments[-1]

    def __call__(self, request, body):
        status, answer = self._answer(request, json.loads(body)["body"] if body else None)
        return status, json.dumps(answer).encode() if answer is not None else b"", {}

    def _answer(self, request, text):
        method, url = request.command, urlsplit(request.path)
        route, query = url.path.removeprefix("/repos/team/app/issues/"), dict(parse_qsl(url.query))
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        if (method, route) == ("GET", "7/comments"):
            size, page = min(100, int(query.get("per_page", 30))), int(query.get("page", 1))
            return 200, self.comments[(page - 1) * size :][:size]
        if self.refusal:
            return self.refusal, {"message": "Resource not accessible by integration"}
        if text and len(text) > 65536:
            return 422, {"message": "Validation Failed"}
        if (method, route) == ("POST", "7/comments"):
            return 201, self.add(BOT, text)
        for each in self.comments:  # a token that may write can change anyone's comment
            if (method, route) == ("PATCH", f"comments/{each['id']}"):
                each["body"] = text
                return 200, each
            if (method, route) == ("DELETE", f"comments/{each['id']}"):
                self.comments.remove(each)
                return 204, None
        return 404, {"message": "Not Found"}
