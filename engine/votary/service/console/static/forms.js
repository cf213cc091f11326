// Forms that lose nothing. The tab keeps what is typed, and the page stays until that is stored.
//
// `data-sends` names the part that the answer replaces, or is empty if it leads to another page.
"use strict";

function fieldsOf(form) {
  return [...form.elements].filter((field) => field.name && field.type !== "hidden");
}

function isPicked(field) {
  return field.type === "radio" || field.type === "checkbox";
}

function keepDraft(form) {
  if (!form?.dataset.draft) return;
  const filled = fieldsOf(form).filter((field) => (isPicked(field) ? field.checked : field.value));
  const draft = Object.fromEntries(filled.map((field) => [field.name, field.value]));
  if (filled.length) sessionStorage.setItem(form.dataset.draft, JSON.stringify(draft));
  else sessionStorage.removeItem(form.dataset.draft);
}

function restoreDrafts(part) {
  for (const form of part.querySelectorAll("[data-draft]")) {
    const draft = JSON.parse(sessionStorage.getItem(form.dataset.draft));
    if (!draft) continue;
    for (const field of fieldsOf(form)) {
      if (isPicked(field)) field.checked = field.value === draft[field.name];
      else field.value = draft[field.name] ?? "";
    }
    form.closest("details")?.setAttribute("open", "");
  }
  part.querySelectorAll("textarea").forEach(fitToText);
}

function fitToText(field) {
  field.style.height = "";
  if (field.value) field.style.height = `${field.scrollHeight + 2 * field.clientTop}px`;
}

function problemOf(form) {
  return form.querySelector(".problem") ?? document.getElementById("problem");
}

async function send(form, submitter) {
  form.ariaBusy = true;
  const { ok, url, page, problem } = await fetchPage(form.action, new FormData(form));
  if (!ok) {
    form.ariaBusy = false;
    // If the form came back, it says how far the case has got.
    const returned = page?.getElementById(form.getAttribute("id"));
    for (const field of returned?.querySelectorAll("[type=hidden]") ?? []) {
      form.elements[field.name].value = field.value;
    }
    if (returned) form.dispatchEvent(new CustomEvent("refused", { detail: returned }));
    const cause = page ? "The service refused that." : "The service did not answer.";
    return say(problemOf(form), problem || `${cause} What you typed is still here, so try again.`);
  }
  if (form.dataset.draft) sessionStorage.removeItem(form.dataset.draft);
  delete form.dataset.draft;
  const fresh = page.getElementById(form.dataset.sends);
  if (!fresh) return location.assign(url);
  const part = document.getElementById(fresh.id);
  swap(part, fresh);
  restoreDrafts(part);
  if (submitter?.dataset.then) activate(submitter.dataset.then);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || !("sends" in form.dataset)) return;
  event.preventDefault();
  if (form.ariaBusy !== "true") send(form, event.submitter);
});

document.addEventListener("input", (event) => {
  keepDraft(event.target.form);
  if (event.target.matches("textarea")) fitToText(event.target);
});

// As in a chat: Enter sends, and Shift+Enter breaks the line. A touch keyboard has only the latter.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || isComposing(event) || !event.target.matches("textarea")) return;
  if (event.shiftKey || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  if (!event.repeat) event.target.form.requestSubmit();
});

// A page that the browser kept for its Back button would show a case as it no longer is.
addEventListener("pageshow", (event) => event.persisted && location.reload());

restoreDrafts(document);
