// Enrolment: photos are dropped in, and the right face is clicked in each.

import "./desk.js";
import { $, call, checkSize, complain, notifyNextPage, onFiles } from "./common.js";

const form = $("#enrol");
const input = $("input[type=file]", form);
const photos = new Map(); // each card's file, face and search for faces
let known = "known" in form.dataset;

function choose(card, number) {
  photos.get(card).face = number;
  for (const [index, button] of card.querySelectorAll(".face").entries()) button.ariaPressed = index + 1 === number;
  $("small", card).textContent = "The marked face is the missing person.";
  complain(card, null);
}

async function offerFaces(card, file) {
  try {
    checkSize(file, input);
    const body = new FormData();
    body.append("photo", file);
    const { preview, faces } = await call("POST", "/api/faces", body);
    $("img", card).src = preview;
    for (const [index, [left, top, right, bottom]] of faces.entries()) {
      const button = Object.assign(document.createElement("button"), { type: "button", className: "face" });
      const place = { left, top, width: right - left, height: bottom - top };
      for (const [side, share] of Object.entries(place)) button.style[side] = `${100 * share}%`;
      Object.assign(button, { ariaLabel: `Face ${index + 1}`, onclick: () => choose(card, index + 1) });
      $(".picker", card).append(button);
    }
    $("small", card).textContent = `${faces.length} faces. Click the missing person.`;
    if (faces.length === 1) choose(card, 1);
  } catch (error) {
    $("small", card).textContent = "";
    complain(card, error);
  }
}

onFiles(input, (files) => {
  for (const file of files) {
    const card = $("#photo").content.firstElementChild.cloneNode(true);
    $("b", card).textContent = file.name;
    $(".link", card).onclick = () => photos.delete(card) && card.remove();
    $("#photos").append(card);
    photos.set(card, { file, offered: offerFaces(card, file) });
  }
});

async function enrol(card, { file, face }) {
  const body = new FormData(form);
  for (const [name, value] of Object.entries({ photo: file, face, taken: $("input", card).value })) body.append(name, value);
  const answer = await call("POST", "/api/cases", body);
  if (!known && !answer.opened) notifyNextPage("This reference had a case already, so the photo was added to that.", "warn");
  if (answer.photo === null) notifyNextPage(`“${file.name}” was in this case already.`, "warn");
  for (const text of answer.notices) notifyNextPage(text, "warn");
  known = true;
  photos.delete(card);
  card.remove();
  return answer.case.id;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  let [opened, problem] = [null, photos.size ? null : "Add at least one photo."];
  await Promise.all([...photos.values()].map((photo) => photo.offered));
  if ([...photos.values()].some((photo) => !photo.face)) problem = "Click the missing person in each photo, or leave it out.";
  for (const [card, photo] of problem ? [] : [...photos]) {
    try {
      opened = await enrol(card, photo);
    } catch (error) {
      complain(card, error);
      problem = error.message;
    }
  }
  if (!problem) return location.assign(`/cases/${opened}`);
  complain(form, new Error(opened ? `The other photos are enrolled. ${problem}` : problem));
  form.ariaBusy = null;
});
