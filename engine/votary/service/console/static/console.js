// What all pages do: shortcuts, local times, forms that replace a part, and live parts.
"use strict";

const REFRESH_EVERY_MS = 2000;

function isTyping(element) {
  return element.matches("select, textarea, input:not([type=radio], [type=checkbox])");
}

function isShortcut(event) {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  return !modified && !isTyping(event.target) && !document.querySelector("dialog[open]");
}

function showLocalTimes(part) {
  for (const time of part.querySelectorAll("time")) {
    time.title = time.textContent;
    time.textContent = new Date(time.dateTime).toLocaleString([], {
      dateStyle: "medium",
      timeStyle: "medium",
    });
  }
}

// Resolves to the response's status and its page. A parsed page runs no script and loads nothing.
async function fetchPage(address, fields) {
  const request = fields ? { method: "POST", body: new URLSearchParams(fields) } : {};
  const offline = document.getElementById("offline");
  try {
    const response = await fetch(address, request);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    offline.hidden = true;
    return { ok: response.ok, page, problem: page.getElementById("problem")?.textContent };
  } catch {
    offline.hidden = false;
    return { ok: false, problem: "The service did not answer. Try again." };
  }
}

function showProblem(place, text) {
  place.textContent = text;
  place.hidden = !text;
}

function swap(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement;
  showLocalTimes(fresh);
  part.replaceChildren(...fresh.childNodes);
  if (focused?.href) [...part.querySelectorAll("a")].find((a) => a.href === focused.href)?.focus();
}

async function keepLive(part) {
  let shown = part.innerHTML;
  for (;;) {
    await new Promise((resume) => setTimeout(resume, REFRESH_EVERY_MS));
    if (document.hidden || part.contains(getSelection().anchorNode) && !getSelection().isCollapsed) {
      continue;
    }
    const { ok, page } = await fetchPage(location.href);
    if (!ok) continue;
    const fresh = page.getElementById(part.id);
    if (!fresh) return location.reload(); // a case has come, or the session has ended
    if (fresh.innerHTML !== shown) {
      shown = fresh.innerHTML;
      swap(part, fresh);
    }
  }
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && isTyping(event.target)) {
    event.preventDefault(); // or a search field would lose its text
    return event.target.blur();
  }
  if (!isShortcut(event) || event.repeat) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!target) return;
  event.preventDefault();
  target.focus();
  if (!isTyping(target)) target.click();
});

document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-opens]");
  if (opener) {
    opener.blur(); // the dialog hands the focus back, and Enter must then submit
    document.getElementById(opener.dataset.opens).showModal();
  }
  const details = event.target.closest("summary")?.parentElement;
  if (details && !details.open) {
    event.preventDefault();
    details.open = true;
    details.querySelector("input:not([type=hidden])")?.focus();
  }
});

document.addEventListener("change", (event) => {
  if (event.target.matches("[data-submits]")) event.target.form.requestSubmit();
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.swaps) return;
  event.preventDefault();
  const { ok, page, problem } = await fetchPage(form.action, new FormData(form));
  const fresh = ok && page.getElementById(form.dataset.swaps);
  if (fresh) swap(document.getElementById(form.dataset.swaps), fresh);
  else showProblem(form.querySelector(".problem"), problem || "That did not work. Try again.");
});

showLocalTimes(document);
document.querySelectorAll("[data-live]").forEach(keepLive);
