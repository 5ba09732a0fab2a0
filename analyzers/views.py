"""Break a file down by symbol, template, compile unit or package."""

from analyzers import elf_symbols, formats, names
from analyzers.binary import Binary
from analyzers.ledger import Ledger, Tile
from analyzers.report import Row


def view(path: str, by: str) -> tuple[Row, ...]:
    """Return rows that add up to both sizes of the file's Report, largest first."""
    tiles: list[Tile] = []
    report = formats.analyze(path, lambda *tile: tiles.append(tile))
    ledger = Ledger()
    with open(path, "rb") as file:
        binary = Binary(file)
        with binary.noting_damage():
            if report.format == "elf" and by != "units":
                ledger = elf_symbols.read(binary)
                ledger.charge_bodies()
    return ledger.rows(_labels(ledger, by), report.rows, tiles)


def _labels(ledger: Ledger, by: str) -> list[str]:
    if by == "symbols":
        return names.symbols(ledger.names)
    if by == "units":
        return ledger.names
    return {"templates": names.templates, "packages": names.packages}[by](
        ledger.names, ledger.has_go
    )
