// Connect the range inputs that mlutils.viz.explore writes to its precomputed frames.
function connectSliders(box) {
  const frames = JSON.parse(box.querySelector("script").textContent);
  const inputs = [...box.querySelectorAll("input")];
  const redraw = () => {
    let frame = 0;
    for (const input of inputs) {
      const texts = JSON.parse(input.dataset.texts);
      frame = frame * texts.length + input.valueAsNumber;
      input.nextElementSibling.textContent = texts[input.valueAsNumber];
      input.setAttribute("aria-valuetext", texts[input.valueAsNumber]);
    }
    box.querySelector("img").src = frames[frame];
  };
  for (const input of inputs) {
    input.disabled = false;
    input.addEventListener("input", redraw);
  }
  redraw();
}

// On a narrow screen, a table of sentences shows each row as a block of labelled lines.
function stackIfWordy(table) {
  const cells = [...table.querySelectorAll("td")];
  if (!cells.some((cell) => cell.textContent.split(" ").length > 14)) return;
  table.classList.add("stacked");
  for (const cell of cells) {
    cell.dataset.heading = table.tHead?.rows[0].cells[cell.cellIndex].textContent ?? "";
  }
}

// A line could otherwise break between a formula and the comma that follows it.
function keepPunctuation(formula) {
  const next = formula.nextSibling;
  const marks = next?.nodeValue?.match(/^[.,;:?)]+/);
  if (!marks) return;
  next.splitText(marks[0].length);
  formula.append(next);
}

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll("article span.math").forEach(keepPunctuation);
  document.querySelectorAll("article table.table").forEach(stackIfWordy);
  document.querySelectorAll(".explore").forEach(connectSliders);
  // On a narrow screen, a tap shows a figure at full size in a box that scrolls.
  for (const picture of document.querySelectorAll(".picture")) {
    picture.addEventListener("click", () => picture.classList.toggle("enlarged"));
  }
});

// An equation that is too wide shrinks, as far as stays legible, and then scrolls.
function fitEquations() {
  const formulas = [...document.querySelectorAll("article .math mjx-math")];
  const rooms = formulas.map((formula) => {
    formula.style.fontSize = "";
    return formula.closest("div.math > mjx-container, p, li, td, th, dd, div");
  });
  const ratios = formulas.map((f, i) => (rooms[i].clientWidth - 4) / f.offsetWidth);
  formulas.forEach((formula, i) => {
    const tooWide = ratios[i] > 0 && ratios[i] < 1 && !formula.closest("table");
    if (tooWide) formula.style.fontSize = `${Math.max(ratios[i], 0.7) * 100}%`;
    formula.closest(".math").classList.toggle("wide", tooWide && ratios[i] < 0.7);
  });
}

window.addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  // The page changes size when the window does, and when a solution is opened.
  new ResizeObserver(() => requestAnimationFrame(fitEquations)).observe(document.body);
});
