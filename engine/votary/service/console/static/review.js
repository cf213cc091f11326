// The review page: digits pick, Enter submits, and the lease is renewed while the page is open.
"use strict";

const NEXT_DIGIT_WITHIN_MS = 1000;

const verdict = document.getElementById("verdict");
const text = document.getElementById("text");
const other = document.getElementById("other");
const find = document.getElementById("find");
const options = [...verdict.querySelectorAll("[data-digits]")];
let typed = { digits: "", at: 0 };

function pick(digit, at) {
  const longer = at - typed.at < NEXT_DIGIT_WITHIN_MS ? typed.digits + digit : digit;
  for (const digits of [longer, digit]) {
    const option = options.find((each) => each.dataset.digits === digits);
    if (option) {
      typed = { digits, at };
      return choose(option);
    }
  }
  typed = { digits: digit, at };
}

function choose(option) {
  option.parentElement.hidden = false;
  option.focus();
  option.click();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  if (!isShortcut(event)) return;
  if (/^[0-9]$/.test(event.key) && !event.repeat) {
    if (options.length) pick(event.key, event.timeStamp);
    else text.focus();
  } else if (event.key === "Enter" && !event.target.closest("a, button, summary, details")) {
    event.preventDefault();
    verdict.requestSubmit();
  }
});

text.addEventListener("input", () => (other.checked = text.value.trim() !== ""));
text.addEventListener("focus", () => (other.checked ||= text.value.trim() !== ""));
verdict.addEventListener("input", () => showProblem(document.getElementById("problem"), ""));

verdict.addEventListener("submit", (event) => {
  const chosen = verdict.querySelector("[name=choice]:checked");
  if (!chosen || (chosen === other && !text.value.trim())) {
    event.preventDefault();
    showProblem(document.getElementById("problem"), "Choose or type an answer first.");
  }
});

find?.addEventListener("input", () => {
  const wanted = find.value.trim().toLowerCase();
  for (const option of options) {
    const label = option.parentElement;
    label.hidden = !label.lastElementChild.textContent.toLowerCase().includes(wanted);
    if (label.hidden) option.checked = false;
  }
});

find?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  event.stopPropagation();
  const first = options.find((option) => !option.parentElement.hidden);
  if (first) choose(first);
});

async function renewLease() {
  const fields = { csrf: verdict.elements.csrf.value };
  const { ok, page, problem } = await fetchPage(verdict.dataset.renews, fields);
  if (page) showProblem(document.getElementById("lease"), ok ? "" : problem || "");
}

if (verdict.dataset.renews) {
  setInterval(renewLease, 1000 * verdict.dataset.renewEveryS);
  document.addEventListener("visibilitychange", () => document.hidden || renewLease());
}
