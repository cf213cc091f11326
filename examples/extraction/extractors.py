"""Three ways to read an invoice, each with faults of its own. Put your models in their place."""

import re
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from votary import Task
from votary_agents import agent

AMOUNT = r"\b\d[\d.,]*[.,]\d\d\b"
DATE = r"\b(?:\d\d/\d\d/\d{4}|\d{4}-\d\d-\d\d|\d\d [A-Z][a-z]+ \d{4})\b"


class Invoice(BaseModel):
    total: Decimal
    issued: date
    number: str | None
    tags: set[Literal["urgent", "reminder"]]


@agent("labels")
def by_label(task: Task):
    """What follows a label that it knows, as it is printed. Votary reads the amounts and dates."""
    labels = {"total": "Total|Amount due", "issued": "Date|Issued", "number": r"Invoice no|No\."}
    record = {"number": None, "tags": re.findall("URGENT|REMINDER", task.question)}
    for field, label in labels.items():
        if found := re.search(rf"(?m)^(?:{label}): (.*)", task.question):
            record[field] = found[1]
    return record, {"number": 0.95 if record["number"] else 0.5}


@agent("shapes")
def by_shape(task: Task):
    """The largest amount, the earliest date and the last number that has six digits."""
    text = task.question
    numbers = re.findall(r"\b\d{6}\b", text)
    words = {"urgent": "urgent|at once", "reminder": "reminder"}
    invoice = Invoice(
        total=max(Decimal(re.sub(r"\D", "", each)) / 100 for each in re.findall(AMOUNT, text)),
        issued=min(map(_as_date, re.findall(DATE, text)), default=date.min),
        number=numbers[-1] if numbers else None,
        tags={tag for tag, pattern in words.items() if re.search(pattern, text, re.IGNORECASE)},
    )
    return invoice, {
        "total": 0.4 if "Discount" in text else 0.95,
        "number": 0.5 if len(numbers) > 1 else 0.9,
    }


@agent("places")
def by_place(task: Task):
    """The last amount, the first date, and whatever is on the third line and the last."""
    lines = task.question.splitlines()
    number = re.search(r": (\d+)$", lines[2])
    is_tagged = {"urgent": not lines[-1].startswith("Due"), "reminder": lines[1] != "INVOICE"}
    return {
        "total": re.findall(AMOUNT, task.question)[-1],
        "issued": next(iter(re.findall(DATE, task.question)), None),
        "number": number and number[1],
        "tags": [tag for tag, is_so in is_tagged.items() if is_so],
    }


def _as_date(text: str) -> date:
    form = "%d/%m/%Y" if "/" in text else "%Y-%m-%d" if "-" in text else "%d %B %Y"
    return datetime.strptime(text, form).date()
