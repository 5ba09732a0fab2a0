"""The one exception that users are meant to see, and the record of a health check."""

from typing import Literal, NamedTuple

CheckStatus = Literal["ok", "warning", "fault"]


class Problem(NamedTuple):
    """An error as plain data. `fixable` is false when only a person can cure it."""

    code: str
    message: str
    field: str | None = None
    hint: str | None = None
    fixable: bool = True


class CachesvcError(Exception):
    """Something that the caller asked for cannot be done. Any other exception is a bug."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        field: str | None = None,
        hint: str | None = None,
        fixable: bool = True,
    ) -> None:
        super().__init__(message)
        self.problem = Problem(code, message, field, hint, fixable)

    @staticmethod
    def of(problem: Problem) -> "CachesvcError":
        code, message, field, hint, fixable = problem
        return CachesvcError(code, message, field=field, hint=hint, fixable=fixable)


class Check(NamedTuple):
    """One line of `cachesvc doctor`."""

    name: str
    status: CheckStatus
    detail: str
    cure: str | None = None
