"use strict";

function applyFilter(form) {
  const words = form.elements.words.value.toLowerCase().split(/[\s,]+/).filter(Boolean);
  const verdicts = new FormData(form).getAll("verdict");
  let shown = 0;
  for (const group of document.querySelectorAll(".group")) {
    const before = shown;
    for (const entry of group.querySelectorAll(".entry")) {
      const parts = [group.querySelector("h2"), entry.querySelector("summary")];
      const text = parts.map((part) => part.textContent.toLowerCase()).join(" ");
      const matches = words.every((word) => text.includes(word));
      entry.hidden = !(matches && verdicts.includes(entry.dataset.verdict));
      shown += entry.hidden ? 0 : 1;
    }
    group.hidden = shown === before;
  }
  const all = document.querySelectorAll(".entry").length;
  form.querySelector("output").textContent = `${shown} of ${all} shown`;
}

const form = document.getElementById("filter");
if (form) {
  form.hidden = false;
  form.addEventListener("input", () => applyFilter(form));
  form.addEventListener("submit", (event) => event.preventDefault());
  applyFilter(form);
}
document.addEventListener("click", (event) => {
  event.target.closest("figure")?.classList.toggle("enlarged");
});
