"""The job's logic on plain dictionaries, shared by the Python peers.

It covers only what the benchmark's votes need: no deadlines, tasks, claims, audits or rejects.
"""

from bisect import bisect_right
from hashlib import sha256
from math import exp, log
from pathlib import Path
from typing import Any

from msgspec import json

Json = dict[str, Any]

_DOUBTS = {
    "unknown": "a vote has no recognised calibration",
    "stale": "a vote's calibration is out of date",
    "low_confidence": "the confidence is below the threshold",
    "tie": "the leading answers are tied",
}


class Judge:
    def __init__(self, weights_file: str) -> None:
        self.weights = json.decode(Path(weights_file).read_bytes())
        self.panel = self.weights["policy"]["panel"]
        self.options = self.weights["policy"]["options"]
        self.rivals = log(len(self.options) - 1)
        self.fit = self.weights["fits"][0]
        self.curves = {each["hash"]: each for each in self.weights["calibrations"]}
        self.band_starts = [band["score"] for band in self.fit["bands"]]

    def add(self, held: Json, vote: Json) -> bool:
        """Keep only what the outcome needs of a vote, and say whether the panel has answered."""
        registered = self.curves.get(vote.get("calibration_curve_hash"))
        is_known = (
            registered is not None
            and registered["model"] == vote["model"]
            and registered["epoch"] == vote["calibration_epoch"]
            and registered["profile"] == vote["model_error_profile_signature"]
        )
        if vote["agent"] in self.panel and vote["agent"] not in held:
            cited = vote["calibration_curve_hash"] if is_known else None
            held[vote["agent"]] = [vote["model"], vote["answer"], vote["confidence"], cited]
        return len(held) == len(self.panel)

    def outcome(self, last_vote: Json, held: Json, now: float) -> Json:
        votes, scores, rest = self._score(held, now)
        answer = max(scores, key=scores.__getitem__)
        best = scores.pop(answer)
        others = sum(exp(score - best) for score in scores.values())
        value = min(round(1e6 / (1 + others + exp(rest - best))) / 1e6, 0.999999)
        band = self.fit["bands"][bisect_right(self.band_starts, value) - 1]
        interval = {
            "value": value,
            "low": min(band["low"], value),
            "high": max(band["high"], value),
        }
        reasons = sorted({vote["status"] for vote in votes} - {"calibrated"}, reverse=True)
        threshold = self.fit["threshold"]
        if scores and best - max(scores.values()) < 0.05:
            reasons.append("tie")
        if rest - self.rivals > best or value < threshold:
            reasons.append("low_confidence")
        task, domain = last_vote["task"], last_vote["domain"]
        versions = (self.weights["policy_version"], self.weights["version"])
        covered = (task, domain, answer, reasons, interval, votes, (), threshold, *versions)
        return {
            "type": "review" if reasons else "decision",
            "v": 1,
            "task": task,
            "domain": domain,
            "question": "",
            "options": self.options,
            "kind": "choice",
            "priority": 0,
            "confidence": interval,
            "reasons": reasons,
            "statement": _statement(answer, interval["low"], reasons, votes),
            "votes": votes,
            "missing": [],
            "claims": [],
            "audit": {"chosen": False, "probability": 0.0},
            "threshold": threshold,
            "policy_version": versions[0],
            "weights_version": versions[1],
            "asked_at": last_vote["asked_at"],
            "closed_at": now,
            "digest": sha256(json.encode(covered)).hexdigest(),
            "best_guess" if reasons else "answer": answer,
        }

    def _score(self, held: Json, now: float) -> tuple[list[Json], dict[str, float], float]:
        """The weighed votes, each given answer's score, and the score of all other answers."""
        votes = []
        scores: dict[str, float] = {}
        voices: dict[str, float] = {}
        for agent in sorted(held):
            model, answer, confidence, cited = held[agent]
            status, weight, interval = "unknown", 0.0, None
            if cited is not None:
                registered = self.curves[cited]
                age = (now - registered["epoch"]) / self.weights["policy"]["stale_after_s"]
                status, share = ("stale", 0.5**age) if age >= 1 else ("calibrated", 1.0)
                curve, terms = registered["curve"], self.fit["models"][model]
                interval = curve["bins"][bisect_right(curve["edges"], confidence)]
                odds = log(interval["value"] / (1 - interval["value"])) + self.rivals
                weight = share * (
                    terms["slope"] * odds + terms["offset"] + terms["answers"][answer]
                )
                scores[answer] = scores.get(answer, 0.0) + weight
                voices[answer] = voices.get(answer, 0.0) + share
            votes.append(
                {
                    "agent": agent,
                    "model": model,
                    "answer": answer,
                    "status": status,
                    "weight": round(weight * 1e4) / 1e4,
                    "confidence": confidence,
                    "confidence_interval": interval,
                    "calibration_curve_hash": cited,
                }
            )
        unclaimed = len(self.options)
        for answer in scores:
            for given, count in voices.items():
                scores[answer] += count * self.fit["confusion"][given][answer]
            prior = self.weights["space"]["priors"][answer]
            scores[answer] += log(prior)
            unclaimed -= prior
        return votes, scores, self.fit["rest_score"] + log(max(unclaimed, 1e-4))


def _statement(answer: str, low: float, reasons: list[str], votes: list[Json]) -> Json:
    if reasons:
        doubt = ", and ".join(_DOUBTS[reason] for reason in reasons)
        if low < 0.2:
            return {"level": "unknown", "text": f"The answer is not known: {doubt}."}
        text = f"The answer may be “{answer}”, but {doubt}. Please confirm it."
        return {"level": "provisional", "text": text}
    if low >= 0.8:
        return {"level": "direct", "text": f"The answer is “{answer}”."}
    doubt = f"similar cases may be right as little as {low:.0%} of the time"
    if dissent := sum(vote["answer"] != answer for vote in votes):
        doubt = f"{dissent} of {len(votes)} votes went elsewhere and {doubt}"
    return {"level": "qualified", "text": f"The answer is probably “{answer}”, but {doubt}."}
