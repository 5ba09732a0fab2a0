"""Print each measurement beside its peer, as a row of a Markdown table."""

HEADING = "| Measured | cachesvc | Beside | Ratio | Target |\n|---|---|---|---|---|"


def seconds(value: float) -> str:
    return f"{value * 1000:.{1 if value < 0.1 else 0}f} ms" if value < 1 else f"{value:.2f} s"


def ratio(
    what: str, ours: float, peer: str, theirs: float, target: float | None = None, stated: str = ""
) -> None:
    times = ours / theirs
    verdict = _verdict(stated or f"{target:g}x", times <= target) if target else ""
    figure = f"{times:.{3 if times < 0.1 else 2}f}x"
    row(what, seconds(ours), f"{peer}: {seconds(theirs)}", figure, verdict)


def excess(what: str, ours: float, native: float, allowed: float) -> None:
    """For a target of the native time plus some seconds."""
    stated = f"native + {seconds(allowed)}" if allowed else "faster than native"
    ratio(what, ours, "native", native, 1 + allowed / native, stated)


def within(what: str, value: float, target: float) -> None:
    row(what, seconds(value), "", "", _verdict(seconds(target), value <= target))


def memory(what: str, size: int, target_mb: int | None = None) -> None:
    verdict = _verdict(f"{target_mb} MB", size <= target_mb * 1e6) if target_mb else ""
    row(what, f"{size / 1e6:.0f} MB", "", "", verdict)


def share(what: str, value: float, target: float) -> None:
    row(what, f"{value:.1%}", "", "", _verdict(f"{target:.0%}", value >= target))


def figure(
    what: str, value: str, target: str = "", is_met: bool = True, beside: str = "", ratio: str = ""
) -> None:
    row(what, value, beside, ratio, _verdict(target, is_met))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _verdict(target: str, is_met: bool) -> str:
    return target if is_met else f"{target}, **missed**"
