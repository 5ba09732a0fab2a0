"""The messages between a supervisor and its caller."""

from cachesvc.sandbox.steps.channel import Inbox, framed


def test_a_report_is_not_lost_behind_the_message_at_which_the_caller_stops():
    inbox = Inbox()
    assert next(iter(inbox.add(framed("missed", "tool") + framed("report", 2)))) == (
        "missed",
        "tool",
    )
    assert list(inbox.add(b"")) == [("report", 2)]
