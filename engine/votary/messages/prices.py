"""How a price is shown. It has no currency, and may be a tiny fraction of one."""

from decimal import Decimal


def amount(value: float) -> str:
    return f"{value:,.2f}" if value >= 1 else f"{Decimal(f'{value:.3g}'):f}"
