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

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll(".explore").forEach(connectSliders);
  // On a narrow screen, a tap shows a figure at full size in a box that scrolls.
  for (const picture of document.querySelectorAll(".picture")) {
    picture.addEventListener("click", () => picture.classList.toggle("enlarged"));
  }
});
