"""A container that cannot start is refused with its cure, and doctor says the same."""

import threading

import pytest

from cachesvc.model.errors import CachesvcError
from cachesvc.sandbox import bubblewrap, health, runner
from cachesvc.sandbox.tracing import seccomp
from cachesvc.sandbox.tracing.preload import offers


def break_bwrap(sandbox, message):
    fake = sandbox.write("bin/bwrap", f"#!/bin/sh\necho 'bwrap: {message}' >&2; exit 1\n", 0o755)
    sandbox.caller_env["PATH"] = str(fake.parent)


@pytest.mark.parametrize(
    ("message", "cure"),
    [
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "bwrap-userns-restrict"),
        ("No permissions to create new namespace", "user.max_user_namespaces"),
        ("Unknown option --perms", "0.6.1"),
    ],
)
def test_a_container_that_cannot_start_is_refused_with_its_cure(sandbox, message, cure):
    break_bwrap(sandbox, message)
    problem = sandbox.run("touch ran")
    assert (problem.code, problem.fixable) == ("sandbox_unavailable", False)
    assert message in problem.message
    assert cure in problem.hint
    assert not (sandbox.workspace / "ran").exists()


@pytest.mark.parametrize("sandbox", ["own"], indirect=True)
def test_a_missing_bwrap_names_its_package(sandbox, monkeypatch):
    monkeypatch.setenv("PATH", str(sandbox.top))
    monkeypatch.setattr(bubblewrap, "SYSTEM_PATH", ())
    with pytest.raises(CachesvcError) as caught:
        runner.run(sandbox.job("true"), threading.Event(), print)
    assert "apt install bubblewrap" in caught.value.problem.hint


def test_the_systems_bwrap_is_used_and_never_one_from_a_relative_path(sandbox):
    break_bwrap(sandbox, "from the checkout")
    sandbox.caller_env["PATH"] = "bin"
    assert sandbox.run("true")[:3] == ("exited", 0, 1)


def test_doctor_starts_a_container_and_covers_each_limit(sandbox):
    container, tracing, *limits = sandbox.finish(sandbox.start(sandbox.limits))
    assert container.status == "ok"
    assert (tracing.name, tracing.status) == ("tracing", "ok")
    assert [check.name.split()[0] for check in limits] == [
        "time",
        "memory",
        "cpu",
        "process",
        "log",
    ]
    assert all(
        check.status == "ok" or (check.status == "warning" and check.cure) for check in limits
    )


@pytest.mark.parametrize("sandbox", ["own"], indirect=True)
def test_doctor_says_why_tracing_is_slower(sandbox, monkeypatch):
    monkeypatch.setattr(offers, "library_path", lambda _: sandbox.top / "absent.so")
    tracing = health.checks(sandbox.limits)[1]
    assert (tracing.status, "slower" in tracing.detail) == ("warning", True)
    assert "preload.build" in tracing.cure
    monkeypatch.setattr(seccomp, "can_inject", lambda: False)
    assert "older than 5.9" in health.checks(sandbox.limits)[1].detail


def test_doctor_gives_the_cure_for_a_broken_container(sandbox):
    break_bwrap(sandbox, "setting up uid map: Permission denied")
    [check] = sandbox.finish(sandbox.start(sandbox.limits))
    assert check.status == "fault"
    assert "AppArmor" in check.cure
