// Forms, keys and uploads. A form names its call in data-api, and what follows it in data-then.

import { $, call, checkSize, complain, notify, notifyNextPage, onFiles } from "./common.js";
import { keepCurrent, refresh } from "./live.js";

const DECIDED = {
  awaiting: "Your confirmation is recorded. It takes another reviewer's too.",
  disputed: "Reviewers disagree, so it stays in the queue for another.",
  unsure: "Marked as unsure. It stays in the queue.",
  confirmed: "The sighting is confirmed.",
  rejected: "The sighting is rejected.",
};

function neighbour(step) {
  const rows = [...document.querySelectorAll("#list > a")];
  return rows[rows.findIndex((row) => row.hasAttribute("aria-current")) + step];
}

function sure(question, action) {
  const dialog = $("#sure");
  $("p", dialog).textContent = question;
  $(".danger", dialog).textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

function afterwards(form, answer, next) {
  for (const text of answer?.notices ?? []) notifyNextPage(text, "warn");
  if (form.dataset.say) notifyNextPage(form.dataset.say);
  if (answer?.message) notifyNextPage(answer.message, answer.whole ? "" : "bad");
  switch (form.dataset.then) {
    case undefined:
      return location.reload();
    case "next": {
      const wanted = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
      return location.assign(wanted.origin === location.origin ? wanted : "/");
    }
    case "onward":
      notifyNextPage(`Sighting ${answer.id}: ${DECIDED[answer.state]}`);
      return location.assign(answer.state === "confirmed" ? location.href : (next?.href ?? $("#list").dataset.base));
    case "token":
      notify(`Copy your token now, since it is not shown again: ${answer.token}`, "");
      return form.reset();
    default:
      return location.assign(form.dataset.then);
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.sure && !(await sure(form.dataset.sure, event.submitter.textContent)))) return;
  const [method, url] = form.dataset.api.split(" ");
  const body = JSON.stringify(Object.fromEntries(new FormData(form, event.submitter)));
  const next = neighbour(1) ?? neighbour(-1);
  form.ariaBusy = "true";
  complain(form, null);
  try {
    afterwards(form, await call(method, url, body), next);
    if (form.dataset.then === "token") form.ariaBusy = null;
  } catch (error) {
    complain(form, error);
    form.ariaBusy = null;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || $("dialog[open]")) return;
  if (event.target.matches("input, textarea, select")) return event.key === "Escape" ? event.target.blur() : undefined;
  const key = event.key.toLowerCase();
  const target = /^[a-z]$/.test(key) && ({ j: neighbour(1), k: neighbour(-1) }[key] ?? $(`[data-key=${key}]`));
  if (!target) return;
  event.preventDefault();
  target.matches("textarea") ? target.focus() : target.click();
});

const upload = $("#upload");
if (upload) {
  const [input, sending] = [$("input[type=file]", upload), $(".sending", upload)];
  let sent = Promise.resolve();
  const send = async (file, recorded) => {
    const cancel = new AbortController();
    $("button", sending).onclick = () => cancel.abort();
    $("span", sending).textContent = `Uploading ${file.name}`;
    sending.hidden = false;
    try {
      checkSize(file, input);
      const onProgress = (share) => ($("progress", sending).value = share || 0);
      const url = `/api/searches?${new URLSearchParams({ name: file.name, recorded })}`;
      await call("POST", url, file, { onProgress, signal: cancel.signal });
      await refresh();
    } catch (error) {
      notify(`“${file.name}” was not searched. ${error.message}`, "bad");
    }
    sending.hidden = true;
  };
  upload.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("beforeunload", (event) => sending.hidden || event.preventDefault());
  onFiles(input, (files) => {
    const recorded = upload.elements.recorded.value;
    for (const file of files) sent = sent.then(() => send(file, recorded));
  });
}

const setupKey = $("input[name=key]");
if (setupKey) setupKey.value = location.hash.slice(1);
addEventListener("hashchange", () => setupKey && location.reload());
for (const [text, kind] of JSON.parse(sessionStorage.notices ?? "[]")) notify(text, kind);
sessionStorage.removeItem("notices");
const [list, current] = [$("#list"), $("#list [aria-current]")];
if (current) list.scrollTop = current.offsetTop - list.clientHeight / 2;
keepCurrent();
