"""The names that people give to columns, the likeliest first."""

import re
from collections.abc import Sequence

# These are also answers that a model may give.
EVERYDAY_WORDS = ("example", "sample", "instance", "case", "ticket", "image", "question")
TASK = (
    *("task", "task_id", "item", "item_id", "question_id", "qid", "example_id", "sample_id"),
    *("instance_id", "case_id", "ticket_id", "doc_id", "document_id", "image_id", "id", "uid"),
    *EVERYDAY_WORDS,
)
AGENT = (
    *("agent", "agent_id", "agent_name", "worker", "worker_id", "annotator", "annotator_id"),
    *("rater", "rater_id", "labeler", "labeller", "performer", "judge", "voter"),
)
MODEL = ("model", "model_name", "model_id", "llm", "classifier")
PREDICTION = ("prediction", "predicted", "predicted_label", "pred", "y_pred", "model_answer")
ANSWER = ("answer", *PREDICTION, "vote", "choice", "response", "output", "label", "class")
CONFIDENCE = ("confidence", "conf", "confidence_score", "probability", "prob", "certainty", "score")
_RIGHT = ("true", "correct", "gold", "ground_truth", "gt", "expected", "reference", "target")
TRUTH = (
    *("truth", "ground_truth"),
    *(f"{sort}_{noun}" for sort in _RIGHT for noun in ("answer", "label", "class", "output")),
    *("gold", "golden", "gt", "y_true", "answer_key", "expected", "actual", "target", "reference"),
)
QUESTION = ("question", "prompt", "text", "input")
OPTIONS = ("options", "choices")

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_PERCENT = re.compile(r"[\W_]*(?:%|(?<![a-z])(?:pct|percent|percentage))\W*$", re.IGNORECASE)


def key_of(name: str) -> str:
    """`Task ID`, `taskId` and `task-id` are all `task_id`. A unit of percent is left out."""
    return _WORD_BREAK.sub("_", without_percent(name)).strip("_").casefold()


def without_percent(name: str) -> str:
    return _PERCENT.sub("", name)


def in_percent(name: str) -> bool:
    return _PERCENT.search(name) is not None


def matching(columns: Sequence[str], names: Sequence[str]) -> list[int]:
    """The positions of the columns that go by one of `names`, the likeliest first."""
    keys = [key_of(column) for column in columns]
    return [position for name in names for position, key in enumerate(keys) if key == name]
