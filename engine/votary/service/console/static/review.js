// The review page: keys pick, Enter submits, and the lease is renewed while the reviewer is there.
"use strict";

const NEXT_DIGIT_WITHIN_MS = 1000;

const [verdict, skip, text, other, find, problem, lease] = [
  "verdict", "skip", "text", "other", "find", "problem", "lease",
].map((id) => document.getElementById(id));
const options = [...verdict.querySelectorAll("[data-digits]")];
let typed = { digits: "", at: 0 };
let isWarnedOfCheck = false;

function picked() {
  return verdict.querySelector("[name=choice]:checked");
}

function choose(option) {
  option.closest(".choice").hidden = false;
  option.focus();
  option.click();
}

function unpick() {
  if (picked()) picked().checked = false;
  keepDraft(verdict);
}

// A number with a sign or a point goes by the options' names, or -1 and 0.1 would pick option 1.
function pickByDigit(digit, at) {
  const recent = at - typed.at < NEXT_DIGIT_WITHIN_MS ? typed.digits : "";
  const isName = /\D/.test(recent + digit);
  const keys = options.map((option) => (isName ? nameOf(option) : option.dataset.digits));
  const digits = isName || keys.some((key) => key.length > 1) ? recent + digit : digit;
  typed = { digits, at };
  if (keys.includes(digits)) return choose(options[keys.indexOf(digits)]);
  unpick();
  const mayGoOn = [...keys, ...options.map(nameOf)].some((key) => key.startsWith(digits));
  say(problem, mayGoOn ? "" : `There is no option ${digits}.`);
}

document.addEventListener("keydown", (event) => {
  if (isComposing(event) || event.defaultPrevented) return;
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  const key = shortcutOf(event);
  if (/^[-0-9.,]$/.test(key) && !event.repeat) {
    if (options.length) pickByDigit(key.replace(",", "."), event.timeStamp);
    else text.focus();
  } else if (key === "enter" && !event.target.closest("a, button, summary, details")) {
    event.preventDefault();
    verdict.requestSubmit();
  }
});

// Typing or going to the field picks its text. Passing through it with Tab does not.
function pickText() {
  other.checked = text.value.trim() !== "";
  keepDraft(verdict);
}
text.addEventListener("input", pickText);
text.closest(".choice").addEventListener("click", (event) => {
  if (event.target === other) return;
  text.focus();
  const insert = event.target.dataset.inserts;
  if (insert === "-") text.value = text.value.startsWith("-") ? text.value.slice(1) : `-${text.value}`;
  else if (insert) text.setRangeText(insert, text.selectionStart, text.selectionEnd, "end");
  pickText();
});
verdict.addEventListener("input", () => say(problem, ""));

// A source check that is filled in and not added would be left behind with the page.
function warnsOfCheck() {
  const check = [...document.querySelectorAll("#evidence [data-draft]")].find((form) =>
    sessionStorage.getItem(form.dataset.draft),
  );
  if (!check || isWarnedOfCheck) return false;
  say(problem, "Your source check has not been added. Add it, or do this again to go on without it.");
  check.closest("details").open = true;
  return (isWarnedOfCheck = true);
}

verdict.addEventListener("submit", (event) => {
  if (!picked() || (picked() === other && !text.value.trim())) {
    event.preventDefault();
    say(problem, "Choose or type an answer first.");
  } else if (warnsOfCheck()) event.preventDefault();
});

skip.addEventListener("submit", (event) => {
  skip.elements.note.value = verdict.elements.note.value;
  if (warnsOfCheck()) event.preventDefault();
});

function nameOf(option) {
  return option.closest(".choice").querySelector(".words").textContent;
}

function plain(name) {
  const bare = name.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return bare.replace(/[\s'’‐-]+/g, " ").trim();
}

// Lower is better, and -1 is no match. The collator also knows that ø is an o, and ß is ss.
const collator = new Intl.Collator("en", { sensitivity: "base" });
function rank(name, wanted) {
  const [whole, part] = [plain(name), plain(wanted)];
  return [
    name.toLowerCase() === wanted.toLowerCase(),
    collator.compare(whole, part) === 0,
    collator.compare(whole.slice(0, part.length), part) === 0,
    whole.includes(` ${part}`),
    whole.includes(part),
  ].indexOf(true);
}

function matches() {
  const wanted = find.value.trim();
  if (!wanted) return options;
  return options
    .map((option) => ({ option, rank: rank(nameOf(option), wanted), size: nameOf(option).length }))
    .filter((each) => each.rank >= 0)
    .sort((one, other) => one.rank - other.rank || one.size - other.size)
    .map((each) => each.option);
}

find?.addEventListener("input", () => {
  const found = matches();
  if (options.includes(picked())) unpick();
  for (const option of options) option.closest(".choice").hidden = !found.includes(option);
  verdict.querySelector(".options").append(...found.map((option) => option.closest(".choice")));
  const note = found.length ? "" : `No option matches “${find.value.trim()}”.`;
  say(document.getElementById("unmatched"), note);
});

find?.addEventListener("keydown", (event) => {
  if (isComposing(event) || (event.key !== "Enter" && event.key !== "ArrowDown")) return;
  event.preventDefault();
  const [best] = matches();
  if (best && (find.value.trim() || event.key === "ArrowDown")) choose(best);
});

async function keepLease() {
  const { renews, renewEveryS, presentForS } = verdict.dataset;
  let renewedAt = Date.now();
  for (;;) {
    await new Promise((resume) => setTimeout(resume, Math.min(1000, 1000 * renewEveryS)));
    if (Date.now() - activeAt > 1000 * presentForS) {
      say(lease, "You seem to be away, so this case may go to somebody else. What you typed is kept.");
    } else if (Date.now() - renewedAt >= 1000 * renewEveryS && verdict.ariaBusy !== "true") {
      const { page, problem } = await fetchPage(renews, { csrf: verdict.elements.csrf.value });
      if (!page) continue;
      renewedAt = Date.now();
      say(lease, problem ?? "");
    }
  }
}

if (verdict.dataset.renews) keepLease();
if (!options.length) {
  text.focus({ preventScroll: true }); // a long question is read from its start
  if (text.value === text.defaultValue) text.select();
}
