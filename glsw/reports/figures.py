"""Numbers, rounded as BLAST+ prints them."""

MISSING = "NA"


def evalue_text(evalue: float | None, decimals: int = 2) -> str:
    """BLAST gives a small E-value two `decimals` in tabular output, and none elsewhere."""
    if evalue is None:
        return MISSING
    if evalue < 1e-180:
        return "0.0"
    if evalue < 0.0009:
        return f"{evalue:.{decimals}e}"
    if evalue < 0.1:
        return f"{evalue:.3f}"
    if evalue < 1:
        return f"{evalue:.2f}"
    return f"{evalue:.1f}" if evalue < 10 else f"{evalue:.0f}"


def bits_text(bits: float | None) -> str:
    if bits is None:
        return MISSING
    if bits > 99_999:
        return f"{bits:.3e}"
    return str(int(bits)) if bits > 99.9 else f"{bits:.1f}"


def whole_percent(part: int, whole: int) -> int:
    """Rounded half up, but 100 only for the whole."""
    return 100 if 0 < part == whole else min(99, int(100 * part / max(whole, 1) + 0.5))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
