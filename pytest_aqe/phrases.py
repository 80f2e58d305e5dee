"""Numbers, times and lists in the words that all our output uses."""

from collections.abc import Sequence


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes = round(seconds) // 60
    return (
        f"{minutes}m {round(seconds) % 60}s"
        if minutes < 60
        else f"{minutes // 60}h {minutes % 60}m"
    )


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def line_ranges(runs: Sequence[Sequence[int]], most: int = 20) -> str:
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:most]]
    return ", ".join(shown + ["..."] * (len(runs) > most))


def some(names: Sequence[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def printable(text: str) -> str:
    """A test id or a path must not steer the terminal, or start a line of its own."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text.replace("##[", "## [")  # GitHub's runner obeys this anywhere in a line


def percent(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{part * 1000 // whole / 10:.1f}%" if whole else "100.0%"
